"""Counts the instructions of rdmasio and Asio alone, with callgrind on the simulated fabric."""

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from .targets import Row

_WAYS = (("callback", "event"), ("coroutine", "event"), ("coroutine", "busy"))

# Instructions for one send and one receive.
_MOST_FOR_LONE_MESSAGE = {"connection": 1100, "stream": 1400, "channel": 1500}
_MOST_FOR_COUNTING = 10

# Set-up and warm-up are the same at both counts, and cancel in the difference.
_COUNTS = (4096, 20480)
_OPERATIONS_PER_MESSAGE = 2  # a send and a receive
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

    layer: str
    style: str
    waiting: str
    instructions: float | None = None
    system_calls: float | None = None  # per message, as are the next two
    posts: float | None = None
    completions: float | None = None
    fabric_instructions: float | None = None  # left out of the above
    profile: dict[str, float] = field(default_factory=dict)  # the costliest functions
    failures: list[str] = field(default_factory=list)


class _Failure(Exception):
    pass


@dataclass
class _Run:
    own: Counter
    fabric: int
    system_calls: int
    posts: int
    completions: int


def measure_all(programs, layers):
    return [_measure(programs, OwnCost(layer, *way)) for layer in layers for way in _WAYS]


def measure_lone(programs, layers):
    """Measures a ping-pong in busy mode, where no message shares its cost with another."""
    return [_measure(programs, OwnCost(layer, "ping-pong", "busy")) for layer in layers]


def lone_rows(costs):
    """Yields the table's rows for the results of `measure_lone`."""
    section = "The library's own work for a lone 64-byte message, on the simulated fabric"
    for cost in costs:
        if not cost.failures:
            figure = _OPERATIONS_PER_MESSAGE * cost.instructions
            most = _MOST_FOR_LONE_MESSAGE[cost.layer]
            yield Row(section, "", "instructions, ping-pong", cost.layer, figure, most=most)


def measure_counting(programs: Path, layers: list[str]) -> list[tuple[OwnCost, OwnCost]]:
    """Measures the same work with the library as it is, and with one that counts nothing."""
    return [
        (
            _measure(programs, OwnCost(layer, *way)),
            _measure(programs, OwnCost(layer, *way), "bench_own_cost_uncounted"),
        )
        for layer in layers
        for way in (("coroutine", "event"), ("ping-pong", "busy"))
    ]


def counting_rows(pairs: list[tuple[OwnCost, OwnCost]]) -> Iterator[Row]:
    """Yields the table's rows for the results of `measure_counting`."""
    section = "What counting adds to a 64-byte send or receive, on the simulated fabric"
    for counted, uncounted in pairs:
        if counted.instructions and uncounted.instructions:
            figure = counted.instructions - uncounted.instructions
            work = f"instructions, {counted.style}"
            yield Row(section, "", work, counted.layer, figure, most=_MOST_FOR_COUNTING)


def _measure(programs, cost, program="bench_own_cost"):
    arguments = [cost.layer, cost.style, cost.waiting]
    try:
        few, many = (_count(programs / program, arguments, count) for count in _COUNTS)
        if many.fabric <= few.fabric:
            raise _Failure("no work was seen in the fabric; is the program stripped?")
    except _Failure as failure:
        cost.failures.append(str(failure))
        return cost

    messages = _COUNTS[1] - _COUNTS[0]
    operations = _OPERATIONS_PER_MESSAGE * messages
    cost.instructions = (many.own.total() - few.own.total()) / operations
    cost.fabric_instructions = (many.fabric - few.fabric) / operations
    for figure in ("system_calls", "posts", "completions"):
        setattr(cost, figure, (getattr(many, figure) - getattr(few, figure)) / messages)
    profile = Counter()
    for name, spent in (many.own - few.own).most_common(_PROFILE_LENGTH):
        profile[_demangle(name)] += round(spent / operations, 1)
    cost.profile = dict(profile)
    return cost


def _count(program, arguments, count):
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
            "--collect-systime=yes",
            f"--separate-callers={_CALLERS}",
            f"--callgrind-out-file={output}",
            program,
            *arguments,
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
            instructions, system_calls = _self_costs(lines)
    own_calls, _ = _split_off_fabric(system_calls)
    return _Run(*_split_off_fabric(instructions), own_calls.total(), *map(int, run.stdout.split()))


def _self_costs(lines):
    """Reads callgrind's format into the instructions and system calls of each chain of calls."""
    names, costs, system_calls = {}, Counter(), Counter()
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
                system_calls[current] += int(events[1]) if len(events) > 1 else 0
            describes_call = False
    if costs.total() != total:
        raise _Failure(f"callgrind counted {total} instructions, but listed {costs.total()}")
    return costs, system_calls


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
