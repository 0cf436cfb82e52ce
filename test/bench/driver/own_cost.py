"""Counts the instructions of rdmasio and Asio alone, with callgrind on the simulated fabric."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

STYLES = ("callback", "coroutine")

# Set-up and warm-up are the same at both counts, and cancel in the difference.
_COUNTS = (4096, 20480)
_OPERATIONS_PER_COUNT = 2  # a send and a receive
_SECONDS_PER_RUN = 120
_PROFILE_LENGTH = 25

# Callgrind names each cost by its function and that function's callers, so a cost is the fabric's
# if any of them is. Mangled names begin with the namespace; demangled ones may not.
_CALLERS = 64
_FABRIC = re.compile(r"_ZZ*N[KVRO]*7rdmasio6fabric|_*(ibv|rdma)_")
_NAME = re.compile(r"(c?fn)=\((\d+)\)(?: (.*))?")


@dataclass
class OwnCost:
    """Instructions per operation. Without figures if the measurement failed."""

    style: str
    instructions: float | None = None
    fabric_instructions: float | None = None  # left out of the above
    profile: dict[str, float] = field(default_factory=dict)  # the costliest functions
    failures: list[str] = field(default_factory=list)


class _Failure(Exception):
    pass


def measure(programs, style):
    try:
        (own_few, fabric_few), (own_many, fabric_many) = (
            _count(programs / "bench_own_cost", style, count) for count in _COUNTS
        )
        if fabric_many <= fabric_few:
            raise _Failure("no work was seen in the fabric; is the program stripped?")
    except _Failure as failure:
        return OwnCost(style, failures=[str(failure)])

    operations = _OPERATIONS_PER_COUNT * (_COUNTS[1] - _COUNTS[0])
    profile = Counter()
    for name, cost in (own_many - own_few).most_common(_PROFILE_LENGTH):
        profile[_demangle(name)] += round(cost / operations, 1)
    return OwnCost(
        style,
        instructions=(own_many.total() - own_few.total()) / operations,
        fabric_instructions=(fabric_many - fabric_few) / operations,
        profile=dict(profile),
    )


def _count(program, style, count):
    if not os.access(program, os.X_OK):
        raise _Failure(f"{program} is missing; build the target rdmasio_benchmarks")
    if not shutil.which("valgrind"):
        raise _Failure("valgrind is not installed")
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder) / "callgrind.out"
        command = [
            "valgrind",
            "--quiet",
            "--tool=callgrind",
            "--demangle=no",
            f"--separate-callers={_CALLERS}",
            f"--callgrind-out-file={output}",
            program,
            style,
            str(count),
        ]
        try:
            run = subprocess.run(
                command,
                capture_output=True,
                errors="replace",
                timeout=_SECONDS_PER_RUN,
                check=False,
            )
        except subprocess.TimeoutExpired:
            raise _Failure(f"{program.name} took more than {_SECONDS_PER_RUN} s") from None
        if run.returncode != 0:
            raise _Failure(f"{program.name} exited with {run.returncode}: {run.stderr.strip()}")
        with output.open(errors="replace") as lines:
            return _split_off_fabric(_self_costs(lines))


def _self_costs(lines):
    """Reads callgrind's format into the instructions that each chain of calls spent itself."""
    names, costs = {}, Counter()
    current, describes_call, total = None, False, None
    for line in lines:
        if named := _NAME.match(line):
            kind, number, name = named.groups()
            names.setdefault(number, name)
            if kind == "fn":
                current = names[number]
        elif line.startswith("calls="):
            describes_call = True  # the next cost is the callee's, and is listed there too
        elif line.startswith("totals:"):
            total = int(line.split()[1])
        elif line[0] in "0123456789+-*":
            _position, *events = line.split()
            if events and not describes_call:
                costs[current] += int(events[0])
            describes_call = False
    if costs.total() != total:
        raise _Failure(f"callgrind counted {total} instructions, but listed {costs.total()}")
    return costs


def _split_off_fabric(costs):
    """Returns the cost of each function outside the fabric, and the fabric's total."""
    own, fabric = Counter(), 0
    for chain, cost in costs.items():
        functions = chain.split("'")
        if any(_FABRIC.match(function) for function in functions):
            fabric += cost
        else:
            own[functions[0]] += cost
    return own, fabric


def _demangle(name):
    if not shutil.which("c++filt"):
        return name
    command = ["c++filt", "--no-params", name]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()
