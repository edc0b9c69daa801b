"""Tables that sort and page in the browser."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from nicegui import ui
from nicegui.events import GenericEventArguments

from trapnet.dashboard.widgets import field
from trapnet.dashboard.wording import NO_VALUE, is_latin, number, taxon_name

_CELL = """
<q-td :props="props">
  <template v-for="cell in [props.row.cells[props.col.name]]">
    <svg v-if="cell.path" class="spark" viewBox="-3 -3 86 26" aria-hidden="true"><path :d="cell.path" /></svg>
    <a v-else-if="cell.href" :href="cell.href" :class="cell.style">{{ cell.text }}</a>
    <span v-else :class="cell.style">{{ cell.text }}</span>
    <div v-for="[before, taxon, after] in cell.lines">
      {{ before }}<span :class="{latin: /^[A-Z]/.test(taxon)}">{{ taxon }}</span>{{ after }}
    </div>
    <div v-if="cell.below" class="quiet">{{ cell.below }}</div>
    <q-btn v-for="verb in cell.verbs" flat dense no-caps color="primary" :label="verb"
      @click="$parent.$emit('act', [verb, props.row.id])" />
  </template>
</q-td>"""


@dataclass
class Cell:
    text: str = ""
    style: str = ""
    href: str = ""
    below: str = ""
    #: Default: the text.
    order: float | str | None = None
    path: str = ""
    #: Each has text, a taxon, and more text.
    lines: Sequence[tuple[str, str, str]] = ()
    #: Buttons, by the names of the table's actions.
    verbs: Sequence[str] = ()


def figure_cell(value: float | None, spell: Callable[[float], str] = number, below: str = "") -> Cell:
    return (
        Cell(NO_VALUE, "quiet", order=-1) if value is None else Cell(spell(value), below=below, order=value)
    )


def taxon_cell(taxon: str, below: str = "") -> Cell:
    return Cell(taxon_name(taxon), "latin" * is_latin(taxon), below=below)


def spark_cell(values: Sequence[float | None]) -> Cell:
    """A small line from zero up, which breaks where there is no value."""
    top, path, pen = max(filter(None, values), default=1), "", "M"
    for index, value in enumerate(values):
        if value is not None:
            path += f"{pen}{80 * index / (len(values) - 1):.0f} {20 - 20 * value / top:.1f}h0"
        pen = "M" if value is None else "L"
    return Cell(path=path)


def table(
    columns: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    numeric: Sequence[str] = (),
    minor: Sequence[str] = (),
    page_rows: int = 0,
    act: Callable[[str, int], Any] | None = None,
) -> ui.table:
    """`minor` columns are left out on a phone. `act` is given a button's verb and the number of its row."""
    listed = []
    for index, row in enumerate(rows):
        cells = [cell if isinstance(cell, Cell) else Cell(str(cell)) for cell in row]
        listed.append(
            {str(at): cell.text if cell.order is None else cell.order for at, cell in enumerate(cells)}
            | {
                "id": index,
                "cells": [{k: v for k, v in vars(cell).items() if v and k != "order"} for cell in cells],
            }
        )
    paged = 0 < page_rows < len(listed)
    element = ui.table(
        rows=listed,
        columns=[
            {
                "name": str(at),
                "field": str(at),
                "label": label,
                "sortable": bool(label) and any(row[str(at)] != "" for row in listed),
                "align": "right" if label in numeric or not label else "left",
                "classes": "minor" * (label in minor),
                "headerClasses": "minor" * (label in minor),
            }
            for at, label in enumerate(columns)
        ],
        pagination=page_rows if paged else None,
    ).props("flat wrap-cells")
    element.props.update(
        {"rows-per-page-options": [page_rows if paged else 0], "no-results-label": "Nothing matches."}
    )
    element.add_slot("body-cell", _CELL)

    def acted(event: GenericEventArguments) -> Any:
        return act and act(*event.args)

    return element.on("act", acted)


def search_field(element: ui.table, value: str = "") -> ui.input:
    element.filter = value
    return (
        field("Search", value)
        .props("debounce=150")
        .on_value_change(lambda event: element.set_filter(event.value))
    )
