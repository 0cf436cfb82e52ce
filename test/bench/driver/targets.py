"""Turns scores into the rows of the table, each with its target if it has one."""

from collections.abc import Iterator
from dataclasses import dataclass

from .contest import Score
from .contestants import BESIDE, CROWDS, FLOWS, LARGE, LIBRARY

_RPC = ("rpc", "rpc-strands")
# (workload, contestant, against): the most that the ratio of their costs may be on Soft-RoCE.
_COUNTED = {
    ("ping-pong", "connection", "raw-asio"): 1.03,
    ("ping-pong", "connection", "raw"): None,
    ("send", "connection", "raw"): 1.03,
    ("write", "connection", "raw"): 1.03,
    ("read", "connection", "raw"): 1.03,
    ("ping-pong", "stream", "rsocket"): 0.97,
    ("ping-pong", "blocking", "rsocket"): 0.97,
    **{(size, "blocking", "rsocket"): None for size in ("64B", *LARGE)},
    ("64B", "stream", "rsocket"): 1 / 5,
    ("64KiB", "stream", "rsocket"): 1 / 0.97,
    ("1MiB", "stream", "rsocket"): 1 / 0.98,
    ("ping-pong", "channel", "ucx"): 0.85,
    ("64B", "channel", "ucx"): 1 / 5,
    ("64KiB", "channel", "ucx"): None,
    ("1MiB", "channel", "ucx"): 1 / 0.98,
    ("ping-pong", "channel", "libfabric"): None,
    ("64B", "channel", "libfabric"): None,
    ("64KiB", "channel", "libfabric"): None,
    ("1MiB", "channel", "libfabric"): None,
    **{(size, "buffers", "rsocket"): None for size in LARGE},
    **{(size, "slices", peer): None for size in LARGE for peer in ("ucx", "libfabric")},
    ("1MiB", "slices", "ucx"): 1 / 0.98,
    ("write-pages", "batches", "raw"): 1.03,
    ("read-pages", "batches", "raw"): None,
    **{
        (workload, subject, against): most
        for subject in _RPC
        for workload, against, most in (
            ("ping-pong", "channel", 1.06),
            ("ping-pong", "ucx-am", 0.92),
            ("calls", "ucx-am", 0.33),
            ("1MiB", "slices", 1.03),
        )
    },
    ("500", "connections", "cmtime"): 1.10,
}
COUNTED = "Instructions per operation, both ends and the kernel"
EVERY_SIZE = "Instructions per message at every size, against the cheaper of rsocket and UCX"
_SPINNING = (("stream", "rsocket"), ("channel", "ucx"), ("channel", "libfabric"))
_MOST_ADAPTIVE = 1.2
_MOST_BESIDE = 1.5
_MOST_OWN_COST = {
    ("connection", "callback"): 400,
    ("connection", "coroutine"): 700,
    ("stream", "callback"): 600,
    ("stream", "coroutine"): 900,
    ("channel", "callback"): 600,
    ("channel", "coroutine"): 900,
}


@dataclass
class Row:
    """A figure of ours, alone or against another. A bound is on the ratio, if there is one."""

    section: str
    device: str
    work: str
    subject: str
    figure: float
    against: str = ""
    theirs: float | None = None
    most: float | None = None
    remark: str = ""
    least: float | None = None

    @property
    def ratio(self):
        return self.figure / self.theirs if self.theirs else None

    @property
    def is_met(self):
        """None without a target, or without the figure to compare with."""
        judged = self.ratio if self.against else self.figure
        if judged is None or (self.most is None and self.least is None):
            return None
        return judged <= self.most if self.least is None else judged >= self.least


def counted(scores):
    section = COUNTED
    found = {(s.device, s.workload, s.contestant): s for s in scores}
    for device in dict.fromkeys(score.device for score in scores):
        for ours, theirs, against, most in _pairings(found, device):
            yield compare(section, ours, theirs, against, most if device == "soft-roce" else None)
        allocations = [
            (run[end]["allocations"], f"{score.contestant}, {score.workload}")
            for score in scores
            if score.device == device and _must_not_allocate(score)
            for run in score.runs
            for end in run
        ]
        if allocations:
            worst, where = max(allocations)
            limit = 0 if device == "soft-roce" else None
            row = Row(section, device, "heap allocations", "once warm", worst, most=limit)
            row.remark = where if worst else ""
            yield row
    yield from _every_size(found)
    yield from _beside(found)
    yield from _crowds(found)


def _must_not_allocate(score: Score) -> bool:
    """A `message` of more than a few KiB is allocated if it does not lie in one piece."""
    if score.contestant == "channel":
        return score.workload in ("ping-pong", *FLOWS[: FLOWS.index("2KiB")])
    return score.contestant in (*LIBRARY, *_RPC, "blocking", "buffers", "slices")


def _every_size(found: dict[tuple[str, str, str], Score]) -> Iterator[Row]:
    for size in FLOWS:
        ours, *peers = (found.get(("soft-roce", size, n)) for n in ("channel", "rsocket", "ucx"))
        if not ours or not ours.cost:
            continue
        played = [peer for peer in peers if peer and peer.cost]
        cheaper = min(played, key=lambda peer: peer.cost, default=None)
        row = compare(EVERY_SIZE, ours, cheaper, cheaper.contestant if cheaper else "a peer", 1)
        if len(played) == 1:
            row.remark = "the other did not play"
        yield row


