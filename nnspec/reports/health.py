"""What a probe found: as data, and as a picture."""

from dataclasses import dataclass
from xml.etree.ElementTree import Element

from nnspec.reports.charts import Series, chart, histogram
from nnspec.reports.markup import shortened, tag
from nnspec.reports.svg import label, picture, tiled

_PANEL = (280, 170)
MOST_DRAWN = 64  # layers


@dataclass(frozen=True)
class Reading:
    """One layer, on one batch. A scale is a root mean square."""

    name: str
    type: str
    activation: float
    gradient: float | None  # of the loss, at the layer's output
    weight_gradient: float | None
    dead: float | None  # the share of a ReLU's units that are zero for the whole batch
    saturated: float | None  # the share of a sigmoid's or a tanh's values that are at a limit


@dataclass(frozen=True)
class Finding:
    fault: str
    layer: str
    message: str
    remedy: str


@dataclass(frozen=True)
class Sample:
    name: str
    values: list[float]
    maps: str | None  # a convolution's channels for the first row, as one picture


@dataclass(frozen=True)
class Health:
    rows: int
    is_random: bool  # whether the inputs were noise
    layers: list[Reading]
    findings: list[Finding]
    samples: list[Sample]


def health_picture(health: Health) -> Element:
    places = range(1, len(health.layers) + 1)
    scales = [
        chart(
            f"{name} scale",
            [Series("", places, [getattr(each, name) or 0 for each in health.layers], colour=colour)],
            "layer",
            log_y=True,
            size=(2 * _PANEL[0], 220),
        )
        for colour, name in enumerate(("activation", "gradient"))
    ]
    panels = [chart(each.name[-34:], [histogram(each.values)], size=_PANEL) for each in health.samples]
    panels += [_maps(each.name, each.maps) for each in health.samples if each.maps]
    verdicts = [f"{each.fault}: {each.message}".replace("`", "") for each in health.findings] or [
        "no fault found"
    ]
    lines = (label(8, 24 + 20 * n, shortened(each, 140), font_size=14) for n, each in enumerate(verdicts))
    top = picture(4 * _PANEL[0], 20 + 20 * len(verdicts), "verdict", lines)
    return tiled([top, tiled(scales, 2, "scales"), tiled(panels, 4, "each layer's values")], 1, "probe")


def _maps(name: str, uri: str) -> Element:
    side = _PANEL[0]
    image = tag(
        "image",
        href=uri,
        x=8,
        y=26,
        width=side - 16,
        height=side - 16,
        image_rendering="optimizeSpeed",
        style="image-rendering:pixelated",
    )
    return picture(side, side + 20, name, label(8, 16, name[-34:], font_size=13, font_weight="bold"), image)
