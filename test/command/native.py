"""What needs no RDMA device. All traffic is between the tests' own sockets on loopback."""

import fcntl
import os
import re
import resource
import signal
import socket
import termios
import unittest
from subprocess import PIPE

import relays
from harness import PATIENCE, PATIENT, PROGRAM, Case, main, read_terminal, receive_all, wait_until

COMMANDS = "doctor", "ping", "selftest", "perf", "cat", "proxy"
ANY_PORT = "tcp://127.0.0.1:0"
HAS_DEVICE = os.path.isdir("/sys/class/infiniband") and os.listdir("/sys/class/infiniband")


class Arguments(Case):
    def test_help_has_examples(self):
        overview = self.start("--help").finish().output
        for command in COMMANDS:
            self.assertRegex(overview, rf"\n +{command} +\w")
            text = self.start(command, "--help").finish().output
            self.assertIn(f"Examples:\n  rdmasio {command}", text)

    def test_version(self):
        self.assertRegex(self.start("--version").finish().output, r"\Ardmasio \d+\.\d+\.\d+\n\Z")

    def test_mistakes_are_named(self):
        for line, words in {
            "": "name a command",
            "pong": "pong",
            "ping": "ADDRESS or --listen is required; see 'rdmasio ping --help'",
            "ping --loud localhost": "--loud",
            "ping localhost extra": "extra",
            "ping -l -c 3": "excludes",
            "ping -c -1 localhost": '"-1" is not a number from 0',
            "ping -i nan localhost": '"nan" is not a number from 0 to 60',
            "ping -c 0x10 localhost": '--count: "0x10" is not a number',
            "ping -c 1.5 localhost": '"1.5" is not a number',
            "ping -s 0x10 localhost": '--size: "0x10" is not a number',
            "ping -s 070000 localhost": '"070000" is not a number from 1 to 65536',
            "ping -s 065K localhost": "from 1 to 65536",
            "perf -s 017M localhost": "from 1 to 16777216",
            "perf -s 18014398509481985K localhost": "from 1 to 16777216",
            "ping -i 061 localhost": "from 0 to 60",
            "ping -W 0x1 localhost": '"0x1" is not a number',
            f"proxy --max-connections 0x10 {ANY_PORT} {ANY_PORT}": "is not a number",
            **{f"{each} fe80::1": "needs a scope" for each in COMMANDS[:4]},
            **{f"{each} -l [fe80::1]:1": "needs a scope" for each in COMMANDS[1:5]},
            "selftest --peer fe80::1": "needs a scope",
            f"proxy {ANY_PORT} tcp://[fe80::1]:1": "as in [fe80::1%eth0]",
            "ping -s 0 localhost": "from 1 to 65536",
            "ping -s 65K localhost": "from 1 to 65536",
            "ping --data x localhost": "--connect-only",
            "ping tcp://localhost:1": "one RDMA address",
            "ping localhost:1,localhost:2": "one RDMA address",
            "ping localhost:70000": "70000",
            "ping :7471": "the host is empty",
            "ping 7471": "the host is empty",
            "perf --layer stream,pigeon localhost": "pigeon",
            "perf -t 0 localhost": "--time",
            "doctor [::1": "bracket",
            "doctor [fe80::1%nowhere]": "nowhere",
            "cat": "ADDRESSES is required",
            "cat localhost": "the port is missing",
            "cat udp://localhost:1": "unknown scheme",
            "cat -l tcp://localhost:70000": "70000",
            f"proxy {ANY_PORT}": "TO is required",
            f"proxy {ANY_PORT} tcp://:1": "the host is empty",
            f"proxy --max-connections 0 {ANY_PORT} {ANY_PORT}": "--max-connections",
        }.items():
            with self.subTest(line):
                self.assertEqual(self.start(*line.split()).finish(2, words).output, "")

    def test_a_leading_zero_is_not_octal(self):
        service, target = self.tcp_port()
        proxy = self.start("proxy", *PATIENT, "--max-connections", "010", ANY_PORT, target)
        for _ in range(10):
            self.dial(proxy.address)
            self.accept(service)
        with self.assertRaises(ConnectionResetError):
            receive_all(self.dial(proxy.address))
        proxy.wait_for("--max-connections is 10\n")

    def test_a_mapped_address_is_ipv4(self):
        mapped = lambda address: address.replace("127.0.0.1", "[::ffff:127.0.0.1]")
        server = self.start("cat", "-l", mapped(ANY_PORT))
        self.assertRegex(server.address, r"\Atcp://127.0.0.1:")
        self.start("cat", "-v", *PATIENT, mapped(server.address)).finish(0, server.address)

    def test_a_report_that_cannot_be_written_is_a_failure(self):
        with open("/dev/full", "wb") as full:
            self.start("--version", stdout=full).finish(1, "No space left")