def _beside(found: dict[tuple[str, str, str], Score]) -> Iterator[Row]:
    section = "Instructions that pass in a 64-byte round trip beside queued write batches"
    little, much = BESIDE
    for (device, workload, name), ours in found.items():
        theirs = found.get((device, little, name))
        if workload == much and ours.cost:
            most = _MOST_BESIDE if device == "soft-roce" else None
            yield compare(section, ours, theirs, little.removeprefix("beside-"), most)
        elif workload == little and ours.cost and (device, much, name) not in found:
            yield Row(section, device, workload, name, ours.cost)


def _pairings(found, device):
    for (workload, subject, against), most in _COUNTED.items():
        ours, theirs = (found.get((device, workload, name)) for name in (subject, against))
        if ours and ours.cost and (theirs or against != "libfabric"):
            yield ours, theirs, against, most


def compare(section, ours, theirs, against, most):
    row = Row(section, ours.device, ours.workload, ours.contestant, ours.cost, against, most=most)
    row.theirs = theirs.cost if theirs else None
    row.remark = f"{against} is missing: {theirs.absence}" if theirs and theirs.absence else ""
    return row


def _crowds(found):
    section = "One thread with 5,000 channels"
    few, many = CROWDS

    def growth(device, name):
        scores = [found.get((device, count, name)) for count in CROWDS]
        if all(score and score.cost for score in scores):
            return [score.median("client", "connecting") for score in scores]
        return None

    for (device, workload, name), score in found.items():
        if (workload, name) != (many, "channels") or not score.cost:
            continue
        worst = {
            figure: max(score.median(end, figure) for end in ("client", "server"))
            for figure in ("bytes", "descriptors")
        }
        yield Row(section, device, "bytes", "each, idle", worst["bytes"] / int(many), most=8192)
        yield Row(section, device, "descriptors", "more than one", worst["descriptors"], most=0)
        among_all, alone = (score.median("client", figure) for figure in ("among_all", "alone"))
        yield Row(section, device, "ping-pong", "among all", among_all, "alone", alone, 1.1)
        if ours := growth(device, "channels"):
            row = Row(section, device, "connecting", "all", ours[1], few, ours[0], 11)
            if raw := growth(device, "cmtime"):
                row.most = max(row.most, raw[1] / raw[0])
                row.remark = f"cmtime grows {raw[1] / raw[0]:.2f} times"
            yield row


def timed(scores):
    yield from _sleeping([score for score in scores if score.waiting == "event"])
    yield from _spinning(scores)


def with_spreads(row, *both):
    spreads = [f"({s.spread[0]:,.0f} to {s.spread[1]:,.0f})" for s in both if s and s.cost]
    row.remark = row.remark or " against ".join(spreads)
    return row


def _sleeping(scores):
    """The targets of these pairs are for instructions, so none applies."""
    section = "Nanoseconds per operation by the wall clock, sleeping: median (least to most)"
    found = {(s.device, s.workload, s.contestant): s for s in scores}
    for device in dict.fromkeys(score.device for score in scores):
        for ours, theirs, against, _ in _pairings(found, device):
            yield with_spreads(compare(section, ours, theirs, against, None), ours, theirs)


def _spinning(scores):
    section = "Nanoseconds per operation by the wall clock, spinning: median (least to most)"
    found = {(s.device, s.workload, s.contestant, s.waiting): s for s in scores}
    for (device, workload, subject, waiting), ours in found.items():
        if not ours.cost:
            continue
        if waiting == "adaptive":
            busy = found.get((device, workload, subject, "busy"))
            row = compare(section, ours, busy, "busy", _MOST_ADAPTIVE)
            row.subject += ", adaptive"
            yield with_spreads(row, ours, busy)
        for against in (peer for name, peer in _SPINNING if (name, "busy") == (subject, waiting)):
            if theirs := found.get((device, workload, against, "busy")):
                yield with_spreads(compare(section, ours, theirs, against, 1), ours, theirs)


def own(costs):
    section = "The library's own work per pipelined 64-byte operation, on the simulated fabric"
    for cost in costs:
        if cost.failures:
            continue
        if cost.waiting == "busy":
            yield Row(section, "", "system calls, busy", cost.layer, cost.system_calls, most=0.01)
            continue
        most = _MOST_OWN_COST[cost.layer, cost.style]
        yield Row(section, "", f"instructions, {cost.style}", cost.layer, cost.instructions, most=most)
        if cost.style == "coroutine":
            yield Row(section, "", "posts", cost.layer, cost.posts, most=1 / 16)
            yield Row(section, "", "completions", cost.layer, cost.completions, most=1 / 16)


def failures(scores, costs):
    # One cause, such as a missing program, often fails many cells.
    places = {}
    for score in scores:
        for failure in score.failures:
            cell = f"{score.device} {score.workload}"
            places.setdefault((score.contestant, failure), []).append(cell)
    for (contestant, failure), cells in places.items():
        yield f"{contestant}, {cells[0] if len(cells) == 1 else f'{len(cells)} cells'}: {failure}"
    for cost in costs:
        for failure in cost.failures:
            yield f"own cost, {cost.layer}, {cost.style}: {failure}"
