"""Draws the README's chart: our cost as a share of each peer's, on Soft-RoCE."""

_WORK = {
    "ping-pong": "64 B ping-pong",
    "send": "64 B sends",
    "write": "64 KiB writes",
    "64B": "64 B back to back",
    "1MiB": "1 MiB",
}
_PEERS = {"raw-asio": "raw verbs in Asio", "raw": "raw verbs", "rsocket": "rsocket", "ucx": "UCX"}
_LEFT, _UNIT, _TOP, _STEP = 360, 280, 56, 24


def draw(rows):
    """Returns an SVG, or nothing if none of the rows belongs in it."""
    bars = [
        row
        for row in rows
        if row.device == "soft-roce" and row.work in _WORK and row.against in _PEERS
        if row.ratio and row.most and row.section.startswith("Instructions")
    ]
    if not bars:
        return None
    bottom = _TOP + _STEP * len(bars)
    width = _LEFT + round(_UNIT * max(1, *(row.ratio for row in bars))) + 60
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}"'
        ' font-family="sans-serif" font-size="13">',
        '<rect width="100%" height="100%" fill="white"/>',
        '<text x="12" y="22" font-weight="bold">Instructions per operation, as a share of the'
        " peer's (shorter is better)</text>",
        '<text x="12" y="40" fill="#555">Soft-RoCE, both ends and the kernel; not hardware</text>',
    ]
    for number, row in enumerate(bars):
        y, length = _TOP + _STEP * number, round(_UNIT * row.ratio)
        label = f"{row.subject}, {_WORK[row.work]}, against {_PEERS[row.against]}"
        parts += [
            f'<text x="{_LEFT - 8}" y="{y + 13}" text-anchor="end">{label}</text>',
            f'<rect x="{_LEFT}" y="{y}" width="{length}" height="17" fill="#2b6cb0"/>',
            f'<text x="{_LEFT + length - 4}" y="{y + 13}" text-anchor="end" fill="white">'
            f"{row.ratio:.2f}</text>",
        ]
    peer = _LEFT + _UNIT
    parts += [
        f'<path d="M{peer} {_TOP - 4}V{bottom}" stroke="#c53030" stroke-dasharray="4 3"/>',
        f'<text x="{peer}" y="{bottom + 16}" text-anchor="middle" fill="#c53030">the peer</text>',
        "</svg>\n",
    ]
    return "\n".join(parts)
