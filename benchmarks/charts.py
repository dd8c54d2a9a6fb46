"""Shows the results, as a table or as SVG."""

import math
from html import escape

_COLOURS = ("#1f6feb", "#e08a00", "#2da44e", "#8250df", "#cf222e", "#57606a")
_WIDTH = 760


def figure(number):
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"


def table(head, rows):
    """In Markdown."""
    lines = [head, ["---", *("---:" for _ in head[1:])], *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _svg(height, shapes):
    font = 'font-family="sans-serif" font-size="12"'
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {_WIDTH} {height}" {font}>'
    return "\n".join([opening, '<rect width="100%" height="100%" fill="white"/>', *shapes, "</svg>\n"])


def _text(x, y, words, anchor="start", colour="#24292f"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}" fill="{colour}">{escape(words)}</text>'


def _line(points, colour="#d0d7de"):
    path = " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
    return f'<polyline points="{path}" fill="none" stroke="{colour}" stroke-width="1.5"/>'


def _legend(names, left):
    step = min(130, (_WIDTH - left) / len(names))
    return [
        _text(left + step * index, 36, f"■ {name}", colour=_COLOURS[index % len(_COLOURS)])
        for index, name in enumerate(names)
    ]


def bars(title, rows):
    """`rows` maps a label to each series' ratio. The scale is logarithmic, and bars grow from 1."""
    left, top, series = 300, 50, list(next(iter(rows.values())))
    step = 12 * len(series) + 10
    bottom = top + step * len(rows)

    def x(ratio):
        return left + 200 * math.log10(ratio)

    shapes = [_text(left, 18, title), *_legend(series, left if len(series) < 4 else 10)]
    for mark in (1, 2, 5, 10, 20, 50, 100):
        shapes += [_line([(x(mark), top), (x(mark), bottom)]), _text(x(mark), bottom + 14, f"{mark}×", "middle")]
    for row, (label, ratios) in enumerate(rows.items()):
        shapes.append(_text(left - 60, top + step * (row + 0.5), label, "end"))
        for index, (name, ratio) in enumerate(ratios.items()):
            y, start, end = top + step * row + 12 * index, *sorted((x(1), x(ratio)))
            colour = _COLOURS[series.index(name) % len(_COLOURS)]
            shapes.append(f'<rect x="{start:.0f}" y="{y}" width="{end - start:.0f}" height="10" fill="{colour}"/>')
            shapes.append(_text(end + 4, y + 9, f"{ratio:.1f}"))
    return _svg(bottom + 24, shapes)


def lines(title, sizes, series):
    """`series` maps a name to its value at each size."""
    left, top, bottom = 60, 50, 270
    highest = max(max(values) for values in series.values()) * 1.1
    xs = [left + (_WIDTH - 2 * left) * size / max(sizes) for size in sizes]
    shapes = [_text(left, 18, title), *_legend(series, left), _line([(left, top), (left, bottom), (xs[-1], bottom)])]
    shapes += [_text(x, bottom + 16, f"{size:,}", "middle") for x, size in zip(xs, sizes, strict=True)]
    for colour, values in zip(_COLOURS, series.values(), strict=False):
        ys = [bottom - (bottom - top) * value / highest for value in values]
        shapes.append(_line(zip(xs, ys, strict=True), colour))
        shapes += [
            _text(x, y - 5, f"{value:.0f}", "middle", colour) for x, y, value in zip(xs, ys, values, strict=True)
        ]
    return _svg(bottom + 26, shapes)