class Signals(Case):
    def free_port(self):
        """Reserved for a listener that cannot say where it listens."""
        owner = self.enterContext(socket.socket())
        owner.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        owner.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{owner.getsockname()[1]}"

    def expect_service(self, address, service):
        client, server = self.dial(address), self.accept(service)
        client.sendall(b"x")
        self.assertEqual(server.recv(1), b"x")
        return client, server

    def test_a_full_pipe_keeps_nothing_from_ending(self):
        refused = self.tcp_port(listens=False)[1]
        commands = (
            ("stdout", ["--help"], False),
            ("stdout", ["doctor"], False),
            ("stdout", ["selftest", "--list"], False),
            ("stderr", ["pong"], False),
            ("stderr", ["cat", refused], False),
            ("stderr", ["cat", "-l", ANY_PORT], False),
            ("stderr", ["selftest", "-l", "127.0.0.1:0"], False),
            ("stderr", ["proxy", ANY_PORT, refused], True),
        )
        stopped = []
        for by in signal.SIGINT, signal.SIGTERM, signal.SIGHUP:
            for stream, words, is_normal_end in commands:
                process = self.start(*words, **{stream: self.full_pipe()[1]})
                process.wait_for_blocked_write()
                process.child.send_signal(by)
                stopped.append((process, 0 if is_normal_end and by != signal.SIGHUP else -by))
        for process, status in stopped:
            process.finish(status)

    def test_cat_ends_while_its_output_is_full(self):
        listener, address = self.tcp_port()
        cat = self.start("cat", *PATIENT, address, stdin=PIPE, stdout=self.full_pipe()[1])
        peer = self.accept(listener)
        peer.sendall(b"no room")
        cat.wait_for_blocked_write()
        cat.stop(-signal.SIGTERM, signal.SIGTERM)
        self.assertRaises(ConnectionResetError, receive_all, peer)

    def test_a_full_standard_error_holds_up_no_connection(self):
        (service, target), address, (ours, theirs) = self.tcp_port(), self.free_port(), self.full_pipe()
        proxy = self.start("proxy", "-v", *PATIENT, address, target, stderr=theirs)
        proxy.wait_for_blocked_write()
        count = 600  # Their notes are more than may wait.
        for _ in range(count):
            for each in self.expect_service(address, service):
                each.close()
        notes = read_terminal(ours.fileno(), b" notes were dropped")
        self.assertIn(b"listening on", notes)
        self.assertTrue(count / 2 < notes.count(b"connected to") < count)
        proxy.stop()

    def test_the_librarys_warnings_wait_for_no_pipe_either(self):
        (service, target), address, (ours, theirs) = self.tcp_port(), self.free_port(), self.full_pipe()
        proxy = self.start("proxy", *PATIENT, address, target, stderr=theirs)
        proxy.wait_for_blocked_write()
        client, server = self.expect_service(address, service)
        resource.prlimit(proxy.child.pid, resource.RLIMIT_NOFILE, (3, 3))
        self.dial(address)
        for _ in range(3):  # The proxy meets the new client in between.
            client.sendall(b"x")
            self.assertEqual(server.recv(1), b"x")
        read_terminal(ours.fileno(), b"warning: accept_failed cause=no_descriptors")

    def test_what_was_ignored_at_the_start(self):
        # As for `nohup rdmasio proxy &` in a script, whose Ctrl-C is not meant for it.
        (service, target), (ours, theirs) = self.tcp_port(), self.terminal()

        def detach():
            os.setsid()
            fcntl.ioctl(0, termios.TIOCSCTTY)
            for each in signal.SIGINT, signal.SIGHUP:
                signal.signal(each, signal.SIG_IGN)

        proxy = self.start("proxy", *PATIENT, ANY_PORT, target, stdin=theirs, preexec_fn=detach)
        address = proxy.address
        os.write(ours, b"\x03")
        read_terminal(ours, b"^C")
        proxy.child.send_signal(signal.SIGHUP)
        for _ in range(2):
            self.expect_service(address, service)
        proxy.stop()


class Doctor(Case):
    def test_a_shortage_of_descriptors_is_no_finding(self):
        usual = self.start("doctor", "--json")
        status = usual.child.wait(PATIENCE)
        for limit in range(4, 16):
            doctor = self.start("doctor", "--json", under=("prlimit", f"--nofile={limit}"))
            doctor.child.wait(PATIENCE)
            if doctor.output:
                self.assertEqual(doctor.finish(status).json["findings"], usual.json["findings"])
            else:
                doctor.finish(1, "Too many open files")

    def test_the_release_of_rdma_core(self):
        libraries = self.spawn("ldd", PROGRAM).finish().output
        library = os.path.realpath(re.search(r"libibverbs.so.1 => (\S+)", libraries)[1])
        doctor = self.start("doctor", "--json")
        doctor.child.wait(PATIENCE)
        self.assertEqual(doctor.json["rdma_core_version"], int(library.split(".")[-2]))


