"""Measured speeds, as a Markdown table and as a chart."""

from dataclasses import dataclass, field
from html import escape
from statistics import median

OURS = "Paceline"
COLOURS = ["#1f6feb", "#8b949e", "#c9a26b"]


@dataclass
class Row:
    work: str
    turns: list[dict[str, float]] = field(default_factory=list)  # Tokens a second, by engine.

    def speed(self, engine: str) -> float:
        return median(turn[engine] for turn in self.turns if engine in turn)

    def sat_out(self, engine: str) -> bool:
        return engine not in self.turns[-1]

    def ratios(self) -> list[float]:
        """To the faster peer in each turn: a machine's speed drifts less within one than across."""
        return [
            turn[OURS] / max(speed for engine, speed in turn.items() if engine != OURS)
            for turn in self.turns
            if OURS in turn and len(turn) > 1
        ]


def ratio_text(row: Row) -> str:
    ratios = row.ratios()
    if not ratios:
        return ""
    spread = f" ({min(ratios):.2f}-{max(ratios):.2f})" if len(ratios) > 1 else ""
    return f"{median(ratios):.2f}x{spread}"


def markdown_table(rows: list[Row], engines: list[str]) -> str:
    table = [["work", *engines, "to the faster peer"], ["---"] + ["---:"] * (len(engines) + 1)]
    for row in rows:
        speeds = [f"{row.speed(e):.1f}{'†' if row.sat_out(e) else ''}" for e in engines]
        table.append([row.work, *speeds, ratio_text(row)])
    lines = [f"| {' | '.join(cells)} |" for cells in table]
    if any(row.sat_out(engine) for row in rows for engine in engines):
        lines += ["", "† One turn only: it was under half the speed of the other peer."]
    return "\n".join(lines)


def svg_chart(rows: list[Row], engines: list[str], title: str) -> str:
    """A group of bars for each row, scaled to the fastest of that row."""
    left, longest, bar, top = 130, 440, 15, 64
    group = bar * len(engines) + 12
    width, height = left + longest + 110, top + group * len(rows)
    shapes = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {height}" '
        f'width="{width}" font-family="sans-serif" font-size="12">',
        f'<rect width="{width}" height="{height}" fill="white"/>',
        f'<text x="10" y="22" font-size="14" font-weight="bold">{escape(title)}</text>',
    ]
    for index, engine in enumerate(engines):
        x = left + 120 * index
        shapes.append(f'<rect x="{x}" y="37" width="12" height="12" fill="{COLOURS[index]}"/>')
        shapes.append(f'<text x="{x + 17}" y="47">{engine}</text>')
    for number, row in enumerate(rows):
        y = top + group * number
        shapes.append(f'<text x="10" y="{y + group // 2 - 2}">{row.work}</text>')
        fastest = max(row.speed(engine) for engine in engines)
        for index, engine in enumerate(engines):
            length = round(longest * row.speed(engine) / fastest)
            label = f"{row.speed(engine):.1f}"
            if engine == OURS and row.ratios():
                label += f" ({median(row.ratios()):.2f}x)"
            size = f'width="{length}" height="{bar - 2}"'
            shapes.append(f'<rect x="{left}" y="{y}" {size} fill="{COLOURS[index]}"/>')
            shapes.append(f'<text x="{left + length + 5}" y="{y + 11}">{label}</text>')
            y += bar
    return "\n".join([*shapes, "</svg>\n"])
