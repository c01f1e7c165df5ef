"""Measured speeds, as a Markdown table and as a chart."""

from dataclasses import dataclass, field
from html import escape
from statistics import median

OURS = "Paceline"
COLOURS = ["#1f6feb", "#8b949e", "#c9a26b"]
LEFT, LONGEST_BAR, BAR = 130, 440, 12  # In pixels.


@dataclass
class Row:
    work: str
    turns: list[dict[str, float]] = field(default_factory=list)  # Tokens a second, by engine.

    def speed(self, engine: str) -> float:
        return median(turn[engine] for turn in self.turns if engine in turn)

    def took_part(self, engine: str) -> bool:
        return engine in self.turns[0]

    def sat_out(self, engine: str) -> bool:
        return self.took_part(engine) and engine not in self.turns[-1]

    def cell(self, engine: str) -> str:
        if not self.took_part(engine):
            return "n/a"
        return f"{self.speed(engine):.1f}{'†' if self.sat_out(engine) else ''}"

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


Sections = dict[str, list[Row]]  # By the model and precision that they ran.


def markdown_table(sections: Sections, engines: list[str]) -> str:
    table = [["work", *engines, "to the faster peer"], ["---"] + ["---:"] * (len(engines) + 1)]
    for heading, rows in sections.items():
        table.append([f"**{heading}**"] + [""] * (len(engines) + 1))
        for row in rows:
            table.append([row.work, *map(row.cell, engines), ratio_text(row)])
    lines = [f"| {' | '.join(cells)} |" for cells in table]
    if any(row.sat_out(engine) for rows in sections.values() for row in rows for engine in engines):
        lines += ["", "† One turn only: it was under half the speed of the other peer."]
    return "\n".join(lines)


def svg_bars(row: Row, colours: dict[str, str], top: int) -> list[str]:
    """A row's bars, scaled to its fastest."""
    shapes = [f'<text x="20" y="{top + BAR * len(colours) // 2 + 3}">{row.work}</text>']
    fastest = max(row.speed(engine) for engine in colours)
    for index, (engine, colour) in enumerate(colours.items()):
        y = top + BAR * index
        length = round(LONGEST_BAR * row.speed(engine) / fastest)
        label = f"{row.speed(engine):.1f}"
        if engine == OURS and row.ratios():
            label += f" ({median(row.ratios()):.2f}x)"
        size = f'width="{length}" height="{BAR - 2}"'
        shapes.append(f'<rect x="{LEFT}" y="{y}" {size} fill="{colour}"/>')
        shapes.append(f'<text x="{LEFT + length + 5}" y="{y + BAR - 3}">{label}</text>')
    return shapes


def svg_chart(sections: Sections, engines: list[str], title: str) -> str:
    shapes = [f'<text x="10" y="22" font-size="14" font-weight="bold">{escape(title)}</text>']
    for index, engine in enumerate(engines):
        x = LEFT + 120 * index
        shapes.append(f'<rect x="{x}" y="37" width="12" height="12" fill="{COLOURS[index]}"/>')
        shapes.append(f'<text x="{x + 17}" y="47">{engine}</text>')
    y = 56
    for heading, rows in sections.items():
        shapes.append(f'<text x="10" y="{y + 14}" font-weight="bold">{escape(heading)}</text>')
        y += 22
        for row in rows:
            colours = {e: COLOURS[i] for i, e in enumerate(engines) if row.took_part(e)}
            shapes += svg_bars(row, colours, y)
            y += BAR * len(colours) + 8
    width = LEFT + LONGEST_BAR + 110
    frame = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {width} {y}" '
        f'width="{width}" font-family="sans-serif" font-size="11">',
        f'<rect width="{width}" height="{y}" fill="white"/>',
    ]
    return "\n".join([*frame, *shapes, "</svg>\n"])
