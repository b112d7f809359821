"""Reads the data back out of a matplotlib figure, in the shapes of the SDKs' charts."""

from __future__ import annotations

import re
from typing import Any

from matplotlib import dates
from matplotlib.category import StrCategoryLocator
from matplotlib.collections import PathCollection
from matplotlib.container import BarContainer
from matplotlib.patches import PathPatch, Wedge

MAX_POINTS = 1_000_000
UNIT = re.compile(r"\s\((.+?)\)|\[(.+?)\]")

Chart = dict[str, Any]


def describe(figure: Any) -> Chart | None:
    charts = [chart_of(axes) for axes in figure.axes if axes.get_label() != "<colorbar>"]
    if len(charts) > 1:
        return {"type": "superchart", "title": figure.texts[0].get_text() if figure.texts else None, "elements": charts}
    return charts[0] if charts else None


def chart_of(axes: Any) -> Chart:
    chart: Chart = {"type": "unknown", "title": axes.get_title() or None, "elements": []}
    if axes.name == "rectilinear":
        chart.update(pie(axes) or bars(axes) or boxes(axes) or points(axes) or {})
    return chart


def name_of(artist: Any, fallback: str) -> str:
    label = str(artist.get_label() or "_")
    return fallback if label.startswith("_") else label


def labels(x: Any, y: Any) -> Chart:
    found: Chart = {}
    for name, axis in (("x", x), ("y", y)):
        unit = UNIT.search(axis.get_label_text())
        found[f"{name}_label"], found[f"{name}_unit"] = axis.get_label_text() or None, unit and (unit[1] or unit[2])
    return found


def label_at(axis: Any, position: float, reach: float) -> str:
    """Names a bar or a box after its tick, if ticks name things, or else after its place."""
    ticks = [(abs(at - position), label.get_text()) for at, label in zip(axis.get_ticklocs(), axis.get_ticklabels())]
    named = type(axis.get_major_locator()).__name__ in ("FixedLocator", "StrCategoryLocator")
    if named and ticks and min(ticks)[0] <= reach:
        return str(min(ticks)[1])
    return str(value_on(axis, position)) if scale_of(axis) == "datetime" else f"{position:g}"


def pie(axes: Any) -> Chart | None:
    slices = [
        {"label": wedge.get_label(), "angle": abs(wedge.theta2 - wedge.theta1), "radius": wedge.r}
        for wedge in axes.patches
        if isinstance(wedge, Wedge)
    ]
    return {"type": "pie", "elements": slices} if slices else None


def bars(axes: Any) -> Chart | None:
    groups: list[Any] = [group for group in axes.containers if isinstance(group, BarContainer)]
    if not groups:
        return None
    # Whichever way the bars point, x names them and y measures them.
    lying = groups[0].orientation == "horizontal"
    across, along = (axes.yaxis, axes.xaxis) if lying else (axes.xaxis, axes.yaxis)
    elements = [
        {"group": name_of(group, f"Group {number}"), "label": label_at(across, bar.get_center()[int(lying)], 0.5), "value": value}
        for number, group in enumerate(groups)
        for bar, value in zip(group, group.datavalues)
    ]
    return {"type": "bar", "elements": elements, **labels(across, along)}


def boxes(axes: Any) -> Chart | None:
    """Knows a box by its closed outline with whiskers at both ends, since matplotlib keeps no record of one."""
    lines = [line.get_xydata().tolist() for line in axes.lines if len(line.get_xydata()) <= 5 and line.get_linestyle() != "None"]
    filled = [patch.get_path().vertices[:5].tolist() for patch in axes.patches if isinstance(patch, PathPatch)]
    outlines = [shape for shape in lines + filled if len(shape) == 5 and shape[0] == shape[-1]]
    marks = [point for line in axes.lines if outlines and line.get_linestyle() == "None" for point in line.get_xydata().tolist()]
    for at, (across, along) in enumerate([(axes.xaxis, axes.yaxis), (axes.yaxis, axes.xaxis)]):
        found = [box(outline, [line for line in lines if len(line) == 2], marks, at, across) for outline in outlines]
        if found and all(found):
            return {"type": "box_and_whisker", "elements": found, **labels(across, along)}
    return None


def box(outline: Any, segments: Any, marks: Any, at: int, across: Any) -> Chart | None:
    places, values = [point[at] for point in outline], [point[1 - at] for point in outline]
    middle = (min(places) + max(places)) / 2

    def is_central(point: list[float]) -> bool:
        return bool(abs(point[at] - middle) < 1e-9)

    whiskers = [point[1 - at] for segment in segments if all(map(is_central, segment)) for point in segment]
    medians = [a[1 - at] for a, b in segments if sorted([a[at], b[at]]) == [min(places), max(places)]]
    if len(whiskers) != 4 or not medians:
        return None
    return {
        "label": label_at(across, middle, 0.5),
        "min": min(whiskers),
        "first_quartile": min(values),
        "median": medians[0],
        "third_quartile": max(values),
        "max": max(whiskers),
        "outliers": [point[1 - at] for point in marks if is_central(point)],
    }


def scale_of(axis: Any) -> str:
    if isinstance(axis.get_major_locator(), dates.DateLocator):
        return "datetime"
    return "categorical" if isinstance(axis.get_major_locator(), StrCategoryLocator) else str(axis.get_scale())


def value_on(axis: Any, number: float) -> Any:
    scale = scale_of(axis)
    if number != number or scale not in ("datetime", "categorical"):
        return number
    if scale == "datetime":
        return dates.num2date(number).replace(tzinfo=None).isoformat()
    return axis.get_major_formatter()(number)


def points(axes: Any) -> Chart | None:
    # Lines such as axhline's are not in the data's coordinates.
    lines = [(line, line.get_xydata()) for line in axes.lines if line.get_transform() == axes.transData]
    dots = [(series, series.get_offsets()) for series in axes.collections if isinstance(series, PathCollection)]
    series = [(artist, xy) for artist, xy in dots + lines if len(xy)]
    if not series or sum(len(xy) for _, xy in series) > MAX_POINTS:
        return None
    kind, prefix = ("scatter", "Group") if dots else ("line", "Line")
    chart = {"type": kind, **labels(axes.xaxis, axes.yaxis)}
    for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
        chart[f"{name}_scale"] = scale_of(axis)
        chart[f"{name}_ticks"] = [value_on(axis, at) if scale_of(axis) == "datetime" else at for at in axis.get_ticklocs()]
        chart[f"{name}_tick_labels"] = [label.get_text() for label in axis.get_ticklabels()]
    chart["elements"] = [
        {
            "label": name_of(artist, f"{prefix} {number}"),
            "points": [(value_on(axes.xaxis, x), value_on(axes.yaxis, y)) for x, y in xy.tolist() if None not in (x, y)],
        }
        for number, (artist, xy) in enumerate(series)
    ]
    return chart
