"""Who can play what."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

# The guest's variable that holds each device's address.
DEVICES = {"soft-roce": "ROCE_ADDR", "soft-iwarp": "IWARP_ADDR"}

VERBS = ("ping-pong", "send", "write", "read")
SOCKETS = ("ping-pong", "64B", "64KiB", "1MiB")
FLOWS = (
    *(f"{1 << power}B" for power in range(6, 10)),
    *(f"{1 << power}KiB" for power in range(10)),
    *(f"{1 << power}MiB" for power in range(5)),
)
# The sizes that only complete the sweep. To save time they are played on Soft-RoCE alone, and once.
SWEEP = tuple(size for size in FLOWS if size not in SOCKETS)
LARGE = ("64KiB", "1MiB")
PAGES = ("write-pages", "read-pages")
BESIDE = ("beside-4MiB", "beside-1GiB")
CALLS = ("ping-pong", "calls", "1MiB")
CROWDS = ("500", "5000")
WORKLOADS = tuple(dict.fromkeys(VERBS + FLOWS + PAGES + BESIDE + CALLS + CROWDS))

_PEERS = Path(__file__).resolve().parents[1] / "peers"


@dataclass(frozen=True)
class Contestant:
    program: str | Path  # in the build folder, unless it is absolute
    options: tuple[str, ...]  # in which {programs} stands for the build folder
    workloads: tuple[str, ...]
    spins: tuple[str, ...] = ()  # its ways of waiting, other than sleeping
    needs_roce: bool = False
    optional: str = ""  # how to get it

    def is_missing(self, programs):
        if self.program == _PEERS / "ucx":
            return not shutil.which(os.environ.get("RDMASIO_UCX_PERFTEST", "ucx_perftest"))
        return not os.access(programs / self.program, os.X_OK)


_GET_UCX = "put ucx_perftest on the PATH, or name it in RDMASIO_UCX_PERFTEST"
_BOTH = ("busy", "adaptive")
CONTESTANTS = {
    "raw": Contestant("bench_raw", (), VERBS + PAGES),
    "raw-asio": Contestant("bench_raw", ("--asio",), VERBS),
    "connection": Contestant("bench_rdmasio", ("connection",), VERBS, _BOTH),
    "rsocket": Contestant("bench_rsocket", (), SOCKETS + SWEEP, ("busy",)),
    "stream": Contestant("bench_rdmasio", ("stream",), SOCKETS, _BOTH),
    "blocking": Contestant("bench_blocking", (), SOCKETS),
    "ucx": Contestant(
        _PEERS / "ucx",
        ("tag", "{programs}/bench_describe"),
        SOCKETS + SWEEP,
        ("busy",),
        needs_roce=True,
        optional=_GET_UCX,
    ),
    "ucx-am": Contestant(
        _PEERS / "ucx",
        ("ucp_am", "{programs}/bench_describe"),
        CALLS[:2],
        needs_roce=True,
        optional=_GET_UCX,
    ),
    "libfabric": Contestant(
        "bench_libfabric", (), SOCKETS, ("busy",), needs_roce=True, optional="install libfabric-dev"
    ),
    "channel": Contestant("bench_rdmasio", ("channel",), SOCKETS + SWEEP, _BOTH),
    "buffers": Contestant("bench_rdmasio", ("buffers",), LARGE),
    "slices": Contestant("bench_rdmasio", ("slices",), LARGE),
    "batches": Contestant("bench_batches", (), PAGES + BESIDE),
    "rpc": Contestant("bench_calls", ("own",), CALLS),
    "rpc-strands": Contestant("bench_calls", ("shared",), CALLS),
    "cmtime": Contestant(_PEERS / "cmtime", (), CROWDS, needs_roce=True),
    "connections": Contestant("bench_crowd", ("connection",), CROWDS[:1]),
    "channels": Contestant("bench_crowd", ("channel",), CROWDS),
}
LIBRARY = ("connection", "stream", "channel")
