"""The targets that rdmasio must meet."""

from dataclasses import dataclass

LIBRARY = "rdmasio"
RATIO_LIMITS = {
    ("soft-roce", "ping-pong"): 1.15,
    ("soft-roce", "send"): 1.05,
    ("soft-roce", "write"): 1.05,
}
OWN_COST_LIMITS = {"callback": 500}


@dataclass
class Verdict:
    passed: bool | None  # None: the options left out something that the target needs
    text: str


def judge(scores, costs):
    return [*_failures(scores, costs), *_ratios(scores), *_allocations(scores), *_own_costs(costs)]


def _failures(scores, costs):
    # One cause, such as a missing program, often fails many cells.
    places = {}
    for score in scores:
        for failure in score.failures:
            cell = f"{score.device} {score.workload}"
            places.setdefault((score.contestant, failure), []).append(cell)
    for (contestant, failure), cells in places.items():
        where = cells[0] if len(cells) == 1 else f"{len(cells)} cells"
        yield Verdict(False, f"{contestant}, {where}: {failure}")
    for cost in costs:
        for failure in cost.failures:
            yield Verdict(False, f"own cost, {cost.style}: {failure}")


def _library_scores(scores):
    return [score for score in scores if score.contestant == LIBRARY and not score.failures]


def _ratios(scores):
    for score in _library_scores(scores):
        limit = RATIO_LIMITS.get((score.device, score.workload))
        if limit is None:
            continue
        cell = f"{score.device} {score.workload}"
        if score.ratio is None:
            yield Verdict(None, f"{cell}: no figure for raw to compare with")
        else:
            text = f"{cell}: {score.ratio:.3f} times raw, at most {limit}"
            yield Verdict(score.ratio <= limit, text)


def _allocations(scores):
    measured = _library_scores(scores)
    allocating = [score for score in measured if score.allocations > 0]
    for score in allocating:
        worst = max(run["allocations"] for run in score.runs)
        yield Verdict(False, f"{score.device} {score.workload}: {worst} allocations, at most 0")
    if measured and not allocating:
        yield Verdict(True, "no allocation in any measured phase")


def _own_costs(costs):
    for cost in costs:
        limit = OWN_COST_LIMITS.get(cost.style)
        if limit is not None and not cost.failures:
            text = f"own cost, {cost.style}: {cost.instructions:.1f} instructions, at most {limit}"
            yield Verdict(cost.instructions <= limit, text)
