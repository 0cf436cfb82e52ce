"""The cases of cat and proxy that hold for every transport. `link` is an address to listen on."""

import os
import signal
import socket
from subprocess import PIPE

from harness import PATIENT, receive_all, wait_until
from peers import reset


class Cat:
    def cats(self, listening, connecting):
        server = self.start("cat", "-l", self.link, **listening)
        return server, self.start("cat", *PATIENT, server.address, **connecting)

    def test_files_cross_both_ways_at_once(self):
        sent = [os.urandom(size) for size in (700_001, 900_003)]
        copies = [self.file_with(b"") for _ in sent]
        sides = [dict(stdin=self.file_with(one), stdout=copy) for one, copy in zip(sent, copies)]
        for process in self.cats(*sides):
            process.finish()
        for copy, expected in zip(copies, reversed(sent)):
            copy.seek(0)
            self.assertTrue(copy.read() == expected)

    def test_an_answer_follows_a_half_close(self):
        server, client = self.cats(
            dict(stdin=PIPE, stdout=PIPE), dict(stdin=self.file_with(b"question"))
        )
        self.assertEqual(server.child.stdout.readall(), b"question")
        server.child.stdin.write(b"answer")
        server.child.stdin.close()
        self.assertEqual(client.finish().output, "answer")
        server.finish()

    def test_a_sender_that_is_stopped_does_not_look_finished(self):
        for by in signal.SIGINT, signal.SIGKILL:
            server, client = self.cats({}, dict(stdin=PIPE))
            client.child.stdin.write(b"the first half")
            server.wait_for("the first half")
            client.stop(-by, by)
            server.finish(1, "reset")


class Proxy:
    def through_proxies(self, *options):
        """Two proxies with `link` between them, and both ends of a connection across."""
        self.service, target = self.tcp_port()
        self.far = self.start("proxy", *PATIENT, self.link, target)
        self.near = self.start("proxy", *PATIENT, *options, "tcp://127.0.0.1:0", self.far.address)
        return self.connection()

    def connection(self):
        return self.dial(self.near.address), self.accept(self.service)

    def expect_reset(self, link):
        with self.assertRaises(ConnectionResetError):
            receive_all(link)

    def test_every_ending_is_passed_on_as_it_was(self):
        ends = self.through_proxies("-v")
        for order in 1, -1:
            first, second = ends[::order]
            first.sendall(b"question")
            first.shutdown(socket.SHUT_WR)
            self.assertEqual(receive_all(second), b"question")
            second.sendall(b"answer")
            second.close()
            self.assertEqual(receive_all(first), b"answer")
            ends = self.connection()
        self.near.wait_for("closed after 6 bytes from and 8 to")
        self.near.wait_for("closed after 8 bytes from and 6 to")
        self.assertNotIn("reset", self.near.errors + self.far.errors)

        for order in 1, -1:
            first, second = ends[::order]
            reset(first)
            self.expect_reset(second)
            ends = self.connection()

        # After a half-close, no read is left to find the reset.
        client, server = ends
        client.shutdown(socket.SHUT_WR)
        self.assertEqual(receive_all(server), b"")
        reset(client)
        wait_until(lambda: server.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR))

        client, server = self.connection()
        # Until a byte has crossed, the far proxy may not know that its connect has succeeded.
        client.sendall(b"!")
        self.assertEqual(server.recv(1), b"!")
        self.far.stop()
        self.expect_reset(server)
        self.expect_reset(client)
        with self.assertRaises(ConnectionResetError):
            receive_all(self.dial(self.near.address))
        self.near.wait_for("connect to .*refused")
        self.near.stop(by=signal.SIGTERM)

    def test_a_slow_reader_holds_the_writer_back_and_loses_nothing(self):
        client, server = self.through_proxies()
        block, sent = os.urandom(65536), 0
        client.settimeout(1)
        with self.assertRaises(TimeoutError):
            while sent < 100_000_000:  # Several times what the kernel's buffers hold.
                sent += client.send(block[sent % len(block) :])
        client.shutdown(socket.SHUT_WR)
        self.assertTrue(receive_all(server) == (block * (sent // len(block) + 1))[:sent])