@unittest.skipIf(HAS_DEVICE, "this machine has an RDMA device")
class NoDevice(Case):
    def test_doctor_says_how_to_get_one(self):
        self.assertRegex(self.start("doctor").finish(1).output, "problem: .*no RDMA device\n  run: ")
        for address in (), ("127.0.0.1",), (" RDMA://localhost:7471 ",), ("::1",):
            report = self.start("doctor", "--json", *address).finish(1).json
            self.assertEqual((report["ok"], report["devices"]), (False, []))
            self.assertEqual(report["address"] is None, not address)
            (problem,) = [each for each in report["findings"] if each["severity"] == "problem"]
            self.assertEqual(problem["code"], "no_device")
            self.assertRegex(problem["fix"][0], "rdma link add rxe0 type rxe netdev (?!lo$)|modprobe")

    def test_the_rest_say_why_they_fail(self):
        for command in "ping", "perf":
            self.start(command, "-l", "127.0.0.1").finish(1, "no usable RDMA device")
            failed = self.start(command, "--json", "127.0.0.1").finish(1, "no usable RDMA device")
            self.assertEqual(failed.json["error"]["code"], "no_device")

    def test_cat_falls_back_to_tcp_and_says_so(self):
        server = self.start("cat", "-l", f"rdma://127.0.0.1:0,{ANY_PORT}")
        typed = " rdma://127.0.0.1:7471 , " + server.address.replace("tcp://127.0.0.1", "TCP://localhost")
        client = self.start("cat", *PATIENT, typed, stdin=self.file_with(b"hello"))
        client.finish(0, "passed over: connect to rdma://")
        self.assertEqual(server.finish(0, "passed over: listen on rdma://").output, "hello")


class Cat(relays.Cat, Case):
    link = ANY_PORT

    def cat_and_peer(self, *options, **streams):
        listener, address = self.tcp_port()
        return self.start("cat", *PATIENT, *options, address, **streams), self.accept(listener)

    def test_a_terminal_is_left_as_it_was(self):
        ours, theirs = self.terminal()
        cat, peer = self.cat_and_peer(stdin=theirs, stdout=theirs)
        peer.shutdown(socket.SHUT_WR)  # A peer that only listens does not end the typing.
        os.write(ours, b"typed\n")
        self.assertEqual(peer.recv(100), b"typed\n")
        self.assertTrue(os.get_blocking(theirs.fileno()))
        os.write(ours, termios.tcgetattr(theirs)[-1][termios.VEOF])
        self.assertEqual(receive_all(peer), b"")
        cat.finish()

    def test_receiving_at_a_terminal_needs_no_key(self):
        ours, theirs = self.terminal()
        cat, peer = self.cat_and_peer(stdin=theirs, stdout=theirs)
        peer.sendall(b"the file")
        peer.shutdown(socket.SHUT_WR)
        self.assertEqual(read_terminal(ours, b"the file"), b"the file")
        cat.finish()

    def test_pipes_that_do_not_block(self):
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        for each in its_input, its_output:
            os.set_blocking(each, False)
        cat, peer = self.cat_and_peer(stdin=its_input, stdout=its_output)
        for each in its_input, its_output:
            os.close(each)
        sent = os.urandom(100_000)  # More than a pipe holds.
        peer.sendall(sent)
        peer.shutdown(socket.SHUT_WR)
        with open(from_it, "rb") as output, open(to_it, "wb") as typing:
            self.assertTrue(output.read() == sent)
            typing.write(b"late")
        self.assertEqual(receive_all(peer), b"late")
        cat.finish()

    def test_no_input_leaves_it_unread(self):
        unread = self.file_with(b"for the next program")
        cat, peer = self.cat_and_peer("-n", stdin=unread)
        self.assertEqual(receive_all(peer), b"")
        peer.close()
        cat.finish()
        self.assertEqual(unread.read(), b"for the next program")

    def test_a_full_disk_resets_the_peer(self):
        with open("/dev/full", "wb") as full:
            cat, peer = self.cat_and_peer(stdin=PIPE, stdout=full)
        peer.sendall(b"too much")  # And then nothing, so no later write finds the failure.
        cat.finish(1, "write standard output: No space left")
        self.assertRaises(ConnectionResetError, receive_all, peer)

    def test_a_reader_that_leaves_ends_it_quietly(self):
        cat, peer = self.cat_and_peer(stdin=PIPE, stdout=PIPE)
        cat.child.stdout.close()
        peer.sendall(b"unwanted")
        self.assertEqual(cat.finish(-signal.SIGPIPE).errors, "")

    def test_input_that_cannot_be_read_resets_the_peer(self):
        cat, peer = self.cat_and_peer(under=("sh", "-c", 'exec "$@" <&-', "sh"))
        cat.finish(1, "read standard input")
        self.assertRaises(ConnectionResetError, receive_all, peer)

    def test_bytes_that_the_peer_never_took_are_a_failure(self):
        listener, address = self.tcp_port()
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
        source = self.file_with(bytes(10_000))
        cat = self.start("cat", *PATIENT, address, stdin=source, stdout=PIPE)
        peer = self.accept(listener)
        peer.shutdown(socket.SHUT_WR)
        self.assertEqual(cat.child.stdout.readall(), b"")
        peer.recv(1)
        relays.reset(peer)
        cat.finish(1, address)

    def test_ports_that_refuse(self):
        self.start("cat", *PATIENT, self.tcp_port(listens=False)[1]).finish(1, "refused")
        self.start("cat", "-l", self.tcp_port()[1]).finish(1, "in use")

    def test_ctrl_c_while_listening(self):
        server = self.start("cat", "-l", ANY_PORT)
        server.wait_for("listening")
        server.stop(-signal.SIGINT)


