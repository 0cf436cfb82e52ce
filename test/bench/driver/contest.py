"""Plays matches, in a guest or on real hosts, and reduces their results to scores."""

import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

from .contestants import CONTESTANTS, CROWDS, DEVICES, SWEEP

_BENCH = Path(__file__).resolve().parents[1]
# Each match has its own port: one that Soft-iWARP has just used is still held by TCP.
_FIRST_PORT = 20000
_SECONDS_TO_START = 120
_SECOND_GUEST = "192.0.2.2"  # on Soft-RoCE
_ENDINGS = {
    "none": "was not started",
    "124": "ran out of time",
    "137": "was killed, as it is when it spins",
    "143": "was stopped",
}


@dataclass(frozen=True)
class Venue:
    """Where matches are played: by default in a guest with two processors."""

    counts: bool = False  # one processor, whose clock advances a nanosecond per instruction
    address: str | None = None  # of a real server
    launcher: str = ""  # starts a command on its host
    pair: bool = False  # two guests with a processor each
    delay: str = ""  # of their link, each way
    cold: bool = False  # a flow's warm-up is one message
    scale: int = 1
    repeats: int = 7  # unless the command line says otherwise


@dataclass
class Score:
    """One contestant on one workload and device. Without figures if any of its runs failed."""

    device: str
    workload: str
    contestant: str
    waiting: str = "event"
    cost: float | None = None  # instructions or nanoseconds per operation; the median
    spread: tuple[float, float] | None = None  # the least and the most
    runs: list[dict] = field(default_factory=list)  # what each end reported
    failures: list[str] = field(default_factory=list)
    absence: str = ""  # why an optional contestant did not play

    def median(self, end, figure):
        return statistics.median(run[end][figure] for run in self.runs)


def hold(programs, venue, scores, repeats=None):
    """Fills in the scores, and returns them."""
    for score in scores:
        contestant = CONTESTANTS[score.contestant]
        if contestant.is_missing(programs):
            score.absence = contestant.optional
            if not score.absence:
                score.failures.append(f"{contestant.program} is missing; build rdmasio_benchmarks")

    # Whole rounds, so that contestants alternate and any drift reaches them all.
    present = [score for score in scores if not score.failures and not score.absence]
    runs = [(score, _runs(venue, score, repeats)) for score in present]
    rounds = max((count for _, count in runs), default=0)
    matches = [score for played in range(rounds) for score, count in runs if played < count]
    if matches:
        transcripts = _play(programs, venue, matches)
        for number, score in enumerate(matches):
            _record(score, transcripts.get(number, []))
    for score in present:
        if not score.failures:
            costs = [run["client"]["nanoseconds"] / run["client"]["operations"] for run in score.runs]
            score.cost, score.spread = statistics.median(costs), (min(costs), max(costs))
    return scores


def _runs(venue: Venue, score: Score, repeats: int | None) -> int:
    if score.workload == CROWDS[-1]:
        return 1
    return repeats or (1 if venue.counts and score.workload in SWEEP else venue.repeats)


def _processor_seconds(venue, score):
    if not venue.counts:
        return 60
    return int(score.workload) // 100 if score.workload in CROWDS else 5


def _plan_line(programs, venue, number, score):
    contestant = CONTESTANTS[score.contestant]
    address = venue.address or (_SECOND_GUEST if venue.pair else DEVICES[score.device])
    fields = [number, _processor_seconds(venue, score), address, programs / contestant.program]
    fields += [option.format(programs=programs) for option in contestant.options]
    fields += ["@SIDE", "@ADDRESS", _FIRST_PORT + number]
    fields += [score.workload + ("-cold" if venue.cold else "")]
    if score.workload not in CROWDS:
        fields += [score.waiting, venue.scale]
    return "\t".join(map(str, fields))


def _play(programs, venue, matches):
    """Returns the lines that were printed for each match, by its number."""
    # Emulation takes about ten seconds for one on a counting clock.
    slowdown = 10 if venue.counts else 1
    limit = _SECONDS_TO_START + slowdown * sum(_processor_seconds(venue, each) for each in matches)
    rig = [_BENCH.parent / "vm" / "run", *(["--count"] if venue.counts else [])]
    rig += ["--pair"] if venue.pair else []
    with (
        tempfile.NamedTemporaryFile("w", dir=programs, prefix="plan-") as plan,
        tempfile.TemporaryDirectory(dir=programs, prefix="meeting-") as meeting,
    ):
        for number, score in enumerate(matches):
            print(_plan_line(programs, venue, number, score), file=plan, flush=True)
        with subprocess.Popen(
            [*([] if venue.address else rig), _BENCH / "play", plan.name],
            cwd=programs,
            env={
                "RDMA_VM_TIMEOUT": str(limit),
                **os.environ,
                "RDMASIO_BENCH_COUNTS": "yes" if venue.counts else "",
                "RDMASIO_BENCH_LAUNCHER": venue.launcher,
                "RDMASIO_BENCH_MEETING": meeting if venue.pair else "",
                "RDMASIO_BENCH_DELAY": venue.delay,
            },
            stdout=subprocess.PIPE,
            errors="replace",
        ) as playing:
            return _follow(playing.stdout, matches)


def _follow(output, matches):
    transcripts = {}
    lines = before_first_match = []
    for line in filter(None, (each.rstrip("\r\n").removeprefix("[1] ") for each in output)):
        word, _, number = line.partition(" ")
        if word == "match" and number.isdecimal():
            lines = transcripts[int(number)] = []
            now = matches[int(number)]
            title = f"{now.device} {now.workload}, {now.contestant}, {now.waiting}"
            print(f"Match {int(number) + 1} of {len(matches)}: {title}", file=sys.stderr)
        else:
            lines.append(line)
    for line in before_first_match:
        print(line, file=sys.stderr)
    return transcripts


def _record(score, lines):
    ends = {}
    for line in lines:
        if line.startswith("result "):
            result = dict(pair.partition("=")[::2] for pair in line.split()[1:])
            role = result.pop("role")
            result.pop("workload", None)
            ends[role] = {name: int(value) for name, value in result.items()}

    if "status 0 0" in lines and ends.keys() == {"client", "server"}:
        score.runs.append(ends)
    elif (failure := _explain(lines)) not in score.failures:
        score.failures.append(failure)


def _explain(lines):
    if not lines or not lines[-1].startswith("status "):
        return "; ".join([*lines, "the rig stopped before the match ended"])
    endings = (
        f"the {end} {_ENDINGS.get(status, f'exited with {status}')}"
        for end, status in zip(("client", "server"), lines[-1].split()[1:])
    )
    return "; ".join([*lines[:-1], *endings])
