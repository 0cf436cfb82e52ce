"""In a guest: ping, perf, cat and proxy on the device that has RDMASIO_TEST_ADDRESS."""

import ipaddress
import itertools
import os
import re
import resource
import signal
from pathlib import Path
from subprocess import PIPE

import relays
from harness import PATIENT, Case, main, read_terminal
from peers import RdmaHost, TcpHost

HOST = os.environ["RDMASIO_TEST_ADDRESS"]
IS_ROCE = HOST == os.environ["ROCE_ADDR"]
FREE_PORT = f"{HOST}:0"
STEPS = ["lookup", "devices", "address", "route", "queue_pair", "connect", "disconnect"]


class Measuring(Case):
    def expect_ordered(self, times):
        ranked = [times[name] for name in ("min", "p50", "p90", "p99", "p999", "max")]
        self.assertEqual(ranked, sorted(ranked))
        self.assertTrue(0 < times["min"] <= times["mean"] <= times["max"], times)


class Ping(Measuring):
    def ping(self, *arguments):
        return self.start("ping", *PATIENT, *arguments)

    def test_round_trips_and_ctrl_c(self):
        server = self.start("ping", "-l")
        self.assertEqual(server.address, "0.0.0.0:7478")
        report = self.ping("--json", "-c", "010", "-i", 0, "-s", "064K", f"::ffff:{HOST}").finish().json
        self.assertEqual(list(report["steps_ns"]), STEPS)
        self.assertGreater(min(report["steps_ns"].values()), 0)
        self.assertEqual(report["path"]["device"], "rxe0" if IS_ROCE else "siw0")
        self.assertEqual([report[key] for key in ("size", "sent", "received")], [65536, 10, 10])
        self.assertEqual(report["path"]["remote"], f"{HOST}:7478")
        self.assertEqual((report["error"], report["rejection"]), (None, None))
        self.expect_ordered(report["round_trip_ns"])
        self.assertIsNone(report["large_message"])

        stopped, orphaned = (self.ping("-c", 0, "-i", 0.1, to) for to in (HOST, " RDMA://localhost "))
        for each in stopped, orphaned:
            each.wait_for(r"reply 1 .*\n16384 bytes .*\nreply 2")
        self.assertRegex(stopped.stop().output, r"\d+ received.*\nround trip min/")
        blocked = self.start("ping", *PATIENT, "-c", 0, HOST, stdout=self.full_pipe()[1])
        blocked.wait_for_blocked_write()
        blocked.stop(-signal.SIGTERM, signal.SIGTERM)
        server.stop()
        self.assertIn("received", orphaned.finish(1).output)

    def test_rejections_are_decoded(self):
        server = self.start("ping", "-l", FREE_PORT)
        address = server.address
        self.assertIn("disconnect", self.ping("--connect-only", address).finish().output)
        for data in "a token", "rdmasio ping 1;65537":
            report = self.ping("--json", "--connect-only", "--data", data, address).finish(1).json
            self.assertEqual(report["error"]["code"], "rejected")
            self.assertEqual(report["rejection"]["refused_by"], "application")
            self.assertEqual(report["rejection"]["data"], "only 'rdmasio ping' is answered here")
        self.start("cat", *PATIENT, address).finish(1, "only 'rdmasio ping' is answered here")
        server.stop(by=signal.SIGTERM)
        text = self.ping(address).finish(1, "refused").output
        self.assertRegex(text, "refused by +stack\nreason +nobody listens")


