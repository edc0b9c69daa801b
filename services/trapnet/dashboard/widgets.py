"""The pieces that pages are made of. What they are given is shown as text, never as markup."""

import base64
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from nicegui import ui
from nicegui.elements.mixins.text_element import TextElement

from trapnet.dashboard.wording import is_latin, taxon_name

_FIELD = "outlined dense stack-label hide-bottom-space bg-color=white"
_TAXON_OPTION = """
<q-item v-bind="props.itemProps" :class="{latin: /^[A-Z]/.test(props.opt.label)}">
  <q-item-section>{{ props.opt.label }}</q-item-section>
</q-item>"""


def box(classes: str = "", tag: str = "div") -> ui.element:
    return ui.element(tag).classes(classes)


def text(content: str, classes: str = "", tag: str = "div") -> TextElement:
    return TextElement(tag=tag, text=content).classes(classes)


def link(label: str, target: str, classes: str = "") -> ui.element:
    element = text(label, classes, "a")
    element.props["href"] = target
    return element


def prose(content: str, taxon: str = "", classes: str = "", tag: str = "div") -> ui.element:
    """Text in which `taxon` is in italics."""
    before, found, after = content.partition(taxon) if is_latin(taxon) else (content, "", "")
    with text(before, classes, tag) as element:
        if found:
            text(found, tag="i")
            text(after, tag="span")
    return element


def answer(taxon: str, sex: str = "", classes: str = "", tag: str = "div") -> ui.element:
    words = f"{sex} {taxon_name(taxon)}" if taxon == "mosquito" else f"{taxon} {sex}"
    return prose(words.strip(), taxon, classes, tag)


def pill(label: str, tone: str = "") -> None:
    """`tone` is good, warn or bad. The label must say the same, for those who cannot see it."""
    text(label, f"pill {tone}", "span")


def notice(message: str, tone: str = "") -> TextElement:
    return text(message, f"notice {tone}").props("role=alert" if tone == "bad" else "")


def heading(title: str, remark: str = "") -> ui.element:
    """Returns the place for the page's actions."""
    with box("heading", "header"):
        with box():
            text(title, tag="h1")
            if remark:
                text(remark, "quiet")
        return box("line no-print")


@contextmanager
def card(title: str, remark: str = "", *, taxon: str = "", classes: str = "") -> Iterator[ui.element]:
    """Yields the place for the card's actions."""
    with box(f"card {classes}", "section") as element:
        element.props["aria-label"] = title
        with box("heading"):
            with box():
                text(title, tag="h2")
                if remark:
                    prose(remark, taxon, "quiet")
            actions = box("line no-print")
        yield actions


def figure(label: str, value: str, *remarks: str, unit: str = "") -> None:
    with box("card figure").props("role=group") as element:
        element.props["aria-label"] = label
        text(label, "label")
        with box():
            text(value, "value", "span")
            text(unit, "unit", "span")
        for remark in filter(None, remarks):
            text(remark, "quiet")


def facts(entries: Mapping[str, str]) -> None:
    with box("facts", "dl"):
        for name, value in entries.items():
            with box():
                text(name, tag="dt")
                text(value, tag="dd")


def nothing(icon: str, title: str, advice: str = "") -> ui.element:
    with box("nothing") as element:
        ui.icon(icon)
        text(title, "strong")
        if advice:
            text(advice, "quiet")
    return element


def share_bar(label: str, share: float, taxon: str = "") -> None:
    with box("share"):
        prose(label, taxon)
        with box("track"):
            box().style(f"width: {share:.1%}")
        text(f"{share:.0%}", "numeric")


def data_url(data: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def picture(data: bytes, media_type: str, caption: str, taxon: str = "") -> None:
    with box("picture", "figure"):
        box(tag="img").props.update(src=data_url(data, media_type), alt=caption)
        prose(caption, taxon, "quiet", "figcaption")


def button(
    label: str,
    action: Callable[..., Any] | None = None,
    icon: str | None = None,
    *,
    main: bool = False,
    key: str = "",
) -> ui.button:
    with ui.button(label, on_click=action, icon=icon).props("no-caps no-wrap") as element:
        if key:
            text(key, tag="kbd").props("aria-hidden=true")
    return element.props("unelevated" if main else "outline")


def icon_button(label: str, icon: str, action: Callable[..., Any]) -> ui.button:
    element = ui.button(icon=icon, on_click=action).props("flat round dense")
    element.props.update({"aria-label": label, "title": label})
    return element


def field(label: str, value: str = "", *, kind: str = "text", hint: str = "") -> ui.input:
    element = ui.input(label, value=value, placeholder=hint or None).props(_FIELD)
    element.props["type"] = kind
    return element


def number_field(label: str, value: float | None = None) -> ui.number:
    return ui.number(label, value=value).props(f"{_FIELD} step=any")


def choice(label: str, options: Mapping[str, str] | Sequence[str], value: str | None = None) -> ui.select:
    """A value that is not among the options joins them, so that what an address asks for is what is shown."""
    named = dict(options) if isinstance(options, Mapping) else {option: option for option in options}
    if value is not None:
        named.setdefault(value, value)
    element = ui.select(named, label=label, value=value, with_input=len(named) > 40)
    return element.props(f"{_FIELD} options-dense behavior=menu")


def choices(label: str, options: Sequence[str], values: Sequence[str], none: str) -> ui.select:
    element = ui.select(
        list(dict.fromkeys([*options, *values])), label=label, value=list(values), multiple=True
    )

    def name() -> None:
        element.props["display-value"] = ", ".join(element.value) or none

    name()
    return element.on_value_change(name).props(f"{_FIELD} options-dense behavior=menu")


def taxon_choice(
    label: str, taxa: Sequence[str], value: str | None, none: str = "", *, takes_new: bool = False
) -> ui.select:
    """Type to search. `none` names the empty choice, if there is one."""
    named = ({"": none} if none else {}) | {taxon: taxon for taxon in (*taxa, value) if taxon}
    element = ui.select(
        named, label=label, value=value, with_input=True, new_value_mode="add-unique" if takes_new else None
    )
    element.add_slot("option", _TAXON_OPTION)

    def slant() -> None:
        element.props["input-class"] = "latin" if is_latin(element.value or "") else ""

    slant()
    return element.on_value_change(slant).props(f"{_FIELD} options-dense behavior=menu")


def legend(*entries: tuple[str, str, str]) -> None:
    """Each entry is a label, a shape of the style sheet's, and a colour."""
    with box("legend"):
        for label, shape, colour in entries:
            with box():
                box(f"swatch {shape}", "span").style(f"--colour: {colour}" if colour else "")
                text(label, tag="span")


def tabs(labels: Mapping[str, str], value: str) -> ui.toggle:
    chosen = value if value in labels else next(iter(labels))
    return ui.toggle(dict(labels), value=chosen).props("flat no-caps no-wrap").classes("tabs")
