"""Each way that one side of proxy or cat can end, in each state of the other.

The side that ends has first sent a reply, which is more than the other has room for. The command
line names the classes to run; all but `Tcp` need RDMASIO_TEST_ADDRESS.
"""

import os
import re
from subprocess import PIPE

from harness import PATIENT, Case, main, wait_until
from peers import RdmaHost, TcpHost, pattern

REPLY = 256 * 1024
SIDES = "client", "backend"

# What follows the reply for the other side, if the side that ends has RDMA and if it has TCP.
ENDINGS = {
    "half-closes": ("end", "end"),
    "closes": ("end", "end"),
    "closes with data unread": ("end", "reset"),
    "resets": ("reset", "reset"),
    "goes silent": ("reset", "reset"),
    "is killed": ("reset", "end"),
}

# The other side. All but the last two read in the end, and none closes.
STATES = (
    "never answers",
    "sends a byte",
    "floods",
    "has half-closed",
    "never reads",
    "has half-closed and never reads",
)

# With these, both sides are alive and only hold each other back.
NO_ENDING = {("half-closes", "floods"), ("half-closes", "never reads")}

# The status of cat. While its input is open and its peer has not failed, it waits for more.
CAT_STATUS = {
    "half-closes": {"sends a byte": 0, "has half-closed": 0},
    "closes": {"sends a byte": 1, "has half-closed": 0},
    "closes with data unread": {"has half-closed": 1},
    "resets": {"never answers": 1, "sends a byte": 1},
    "goes silent": {"has half-closed": 1},
    "is killed": {"sends a byte": 1},
}


class Cat:
    """A cat, as the other side."""

    def __init__(self, process):
        self.process, self.half_close = process, process.child.stdin.close

    def write(self, size):
        self.process.child.stdin.write(pattern(size))

    def read_all(self):
        received = self.process.child.stdout.readall()
        assert received == pattern(len(received))
        return len(received), None


class Cell:
    def __init__(self, name, state, ender, other):
        self.name, self.state, self.ender, self.other = name, state, ender, other
        self.reads = "never reads" not in state


class Endings:
    """Needs `Ender` and `Other`, the hosts of the two sides."""

    endings = tuple(ENDINGS)
    link = os.environ.get("RDMASIO_TEST_ADDRESS", "") + ":0"
    keepalive = 6  # A healthy RDMA peer must get to answer in that time.

    def start_proxies(self):
        """By the side that ends, and whether the other reads."""
        self.proxies, self.served = {}, {}
        for side, clients, servers in (
            ("client", self.enders, self.others),
            ("backend", self.others, self.enders),
        ):
            listening = self.link if clients.is_rdma else "tcp://127.0.0.1:0"
            for reads, limit in (True, 300), (False, 0.5):
                options = "-v", "--keepalive", self.keepalive, "--close-timeout", limit
                proxy = self.start("proxy", *PATIENT, *options, listening, servers.address)
                self.proxies[side, reads], self.served[side, reads] = proxy, 0

    def through_proxy(self, side, state):
        key = side, "never reads" not in state
        self.served[key] += 1
        address = self.proxies[key].address
        if side == "client":
            return Cell(side, state, self.enders.connect(address), self.others.accept())
        client = self.others.connect(address)
        return Cell(side, state, self.enders.accept(), client)

    def to_cat(self, state):
        options = *PATIENT, "--keepalive", self.keepalive
        cat = self.start("cat", *options, self.enders.address, stdin=PIPE, stdout=PIPE)
        return Cell("peer of cat", state, self.enders.accept(), Cat(cat))

    def expect_free_places(self, reads):
        for side in SIDES:
            proxy, count = self.proxies[side, reads], self.served[side, reads]
            last_note = r"(?m)^rdmasio: \w+://\S+: (?!connected to)"
            wait_until(lambda: len(re.findall(last_note, proxy.errors)) == count, proxy)

    def prepare(self, ending, cell):
        if ending == "closes with data unread":
            cell.other.write(1)
            cell.ender.await_input()
        if "has half-closed" in cell.state:
            cell.other.half_close()
        cell.ender.write(REPLY)
        cell.ender.await_output()

    def end(self, ending, cells):
        if ending == "goes silent":
            return self.enders.silence()
        if ending == "is killed":
            return self.enders.kill()
        verb = {"half-closes": "half_close", "resets": "reset"}.get(ending, "close")
        for cell in cells:
            getattr(cell.ender, verb)()

    def judge(self, ending, cell):
        expected = ENDINGS[ending][not self.enders.is_rdma]
        size, seen = cell.other.read_all()
        if not cell.reads:
            self.assertEqual((seen, size < REPLY), ("reset", True))
            return
        self.assertGreaterEqual(size, REPLY - (self.enders.in_flight if expected == "reset" else 0))
        if isinstance(cell.other, Cat):
            if cell.state == "sends a byte":
                cell.other.half_close()
            cell.other.process.finish(CAT_STATUS[ending][cell.state])
        else:
            self.assertEqual(seen, expected)
        if ending == "half-closes":
            if "has half-closed" not in cell.state:
                cell.other.half_close()
            self.assertEqual(cell.ender.read_all(), (int(cell.state == "sends a byte"), "end"))

    def test_every_ending_in_every_state(self):
        self.enders, self.others = self.Ender(self), self.Other(self)
        self.start_proxies()
        for ending in self.endings:
            states = [state for state in STATES if (ending, state) not in NO_ENDING]
            cells = [self.through_proxy(side, state) for side in SIDES for state in states]
            cells += [self.to_cat(state) for state in CAT_STATUS[ending]]
            for cell in cells:
                self.prepare(ending, cell)
            self.end(ending, cells)
            for cell in cells:
                if cell.state in ("sends a byte", "floods"):
                    cell.other.write(self.others.flood if cell.state == "floods" else 1)
            self.expect_free_places(reads=False)  # The rest read only after that limit.
            for cell in cells:
                with self.subTest(f"the {cell.name} {ending}, and the other side {cell.state}"):
                    self.judge(ending, cell)
            self.expect_free_places(reads=True)
            self.enders.resume()
        self.assertIn("took nothing", self.proxies["client", False].errors)


class Tcp(Endings, Case):
    Ender, Other, keepalive = TcpHost, TcpHost, 1


class Rdma(Endings, Case):
    Ender, Other = RdmaHost, RdmaHost


class RdmaSample(Rdma):
    endings = "closes", "resets"


class RdmaEnds(Endings, Case):
    Ender, Other = RdmaHost, TcpHost


class TcpEnds(Endings, Case):
    Ender, Other = TcpHost, RdmaHost


main()