class Proxy(relays.Proxy, Case):
    link = ANY_PORT

    def test_clients_beyond_the_limit_are_reset(self):
        ends = self.through_proxies("-v", "--max-connections", 1)
        with self.assertRaises(ConnectionResetError):
            receive_all(self.dial(self.near.address))
        self.near.wait_for("refused .*--max-connections is 1")
        for each in ends:
            each.close()
        self.near.wait_for("closed after")
        client, server = self.connection()
        client.sendall(b"x")
        self.assertEqual(server.recv(1), b"x")

    def test_a_killed_proxy_does_not_look_like_the_end(self):
        ends = self.through_proxies()
        ends[0].sendall(b"x")
        self.assertEqual(ends[1].recv(1), b"x")
        self.far.kill()
        for each in ends:
            self.expect_reset(each)

    def test_a_reset_in_mid_upload_is_never_a_clean_end(self):
        """Either the proxy's read or its write may find the reset."""
        client, server = self.through_proxies()
        for _ in range(5):
            client.setblocking(False)
            client.send(bytes(4_000_000))
            server.recv(1)
            relays.reset(server)
            client.setblocking(True)
            self.expect_reset(client)
            client, server = self.connection()

    def test_it_outlives_a_shortage_of_descriptors(self):
        client, server = self.through_proxies()
        process = self.near.child.pid
        plenty = resource.prlimit(process, resource.RLIMIT_NOFILE)
        taken = {int(each) for each in os.listdir(f"/proc/{process}/fd")}
        first_free = min(set(range(len(taken) + 1)) - taken)
        resource.prlimit(process, resource.RLIMIT_NOFILE, (first_free + 1, plenty[1]))
        with self.assertRaises(ConnectionResetError):
            receive_all(self.dial(self.near.address))
        self.near.wait_for("connect to .*Too many open files")

        resource.prlimit(process, resource.RLIMIT_NOFILE, (3, plenty[1]))
        waiting = self.dial(self.near.address)
        self.near.wait_for("listen on .*Too many open files")
        for first, second in (client, server), (server, client):
            first.sendall(b"still served")
            first.shutdown(socket.SHUT_WR)
            self.assertEqual(receive_all(second), b"still served")

        resource.prlimit(process, resource.RLIMIT_NOFILE, plenty)
        waiting.sendall(b"x")
        self.assertEqual(self.accept(self.service).recv(1), b"x")

    def test_urgent_data_is_no_ending(self):
        client, server = self.through_proxies("--close-timeout", 0.001)
        client.send(b"!", socket.MSG_OOB)
        for _ in range(200):
            server.sendall(b"x")
            self.assertEqual(client.recv(1), b"x")

    def test_nothing_is_left_of_a_connection(self):
        ends = self.through_proxies()
        ends[0].sendall(b"x")
        ends[1].recv(1)
        held = lambda: len(os.listdir(f"/proc/{self.near.child.pid}/fd"))
        before = held()
        for number in range(50):
            client, server = self.connection()
            (relays.reset if number % 2 else socket.socket.close)(client)
            server.close()
        wait_until(lambda: held() == before)


main()
