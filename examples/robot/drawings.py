"""Draws what the simulator recorded."""

from pathlib import Path

from kinematics import Array, Json
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

STYLES: dict[str, Json] = {
    "moved": {"label": "the gripper's path", "color": "tab:blue"},
    "refused": {"label": "refused", "color": "tab:red", "linestyle": "--"},
    "stop": {"label": "braking after the revocation", "color": "tab:orange", "linewidth": 4},
    "wider": {"label": "after the escalation", "color": "tab:green"},
}


def path(file: Path, envelope: Json, paths: dict[str, Array], places: dict[str, tuple[float, float]]) -> None:
    figure = Figure(figsize=(10, 5.6), layout="compressed")
    above, front = figure.subplots(1, 2)
    for axes, title, up in ((above, "From above", 0), (front, "From the front", 2)):
        for field, style in (("workspace", {"fill": False}), ("keep_out", {"color": "tab:red", "alpha": 0.2})):
            for box in envelope[field]:
                low, high = box["min"], box["max"]
                corner, size = (low[1], low[up]), (high[1] - low[1], high[up] - low[up])
                axes.add_patch(Rectangle(corner, *size, label=field, **style))
        for name, points in paths.items():
            axes.plot(points[:, 1], points[:, up], **STYLES[name])
        axes.set(title=title, xlabel="y (m)", ylabel=f"{'xyz'[up]} (m)", aspect="equal")
    for name, (x, y) in {"base": (-0.1, 0.0), **places}.items():
        above.annotate(name, (y, x + 0.12), xytext=(0, -14), textcoords="offset points", ha="center")
    above.plot(0, 0, "ko")
    above.invert_yaxis()
    figure.legend(*above.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False)
    figure.savefig(file, dpi=90)


def stop(file: Path, times: Array, speeds: Array, returned: float) -> None:
    figure = Figure(figsize=(7, 3.5), layout="constrained")
    axes = figure.subplots()
    axes.plot(times, speeds)
    axes.axvline(0, color="tab:orange", label="revoke is called")
    axes.axvline(returned, color="tab:green", label="it returns")
    axes.set(title="The gripper's speed during the stop", xlabel="seconds", ylabel="m/s")
    axes.legend(frameon=False)
    figure.savefig(file, dpi=90)
