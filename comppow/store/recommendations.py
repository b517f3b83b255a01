"""Reading the items that hold recommendations, and finding the sweep behind one."""

from comppow.core.errors import StoreError
from comppow.core.recommendation import Recommendation
from comppow.core.results.advice import Advice
from comppow.core.results.recommendation import Advising, Recommendations
from comppow.store.item import Item
from comppow.store.results import get_result
from comppow.store.store import Store

KINDS = ("recommendation", "advice")
"""The kinds of item that hold recommendations."""


def read_advising(item: Item) -> Advising:
    """The result that an item of one of `KINDS` holds."""
    if item.kind == "advice":
        return get_result(item, Advice)
    return get_result(item, Recommendations)


def read_recommendations(item: Item) -> tuple[Recommendation, ...]:
    """The recommendations of an item of one of `KINDS`."""
    return read_advising(item).recommendations


def sweep_id_of(item: Item) -> str | None:
    """The ID of the sweep that an item is, or was drawn from."""
    if item.kind == "sweep":
        return item.id
    return read_advising(item).sweep_id if item.kind in KINDS else None


def sweep_of(store: Store, item: Item) -> Item | None:
    """The sweep that an item is, or was drawn from. None where it has none, or that has been removed."""
    sweep_id = sweep_id_of(item)
    try:
        return store.get(sweep_id, "sweep") if sweep_id else None
    except StoreError:
        return None
