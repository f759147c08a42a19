"""Draws lanefold's and llama.cpp's speeds as bars, each row to the scale of its own limit."""

from typing import NamedTuple
from xml.sax.saxutils import escape

LABEL_WIDTH, BAR_WIDTH, ROW_HEIGHT, MARGIN = 370, 420, 36, 70
OURS, PEER, LIMIT = "#0f766e", "#c2740c", "#e4e8e7"


class Comparison(NamedTuple):
    title: str
    ours: float
    peer: float
    limit: float


def text(x: float, y: float, words: str, anchor: str = "start") -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{escape(words)}</text>'


def box(x: float, y: float, width: float, height: float, colour: str) -> str:
    return f'<rect x="{x:.0f}" y="{y:.0f}" width="{width:.0f}" height="{height:.0f}" fill="{colour}"/>'


def draw_row(row: Comparison, top: int) -> list[str]:
    parts = [text(LABEL_WIDTH - 10, top + 18, row.title, "end"), box(LABEL_WIDTH, top, BAR_WIDTH, 28, LIMIT)]
    for y, speed, colour in ((top, row.ours, OURS), (top + 14, row.peer, PEER)):
        width = BAR_WIDTH * speed / row.limit
        parts += [box(LABEL_WIDTH, y, width, 14, colour), text(LABEL_WIDTH + width + 4, y + 11, f"{speed:,.0f}")]
    return [*parts, text(LABEL_WIDTH + BAR_WIDTH + 6, top + 18, f"{row.limit:,.0f}")]


def draw(rows: list[Comparison]) -> str:
    width, height = LABEL_WIDTH + BAR_WIDTH + MARGIN, (len(rows) + 1) * ROW_HEIGHT + 8
    parts = [box(0, 0, width, height, "white"), text(LABEL_WIDTH - 10, 23, "Tokens per second", "end")]
    for place, (name, colour) in enumerate({"lanefold": OURS, "llama.cpp": PEER, "the card's limit": LIMIT}.items()):
        parts += [box(LABEL_WIDTH + 110 * place, 12, 14, 14, colour), text(LABEL_WIDTH + 110 * place + 20, 23, name)]
    for place, row in enumerate(rows, 1):
        parts += draw_row(row, place * ROW_HEIGHT + 4)
    size = f'width="{width}" height="{height}"'
    start = f'<svg xmlns="http://www.w3.org/2000/svg" {size} font-family="sans-serif" font-size="12">'
    return "\n".join([start, *parts, "</svg>\n"])
