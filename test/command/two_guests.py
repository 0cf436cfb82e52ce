"""In a pair: the first guest serves, and the second is its client over RDMASIO_TEST_PEER."""

import os
import zlib
from subprocess import PIPE

from harness import PATIENCE, PATIENT, Case, main, wait_until

HERE, THERE = os.environ["RDMASIO_TEST_ADDRESS"], os.environ["RDMASIO_TEST_PEER"]
MEGABYTES = int(os.environ["RDMASIO_TEST_MEGABYTES"])
REDIS, CAT, PING = 7610, 7611, 7612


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
        cat.child.stdin.write(f"{size} {checksum}".encode())
        cat.child.stdin.close()
        cat.finish()
        self.assertEqual(size, MEGABYTES * 1_000_000)
        self.assertIn(f"rdma://{THERE}:", proxy.stop().errors)
        ping.stop()

    def visit(self):
        # That listener starts last.
        wait_until(lambda: self.start("ping", "-c", 1, f"{THERE}:{PING}").child.wait(PATIENCE) == 0)
        self.use_redis()
        self.send_file()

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
