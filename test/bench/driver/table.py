"""Lays the results out for a terminal."""

import itertools

_MARKS = {True: "met", False: "FAILED", None: "unchecked"}
_CELL = "{:>9} {:>6} {:>7}"


def render(scores, costs, verdicts):
    parts = [_scores(scores), _own_costs(costs), _verdicts(verdicts)]
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def _scores(scores):
    if not scores:
        return []
    contestants = list(dict.fromkeys(score.contestant for score in scores))
    lines = [
        "Per operation: thousands of instructions (both ends and the kernel), ratio to raw,",
        "and heap allocations. These are software devices: they compare libraries, not adapters.",
        "",
        _row("", "", [_CELL.format(name, "", "") for name in contestants]),
        _row("device", "workload", [_CELL.format("k instr", "ratio", "allocs")] * len(contestants)),
    ]
    for names, row in itertools.groupby(scores, lambda score: (score.device, score.workload)):
        lines.append(_row(*names, [_cell(score) for score in row]))
    return lines


def _row(device, workload, cells):
    return " |".join([f"{device:<11} {workload:<10}", *cells]).rstrip()


def _cell(score):
    if score.failures:
        return _CELL.format("failed", "", "")
    ratio = "" if score.ratio is None else f"{score.ratio:.3f}"
    return _CELL.format(f"{score.instructions / 1000:.2f}", ratio, f"{score.allocations:.2g}")


def _own_costs(costs):
    if not costs:
        return []
    lines = ["Instructions in rdmasio and Asio per pipelined send or receive (simulated fabric):"]
    for cost in costs:
        figure = "failed" if cost.failures else f"{cost.instructions:.0f}"
        lines.append(f"  {cost.style:<10} {figure:>6}")
    return lines


def _verdicts(verdicts):
    return [f"{_MARKS[verdict.passed]:<10} {verdict.text}" for verdict in verdicts]
