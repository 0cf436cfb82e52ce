"""In a pair: the first guest serves, and the second is its client over RDMASIO_TEST_PEER."""

import os
import zlib
from subprocess import PIPE

from harness import PATIENCE, PATIENT, Case, main, shell, wait_until

HERE, THERE = os.environ["RDMASIO_TEST_ADDRESS"], os.environ["RDMASIO_TEST_PEER"]
MEGABYTES = int(os.environ["RDMASIO_TEST_MEGABYTES"])
REDIS, CAT, PING, NARROW_PING = 7610, 7611, 7612, 7613
IS_ROCE = HERE == os.environ["ROCE_ADDR"]
MISMATCH = "the client's RDMA MTU is 4096 and the server's only 1024"


class Pair(Case):
    def test_redis_through_two_proxies_then_cat(self):
        self.serve() if os.environ["NODE"] == "1" else self.visit()

    def serve(self):
        redis = self.spawn("redis-server", "--bind", "127.0.0.1", "--port", 6379, "--save", "")
        redis.wait_for("Ready to accept")
        proxy = self.start("proxy", "-v", *PATIENT, f"rdma://{HERE}:{REDIS}", "tcp://127.0.0.1:6379")
        cat = self.start("cat", "-l", f"{HERE}:{CAT}", stdin=PIPE, stdout=PIPE)
        for each in proxy, cat:
            each.wait_for("listening on")
        ping = self.start("ping", "-l", f"{HERE}:{PING}")

        checksum = size = 0
        while piece := cat.child.stdout.read(1 << 20):
            checksum, size = zlib.crc32(piece, checksum), size + len(piece)
        if IS_ROCE:
            self.addCleanup(shell, "ip link set eth0 mtu 9000")
            shell("ip link set eth0 mtu 1500")
            narrow = self.start("ping", "-l", f"{HERE}:{NARROW_PING}")
            narrow.wait_for("listening on")
        cat.child.stdin.write(f"{size} {checksum}".encode())
        cat.child.stdin.close()
        cat.finish()
        self.assertEqual(size, MEGABYTES * 1_000_000)
        self.assertIn(f"rdma://{THERE}:", proxy.stop().errors)
        ping.stop()
        if IS_ROCE:
            narrow.wait_for(f"client_refused peer=rdma://{THERE}:.*{MISMATCH}")

    def visit(self):
        # That listener starts last.
        report = wait_until(self.try_ping)
        self.assertEqual([report[key] for key in ("size", "sent", "received")], [64, 1, 1])
        self.assertEqual(report["large_message"]["size"], 16384)
        self.assertGreater(report["large_message"]["round_trip_ns"], 0)
        if IS_ROCE:  # TCP, under iWARP, adapts to the route.
            self.ping_through_a_narrow_route()
            self.ping_from_a_macvlan()
        self.use_redis()
        self.send_file()
        if IS_ROCE:  # The server lowered its MTU before it answered.
            self.start("ping", *PATIENT, f"{THERE}:{NARROW_PING}").finish(1, MISMATCH)

    def try_ping(self):
        ping = self.start("ping", "--json", "-c", 1, f"{THERE}:{PING}")
        return ping.child.wait(PATIENCE) == 0 and ping.json

    def ping_through_a_narrow_route(self):
        """The path MTU comes from the interface, so the route drops full packets."""
        shell(f"ip route add {THERE} dev eth0 mtu lock 1500")
        try:
            ping = self.start("ping", "--json", *PATIENT, f"{THERE}:{PING}")
            report = ping.finish(1, "MTU mismatch: the path MTU is 4096").json
        finally:
            shell(f"ip route delete {THERE}")
        self.assertEqual(report["received"], 1)
        self.assertEqual(report["large_message"], dict(size=16384, round_trip_ns=None))

    def ping_from_a_macvlan(self):
        """It fails although a connect within this machine works, and doctor's advice cures it."""
        shell(f"""
            ip link add upper link eth0 type macvlan
            sysctl -q net.ipv4.conf.{{upper,eth0}}.arp_ignore=1
            ip link set upper up; ip address add 192.0.2.12/32 dev upper
            ip route add {THERE} dev upper""")
        try:
            self.start("ping", "-W", 1, f"{THERE}:{PING}").finish(1, "timed out")
            report = self.start("doctor", "--json", *PATIENT, THERE).finish(1).json
            self.assertEqual([each["ok"] for each in report["self_connects"]], [True])
            self.assertEqual(report["findings"][0]["code"], "stacked_interface")
            shell("\n".join(report["findings"][0]["fix"]))
            self.start("ping", *PATIENT, "-c", 1, f"{THERE}:{PING}").finish()
            shell("rdma link delete rxe_upper")
        finally:
            shell("ip link delete upper; sysctl -q net.ipv4.conf.eth0.arp_ignore=0")

    def use_redis(self):
        proxy = self.start("proxy", *PATIENT, "tcp://127.0.0.1:0", f"rdma://{THERE}:{REDIS}")
        near = "-h", "127.0.0.1", "-p", proxy.address.rsplit(":", 1)[1]
        ask = lambda *words, **streams: self.spawn("redis-cli", *near, *words, **streams).finish()
        value = os.urandom(200_000).hex()
        self.assertEqual(ask("-x", "set", "key", stdin=self.file_with(value.encode())).output, "OK\n")
        self.assertTrue(ask("get", "key").output == value + "\n")
        self.spawn("redis-benchmark", *near, "-q", "-c", 8, "-n", 400, "-t", "incr,get").finish()
        self.assertEqual(ask("get", "counter:__rand_int__").output, "400\n")
        proxy.stop()

    def send_file(self):
        cat = self.start("cat", *PATIENT, f"{THERE}:{CAT}", stdin=PIPE)
        noise, checksum = os.urandom(1_000_000 + MEGABYTES), 0
        for start in range(MEGABYTES):
            piece = memoryview(noise)[start : start + 1_000_000]
            checksum = zlib.crc32(piece, checksum)
            while piece:
                piece = piece[cat.child.stdin.write(piece) :]
        cat.child.stdin.close()
        self.assertEqual(cat.finish().output, f"{MEGABYTES * 1_000_000} {checksum}")


main()
