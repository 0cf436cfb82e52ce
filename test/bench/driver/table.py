"""Lays the results out for a terminal."""

import itertools

from .targets import Row

_MARKS = {True: "met", False: "MISSED", None: ""}
_LINE = "{:<11} {:<23} {:<20} {:>14}  {:<10} {:>14} {:>7} {:>12}  {:<6} {}"


def render(rows, failures):
    lines = [_LINE.format("device", "work", "ours", "", "against", "", "ratio", "target", "", "")]
    for section, members in itertools.groupby(rows, lambda row: row.section):
        lines += ["", section, *map(_line, members)]
    lines += [f"\nFAILED {failure}" for failure in failures]
    return "\n".join(line.rstrip() for line in lines)


def _number(value):
    if value is None:
        return ""
    return f"{value:,.0f}" if value >= 100 or value == int(value) else f"{value:.3f}"


def _target(row: Row) -> str:
    if row.least is not None:
        return f">= {_number(row.least)}"
    return "" if row.most is None else f"<= {_number(row.most)}"


def _line(row):
    return _LINE.format(
        row.device,
        row.work,
        row.subject,
        _number(row.figure),
        row.against,
        _number(row.theirs),
        _number(row.ratio),
        _target(row),
        _MARKS[row.is_met],
        row.remark,
    )
