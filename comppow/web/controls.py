"""Inputs whose values are parameters of the URL."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from dash import dcc, html, stringify_id
from dash.development.base_component import Component

from comppow.core.text import counted, shortened
from comppow.store.item import Item
from comppow.store.jobs import job_name
from comppow.store.store import Store
from comppow.web.page import Request

MAX_CHOICES = 300
"""A picker starts with this many of the newest items. Typing searches the whole store."""


def item_picker(
    label: str,
    request: Request,
    chosen: str,
    kinds: Sequence[str],
    *,
    key: str = "id",
    first: Mapping[str, str] | None = None,
) -> Component:
    """A searchable list of items. Choosing one opens the page afresh, since the other controls depend on it."""
    options = [*_options(first or {}), *item_options(request.store, kinds, chosen, known=first or ())]
    identity = {"opens": key, "kinds": " ".join(kinds), "chosen": chosen}
    picker = dcc.Dropdown(options, chosen, id=identity, clearable=False)
    pinned: dict[str, Any] = {"data-key": key, "data-value": chosen}
    return _field(label, identity, picker, "wide", **pinned)


def item_options(
    store: Store, kinds: Sequence[str], chosen: str, search: str = "", known: Collection[str] = ()
) -> list[Any]:
    """The newest items that have every word of `search`, each job as a whole too, and the chosen one."""
    words = search.lower().split()
    labels: dict[str, str] = {}
    items = store.items(*kinds)
    sizes = Counter(map(job_name, items))
    for item in items:
        job = job_name(item)
        if job and sizes[job] > 1:
            labels.setdefault(job, f"{job} · {counted(sizes[job], 'recording')} together")
        labels[item.id] = _describe(item)
    found = [
        reference
        for reference, text in labels.items()
        if all(word in f"{text} {reference}".lower() for word in words)
    ]
    listed = dict.fromkeys([*found[:MAX_CHOICES], *([] if chosen in known else [chosen])])
    options = [
        {"value": each, "label": labels.get(each, each), "search": f"{labels.get(each, '')} {each}"}
        for each in listed
    ]
    if len(found) > MAX_CHOICES:
        more = f"{len(found) - MAX_CHOICES:,} older ones: type to find them"
        return [*options, {"value": "", "label": more, "search": search, "disabled": True}]
    return options


def dropdown(label: str, key: str, options: Mapping[str, str], value: str, size: str = "medium") -> Component:
    """A list, which can be searched where it is long."""
    identity = {"parameter": key}
    control = dcc.Dropdown(
        _options(options), value, id=identity, clearable=False, searchable=len(options) > 8
    )
    return _field(label, identity, control, size)


def switch(label: str, key: str, options: Mapping[str, str], request: Request) -> Component:
    """Radio buttons, of which the first is the default."""
    value = request.choice(key, list(options))
    buttons = dcc.RadioItems(_options(options), value, id={"parameter": key}, inline=True)
    return html.Fieldset([html.Legend(label), buttons])


def slider(label: str, key: str, low: float, high: float, step: float, value: float) -> Component:
    """A slider beside a box, which also takes numbers beyond the slider's ends."""
    slid = dcc.Input(value, type="range", min=low, max=high, step=step, id={"slid": key})
    typed = dcc.Input(value, type="number", step="any", id={"typed": key})
    named = html.Label(f"{label}, slider", htmlFor=stringify_id({"slid": key}), className="unseen")
    number: dict[str, Any] = {"data-number": key}
    return _field(
        label, {"typed": key}, html.Div([named, slid, typed], className="slider"), "medium", **number
    )


def _options(options: Mapping[str, str]) -> Any:
    return [{"value": value, "label": label} for value, label in options.items()]


def _describe(item: Item) -> str:
    ran = shortened(" ".join(item.meta.command), 200) if item.kind == "recording" else None
    return " · ".join(filter(None, [item.name or ran, item.meta.headline, item.id[:6]]))


def _field(
    label: str, identity: dict[str, str], control: Component, size: str, **attributes: Any
) -> Component:
    legend = html.Legend(html.Label(label, htmlFor=stringify_id(identity)))
    return html.Fieldset([legend, control], className=size, **attributes)
