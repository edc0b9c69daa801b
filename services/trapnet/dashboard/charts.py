"""Charts. A missing value is a gap, every axis names its unit, and a tooltip is plain text."""

from collections.abc import Mapping, Sequence
from typing import Any

from nicegui import ui

from trapnet.dashboard.widgets import legend

Values = Sequence[float | None]
Series = dict[str, Any]

#: Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY = "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"
INK, GREY = "#1c2b2d", "#7b8a8c"
PALETTE = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)

#: The margins around the plot, in pixels.
GRID: dict[str, Any] = {"left": 46, "right": 22, "top": 42, "bottom": 46}

_TIP = """points => {
  const tips = [points].flat().map(point => point.data?.tip).filter(Boolean);
  const fields = {className: 'tip', textContent: tips.join('\\n')};
  return tips.length ? Object.assign(document.createElement('div'), fields) : '';
}"""
#: ECharts picks how many labels to show by their width, and would leave no room between them.
_SPACED = "\N{EN SPACE}{value}\N{EN SPACE}"
_QUIET = {"color": "#5b6b6d", "fontSize": 12}


def line(
    values: Values, colour: str, *, dash: str = "solid", tips: Sequence[str] = (), hollow: Sequence[bool] = ()
) -> Series:
    """A value between two gaps is a dot, and a `hollow` one a ring."""
    padded, points = [None, *values, None], []
    for at, value in enumerate(values):
        point: Series = {"value": value if value is None else round(value, 5)}
        if tips:
            point["tip"] = tips[at]
        if hollow and hollow[at]:
            point |= {"symbol": "emptyCircle", "symbolSize": 8}
        elif padded[at] is None and padded[at + 2] is None:
            point |= {"symbol": "circle", "symbolSize": 6}
        points.append(point)
    return {
        "type": "line",
        "data": points,
        "color": colour,
        "symbol": "none",
        "showAllSymbol": True,
        "lineStyle": {"width": 2.2 if dash == "solid" else 1.6, "type": dash},
        "emphasis": {"disabled": True},
        "z": 5,
    }


def band(lows: Values, highs: Values, colour: str, opacity: float = 0.16) -> list[Series]:
    spans = [
        (low, high - low) if low is not None and high is not None else (None, None)
        for low, high in zip(lows, highs, strict=True)
    ]
    hidden = {
        "type": "line",
        "stack": colour,
        "stackStrategy": "all",
        "symbol": "none",
        "lineStyle": {"opacity": 0},
        "silent": True,
        "emphasis": {"disabled": True},
    }
    return [
        hidden | {"data": [low for low, _ in spans]},
        hidden | {"data": [width for _, width in spans], "areaStyle": {"color": colour, "opacity": opacity}},
    ]


def bars(values: Values, colour: str, tips: Sequence[str] = ()) -> Series:
    data = [{"value": value, "tip": tips[at] if tips else ""} for at, value in enumerate(values)]
    return {
        "type": "bar",
        "data": data,
        "color": colour,
        "barMaxWidth": 22,
        "barGap": "10%",
        "itemStyle": {"borderRadius": [2, 2, 0, 0]},
    }


def marks(labels: Mapping[Any, str], colour: str, dash: str = "dashed") -> Series:
    """Upright lines, by their places on the x axis. The labels must be our own words, since braces are special."""
    lines = [
        {"xAxis": at, "label": {"formatter": label, "show": bool(label)}} for at, label in labels.items()
    ]
    style = {"symbol": "none", "silent": True, "lineStyle": {"color": colour, "type": dash, "width": 1.3}}
    return {
        "type": "line",
        "data": [],
        "markLine": style | {"data": lines, "label": {"color": colour, "fontSize": 11}},
    }


def chart(
    labels: Sequence[str] | None,
    series: Sequence[Series],
    *,
    x_unit: str,
    y_unit: str,
    key: Sequence[tuple[str, str, str]] = (),
    height_px: int = 260,
    x_axis: Series | None = None,
    y_axis: Series | None = None,
    **options: Any,
) -> ui.echart:
    """With no `labels` the x axis is one of numbers. `key` is the legend."""
    across: Series = {"type": "value", "splitLine": {"show": False}}
    if labels is not None:
        across = {
            "type": "category",
            "data": list(labels),
            "boundaryGap": any(each["type"] != "line" for each in series),
        }
    element = ui.echart(
        {
            "animation": False,
            "textStyle": {"fontFamily": "Roboto, sans-serif"},
            "grid": GRID,
            "tooltip": {"trigger": "axis", "confine": True, ":formatter": _TIP},
            "xAxis": across
            | {
                "name": x_unit,
                "nameLocation": "middle",
                "nameGap": 30,
                "nameTextStyle": _QUIET,
                "axisLabel": _QUIET
                | {"hideOverlap": True, "formatter": "{value}" if labels is None else _SPACED},
                "axisLine": {"lineStyle": {"color": "#c5cfcf"}, "onZero": False},
                "axisTick": {"show": False},
            }
            | (x_axis or {}),
            "yAxis": {
                "type": "value",
                "name": y_unit,
                "nameGap": 24,
                "nameMoveOverlap": False,
                "nameTextStyle": _QUIET | {"align": "left", "padding": [0, 0, 0, -44]},
                "axisLabel": _QUIET,
                "axisLine": {"show": False},
                "axisTick": {"show": False},
                "splitNumber": 4,
                "splitLine": {"lineStyle": {"color": "#e9eeee"}},
            }
            | (y_axis or {}),
            "series": list(series),
            **options,
        },
        renderer="svg",
    ).style(f"height: {height_px}px")
    element.props.update({"role": "img", "aria-label": f"{y_unit}, by {x_unit}"})
    if key:
        legend(*key)
    return element
