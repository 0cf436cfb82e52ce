"""Draws the README's chart: our cost as a share of each peer's, on Soft-RoCE."""

from . import pairs
from .targets import COUNTED, EVERY_SIZE, Row

_SMALL = {"ping-pong": "64 B ping-pong", "send": "64 B sends", "64B": "64 B back to back"}
_SIZES = {"16KiB": "16 KiB", "64KiB": "64 KiB", "1MiB": "1 MiB", "16MiB": "16 MiB"}
_LARGE = {"write": "64 KiB writes", "write-pages": "512 pages of 32 KiB", **_SIZES}
_PEERS = {"raw-asio": "raw verbs in Asio", "raw": "raw verbs", "rsocket": "rsocket", "ucx": "UCX"}
_LEFT, _UNIT, _TOP, _STEP = 380, 280, 52, 24


def draw(rows):
    """Returns an SVG, or nothing if none of the rows belongs in it."""
    panels = _panels(rows)
    if not panels:
        return None
    parts, y = [], _TOP
    for title, bars in panels.items():
        parts.append(f'<text x="12" y="{y + 16}" font-weight="bold">{title}</text>')
        for label, ratio in bars:
            y += _STEP
            parts += _bar(y, label, ratio)
        y += _STEP
    longest = max(1, *(ratio for bars in panels.values() for _, ratio in bars))
    width, peer = _LEFT + round(_UNIT * longest) + 60, _LEFT + _UNIT
    return "\n".join([
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y + 30}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">Cost as a share of the'
        " peer's (shorter is better)</text>",
        '<text x="12" y="40" fill="#555">Soft-RoCE, both ends and the kernel; not hardware</text>',
        *parts,
        f'<path d="M{peer} {_TOP + _STEP - 4}V{y}" stroke="#c53030" stroke-dasharray="4 3"/>',
        f'<text x="{peer}" y="{y + 16}" text-anchor="middle" fill="#c53030">the peer</text>',
        "</svg>\n",
    ])


def _panels(rows: list[Row]) -> dict[str, list[tuple[str, float]]]:
    """The label and the ratio of each bar, under the title of each panel that has any."""

    def bars(section: str, names: dict[str, str], but: str = "") -> list[tuple[str, float]]:
        return [
            (f"{row.subject}, {names[row.work]}, against {_PEERS[row.against]}", row.ratio)
            for row in rows
            if row.section == section and row.device == "soft-roce" and row.subject != but
            if row.work in names and row.against in _PEERS and row.ratio and row.most
        ]

    panels = {
        "Small messages: instructions": bars(COUNTED, _SMALL),
        # A channel's large messages are shown against the cheaper peer.
        "Large messages: instructions": (
            bars(COUNTED, _LARGE, but="channel") + bars(EVERY_SIZE, _SIZES)
        ),
        "A link of 10 ms each way: time": bars(pairs.PARTS["long-link"].section, _SIZES),
    }
    return {title: members for title, members in panels.items() if members}


def _bar(y: int, label: str, ratio: float) -> list[str]:
    length = round(_UNIT * ratio)
    return [
        f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{label}</text>',
        f'<rect x="{_LEFT}" y="{y}" width="{length}" height="17" fill="#2b6cb0"/>',
        f'<text x="{_LEFT + length - 4}" y="{y + 13}" text-anchor="end" fill="white">'
        f"{ratio:.2f}</text>",
    ]
