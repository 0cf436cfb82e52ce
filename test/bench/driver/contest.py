"""Runs the contestants in one instruction-counting guest and reduces their results to scores."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path

WORKLOADS = ("ping-pong", "send", "write", "read")
# The guest's variable that holds each device's address.
DEVICES = {"soft-roce": "ROCE_ADDR", "soft-iwarp": "IWARP_ADDR"}
CONTESTANTS = {
    "raw": ("bench_raw",),
    "raw-asio": ("bench_raw", "--asio"),
    "rdmasio": ("bench_rdmasio",),
}
BASELINE = "raw"

_BENCH = Path(__file__).resolve().parents[1]
# Each match has its own port: one that Soft-iWARP has just used is still held by TCP.
_FIRST_PORT = 20000
_SECONDS_TO_START = 60
_SECONDS_PER_MATCH = 15
_ENDINGS = {
    "none": "was not started",
    "124": "ran out of time",
    "137": "was killed, as it is when it spins",
    "143": "was stopped",
}


@dataclass
class Score:
    """One contestant on one workload and device. Without figures if any of its runs failed."""

    device: str
    workload: str
    contestant: str
    instructions: float | None = None  # per operation, both ends and the kernel; the median
    ratio: float | None = None  # to the baseline
    allocations: float | None = None  # per operation, both ends; the worst run
    runs: list[dict] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def hold(programs, devices, workloads, contestants, repeats):
    """Returns a score for every combination."""
    scores = [Score(*names) for names in itertools.product(devices, workloads, contestants)]
    for score in scores:
        program = _command(programs, score)[0]
        if not os.access(program, os.X_OK):
            score.failures.append(f"{program} is missing; build the target rdmasio_benchmarks")

    # Whole rounds, so that contestants alternate and any drift reaches them all.
    matches = [score for score in scores if not score.failures] * repeats
    if matches:
        transcripts = _play(programs, matches)
        for number, score in enumerate(matches):
            _record(score, transcripts.get(number, []))
    _summarise(scores)
    return scores


def _command(programs, score):
    program, *options = CONTESTANTS[score.contestant]
    return [programs / program, *options]


def _play(programs, matches):
    """Returns the lines that the guest printed for each match, by its number."""
    print(f"Running {len(matches)} matches in a guest", file=sys.stderr)
    limit = _SECONDS_TO_START + _SECONDS_PER_MATCH * len(matches)
    with tempfile.NamedTemporaryFile("w", dir=programs, prefix="plan-") as plan:
        for number, score in enumerate(matches):
            fields = [number, DEVICES[score.device], _FIRST_PORT + number, score.workload]
            print(*fields, *_command(programs, score), sep="\t", file=plan, flush=True)
        guest = subprocess.run(
            [_BENCH.parent / "vm" / "run", "--count", _BENCH / "guest", plan.name],
            cwd=programs,
            env={"RDMA_VM_TIMEOUT": str(limit), **os.environ},
            stdout=subprocess.PIPE,
            errors="replace",
            check=False,
        )

    transcripts = {}
    lines = before_first_match = []
    for line in filter(None, guest.stdout.splitlines()):
        word, _, number = line.partition(" ")
        if word == "match" and number.isdecimal():
            lines = transcripts[int(number)] = []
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
            ends[result.get("role")] = result

    if "status 0 0" not in lines or ends.keys() != {"client", "server"}:
        failure = _explain(lines)
        if failure not in score.failures:
            score.failures.append(failure)
        return
    client, server = ends["client"], ends["server"]
    score.runs.append(
        {
            "operations": int(client["operations"]),
            # The guest's clock advances one nanosecond per instruction.
            "instructions": int(client["nanoseconds"]),
            "allocations": int(client["allocations"]) + int(server["allocations"]),
        }
    )


def _explain(lines):
    if not lines or not lines[-1].startswith("status "):
        return "; ".join([*lines, "the guest stopped before the match ended"])
    endings = (
        f"the {end} {_ENDINGS.get(status, f'exited with {status}')}"
        for end, status in zip(("client", "server"), lines[-1].split()[1:])
    )
    return "; ".join([*lines[:-1], *endings])


def _summarise(scores):
    complete = [score for score in scores if not score.failures]
    for score in complete:
        runs = score.runs
        score.instructions = statistics.median(r["instructions"] / r["operations"] for r in runs)
        score.allocations = max(r["allocations"] / r["operations"] for r in runs)

    baselines = {(s.device, s.workload): s for s in complete if s.contestant == BASELINE}
    for score in complete:
        if baseline := baselines.get((score.device, score.workload)):
            score.ratio = score.instructions / baseline.instructions
