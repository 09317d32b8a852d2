"""The page's plots and crops, as data URIs."""

from base64 import b64encode
from collections.abc import Iterator
from io import BytesIO
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageOps

from personrec.evaluation.figures import Results
from personrec.models.specs import DECODE_SIDE_PX
from personrec.photos.decode import decode
from personrec.vision.instances import Box

_COLOURS = {
    "ours": "#d55e00",
    "naeil2": "#0072b2",
    "naeil": "#56b4e9",
    "face_only": "#009e73",
    "h_rgb": "#777",
}
_CROP_PX = 180


def plots(results: Results) -> Iterator[tuple[str, str]]:
    """Each plot's title and picture. None holds a person's name."""
    if world := results.get("open_world"):
        curves = {name: each["curve"] for name, each in world["methods"].items() if name in _COLOURS}
        axes = _axes("recall", "precision")
        for name, curve in curves.items():
            axes.plot(curve["recall"][1:], curve["precision"][1:], color=_COLOURS[name], label=name)
        at_defaults = world["methods"]["ours"]
        if at_defaults["recall"]:
            point = at_defaults["recall"].value, at_defaults["precision"].value
            axes.plot(*point, "o", color=_COLOURS["ours"], label="ours, as set")
        axes.set(xlim=(0, 1.02), ylim=(0.5, 1.01))
        yield "Precision against recall", _drawn(axes)

        axes = _axes("false positives per image", "recognition recall")
        for name, curve in curves.items():
            axes.step(
                curve["fppi"], curve["recognition_recall"], where="post", color=_COLOURS[name], label=name
            )
        axes.set_xscale("symlog", linthresh=0.01)
        axes.set_xlim(left=-0.001)
        yield "Recognition recall against FPPI", _drawn(axes)

        axes = _axes("confidence", "share that is right")
        axes.plot([0, 1], [0, 1], ":", color="#777", label="calibrated")
        bins = world["calibration"]["bins"]
        _intervals(axes, [each["confidence"] for each in bins], [each["right"] for each in bins], "ours", "o")
        yield "Calibration", _drawn(axes)
    if samples := results.get("breakdowns", {}).get("samples_per_person"):
        axes = _axes("training samples for each person", "accuracy")
        counts = list(map(int, samples))
        for name in next(iter(samples.values()))["accuracy"]:
            _intervals(axes, counts, [each["accuracy"][name] for each in samples.values()], name, "o-")
        axes.set_xticks(counts)
        yield "Accuracy against samples", _drawn(axes)
    if people := results.get("breakdowns", {}).get("per_person"):
        axes = _axes("people, the best named first", "accuracy")
        for name in next(iter(people.values()))["accuracy"]:
            ranked = sorted((each["accuracy"][name] for each in people.values()), reverse=True)
            axes.stairs(ranked, baseline=None, color=_COLOURS[name], label=name, linewidth=1.5)
        yield "Accuracy for each person", _drawn(axes)


def crop(path: Path, xyxy: Box) -> str:
    """A square around the box, which is drawn in."""
    image = Image.fromarray(decode(path.read_bytes(), DECODE_SIDE_PX).pixels)
    corners = np.reshape(xyxy, (2, 2)) * image.size
    centre, reach = corners.mean(axis=0), max(0.6 * np.ptp(corners, axis=0).max(), 8)
    ImageDraw.Draw(image).rectangle(
        corners.ravel().tolist(), outline="yellow", width=int(reach / _CROP_PX * 3) + 1
    )
    left, top, right, bottom = np.concatenate([centre - reach, centre + reach]).tolist()
    content = BytesIO()
    ImageOps.fit(image.crop((left, top, right, bottom)), (_CROP_PX, _CROP_PX)).save(content, "JPEG")
    return _uri("image/jpeg", content)


def _axes(across: str, up: str) -> Axes:
    axes = Figure(figsize=(4.4, 3.2), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up, ylim=(-0.02, 1.02))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    return axes


def _intervals(
    axes: Axes, across: list[float] | list[int], figures: list[object], name: str, style: str
) -> None:
    values, lows, highs = np.array(figures, dtype=float).reshape(-1, 3).T
    axes.plot(across, values, style, color=_COLOURS[name], label=name)
    axes.vlines(across, lows, highs, color=_COLOURS[name], alpha=0.5)


def _drawn(axes: Axes) -> str:
    axes.legend(fontsize="small", framealpha=0.7)
    content = BytesIO()
    assert isinstance(axes.figure, Figure)
    axes.figure.savefig(content, format="svg")
    return _uri("image/svg+xml", content)


def _uri(kind: str, content: BytesIO) -> str:
    return f"data:{kind};base64,{b64encode(content.getvalue()).decode()}"