class Perf(Measuring):
    def setUp(self):
        self.server = self.start("perf", "-l", FREE_PORT)

    def perf(self, *arguments, **streams):
        return self.start("perf", *PATIENT, *arguments, self.server.address, **streams)

    def test_every_layer_and_waiting_mode(self):
        client = self.perf("--json", "-t", 0.02).finish(limit=300)
        self.assertEqual((client.json["error"], client.errors), (None, ""))
        results = client.json["results"]
        self.assertCountEqual(
            [(each["layer"], each["wait"], each["test"]) for each in results],
            itertools.product(
                ("connection", "channel", "stream"),
                ("event", "adaptive", "busy"),
                ("latency", "rate", "bandwidth"),
            ),
        )
        for each in results:
            self.assertEqual(each["size"], 65536 if each["test"] == "bandwidth" else 64)
            rate = each["messages"] * 1e9 / each["elapsed_ns"]
            self.assertGreater(rate, 0)
            self.assertAlmostEqual(each["messages_per_second"], rate, delta=1)
            self.assertAlmostEqual(each["bytes_per_second"], rate * each["size"], delta=1)
            if each["test"] == "latency":
                self.expect_ordered(each["round_trip_ns"])
            else:
                self.assertIsNone(each["round_trip_ns"])
                self.assertGreaterEqual(each["elapsed_ns"], 20_000_000)

        # Larger than every buffer on the way, and than a connection's window.
        large = self.perf("--wait", "EVENT", "--test", "latency,rate", "-s", 600_001, "-t", 0.02)
        self.assertEqual(large.finish(limit=300).output.count(" 600001 "), 6)
        self.server.stop()

    def test_progress_a_second_client_and_ctrl_c(self):
        ours, theirs = self.terminal()
        endless = "--layer", "connection", "--wait", "event", "--test", "latency", "-t", 1000
        first = self.perf("--json", *endless, stderr=theirs)
        theirs.close()
        read_terminal(ours, b"test 1 of 1: connection event latency, 0%")
        self.perf().finish(1, 'it says "busy with another client"')
        self.assertEqual(first.stop(-signal.SIGINT).json, dict(results=[], error=None))
        self.assertTrue(read_terminal(ours).endswith(b"\r\x1b[K"))

        self.server.wait_for(r"serving (\S+)\n(?s:.*)rdmasio: \1: ")
        nonsense = self.file_with(b"rdmasio perf 1 stream event rate 99999999999\n")
        stranger = self.start("cat", *PATIENT, self.server.address, stdin=nonsense)
        self.assertEqual(stranger.finish().output, "error there is no such test\n")

        last = self.perf(*endless)
        self.server.wait_for("(?s)(serving.*){3}")
        self.server.stop()
        last.finish(1)


class Relays(relays.Cat, relays.Proxy, Case):
    link = FREE_PORT

    def test_addresses_as_people_type_them(self):
        pairs = [(":redis", f"[::ffff:{HOST}]:6379"), (f"[::ffff:{HOST}]:7472", f"{HOST}:7472")]
        if IS_ROCE:
            ipv6 = os.environ["ROCE_ADDR6"]
            pairs += [("[::]:7471", f" Rdma://[{ipv6}]:7471 ")]
        for listening, connecting in pairs:
            server = self.start("cat", "-l", listening)
            server.wait_for("listening on rdma://")
            self.start("cat", *PATIENT, connecting, stdin=self.file_with(b"hello")).finish()
            self.assertEqual(server.finish().output, "hello")

    def test_a_link_local_address_with_its_scope(self):
        interface = "eth0" if IS_ROCE else "eth1"
        (own,) = [
            f"{ipaddress.IPv6Address(int(words[0], 16))}%{interface}"
            for words in map(str.split, Path("/proc/net/if_inet6").read_text().splitlines())
            if words[0].startswith("fe80") and words[-1] == interface
        ]
        server = self.start("ping", "-l", own)
        self.assertEqual(server.address, f"[{own}]:7478")
        clients = ("ping", "-c", 1), ("doctor",), ("selftest", "--only", "connection.reject")
        for each in [self.start(*words, *PATIENT, own) for words in clients]:
            self.assertIn(own, each.finish().output)

    def test_the_proxy_outlives_a_shortage(self):
        # Its clients and its backend have RDMA, and it lacks the exemption of root.
        clients, servers = RdmaHost(self), RdmaHost(self)
        under = "prlimit", "--memlock=unlimited", "setpriv", "--bounding-set=-ipc_lock"
        proxy = self.start("proxy", *PATIENT, self.link, servers.address, under=under)
        older = clients.connect(proxy.address), servers.accept()
        older[0].write(1)
        older[1].await_input()
        status = Path(f"/proc/{proxy.child.pid}/status").read_text()
        two_streams = 1024 * int(re.search(r"VmPin:\s+(\d+)", status)[1])
        limit = lambda size: resource.prlimit(proxy.child.pid, resource.RLIMIT_MEMLOCK, (size, -1))
        for size, step in (two_streams, "warning: "), (two_streams * 3 // 2, "connect to "):
            limit(size)
            self.start("cat", *PATIENT, proxy.address, stdin=PIPE).finish(1)
            proxy.wait_for(step + ".*locked-memory limit")
        limit(-1)
        newer = clients.connect(proxy.address), servers.accept()
        for client, server in older, newer:
            server.write(1000)
            server.close()
            self.assertEqual(client.read_all(), (1000, "end"))

    def test_a_slow_client_that_writes_gets_all_of_a_tcp_backends_reply(self):
        clients, servers = RdmaHost(self), TcpHost(self)
        proxy = self.start("proxy", *PATIENT, self.link, servers.address)
        client, server = clients.connect(proxy.address), servers.accept()
        server.write(262_144)
        server.half_close()
        server.await_output()
        server.close()
        client.write(RdmaHost.flood)  # The first byte brings a reset, and later ones fail.
        self.assertEqual(client.read_all(), (262_144, "end"))
        proxy.wait_for("Broken pipe")


main()
