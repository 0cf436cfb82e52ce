"""The parts that are played between two guests on Soft-RoCE, by the wall clock."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from .contest import Score, Venue
from .targets import Row, compare, with_spreads

_MOST = 1.1


@dataclass(frozen=True)
class Part:
    section: str
    venue: Venue
    workloads: tuple[str, ...]
    pairings: tuple[tuple[str, str], ...]  # ours, and theirs

    def entries(self) -> list[Score]:
        names = dict.fromkeys(name for pairing in self.pairings for name in pairing)
        return [Score("soft-roce", workload, name) for workload in self.workloads for name in names]

    def rows(self, scores: Iterable[Score]) -> Iterator[Row]:
        found = {(score.workload, score.contestant): score for score in scores}
        for workload in self.workloads:
            for subject, against in self.pairings:
                ours, theirs = found.get((workload, subject)), found.get((workload, against))
                if ours and ours.cost:
                    row = compare(self.section, ours, theirs, against, _MOST)
                    yield with_spreads(row, ours, theirs)


PARTS = {
    "long-link": Part(
        "Nanoseconds per message over a link of 10 ms each way, from cold: median (least to most)",
        Venue(pair=True, delay="10ms", cold=True, repeats=3),
        ("16KiB", "64KiB", "1MiB"),
        (("stream", "rsocket"), ("channel", "rsocket")),
    ),
    "two-guests": Part(
        "Nanoseconds per message between two guests: median (least to most)",
        Venue(pair=True, repeats=7),
        ("64KiB",),
        (("stream", "rsocket"), ("channel", "rsocket"), ("channel", "libfabric")),
    ),
}
