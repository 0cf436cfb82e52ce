"""Finds how many bytes a sender keeps in flight, which bounds what any link could carry."""

import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .targets import Row

SENDERS = ("stream", "channel", "batches")
_STEPS = 64  # two to a round trip
_LEAST = 4 << 20
_SECONDS_PER_RUN = 120


@dataclass
class Flight:
    """The bytes that were posted while the fabric delivered nothing."""

    sender: str
    posted: int = 0
    failure: str = ""


def measure_all(programs: Path, senders: Iterable[str]) -> list[Flight]:
    return [_measure(programs / "bench_in_flight", sender) for sender in senders]


def rows(flights: Iterable[Flight]) -> Iterator[Row]:
    section = "Bytes posted and not delivered, on the simulated fabric"
    for each in flights:
        if not each.failure:
            yield Row(section, "", "in flight", each.sender, each.posted, least=_LEAST)


def _measure(program: Path, sender: str) -> Flight:
    try:
        run = subprocess.run(
            [str(program), sender, str(_STEPS)],
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=_SECONDS_PER_RUN,
            check=False,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return Flight(sender, failure=str(error))
    if run.returncode != 0:
        failure = f"{program.name} exited with {run.returncode}: {run.stderr.strip()}"
        return Flight(sender, failure=failure)
    return Flight(sender, int(run.stdout))
