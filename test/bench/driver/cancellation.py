"""Counts how the cost of ending pending operations grows with their number."""

import re
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from .targets import Row

_OPERATIONS = (
    "connection-send",
    "connection-receive",
    "stream-write",
    "stream-read",
    "channel-send",
    "channel-receive",
)
_FEW, _MANY = 10_000, 100_000
_MOST_GROWTH = 12
_SECONDS_PER_RUN = 120


@dataclass
class Growth:
    """Instructions to start and end the operations, beyond those of a run that has none."""

    operation: str
    ending: str
    few: int = 0
    many: int = 0
    failure: str = ""


class _RunError(Exception):
    pass


def measure_all(programs: Path) -> list[Growth]:
    program = programs / "bench_cancellation"
    return [
        _measure(program, Growth(operation, ending))
        for operation in _OPERATIONS
        for ending in ("expire", "cancel")
    ]


def rows(growths: Iterable[Growth]) -> Iterator[Row]:
    section = f"Instructions to end {_MANY:,} pending operations, on the simulated fabric"
    for each in growths:
        if not each.failure:
            work = each.operation.replace("-", " ")
            yield Row(
                section, "", work, each.ending, each.many, f"{_FEW:,}", each.few, _MOST_GROWTH
            )


def _measure(program: Path, growth: Growth) -> Growth:
    try:
        none, few, many = (_instructions(program, growth, count) for count in (0, _FEW, _MANY))
    except (_RunError, OSError, subprocess.TimeoutExpired) as error:
        growth.failure = str(error)
    else:
        growth.few, growth.many = few - none, many - none
    return growth


def _instructions(program: Path, growth: Growth, count: int) -> int:
    callgrind = ["valgrind", "--tool=callgrind", "--callgrind-out-file=/dev/null"]
    run = subprocess.run(
        [*callgrind, str(program), growth.operation, growth.ending, str(count)],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=_SECONDS_PER_RUN,
        check=False,
    )
    total = re.search(r"Collected : (\d+)", run.stderr)
    if run.returncode != 0 or total is None:
        raise _RunError(f"{program.name} exited with {run.returncode}: {run.stderr.strip()}")
    return int(total.group(1))
