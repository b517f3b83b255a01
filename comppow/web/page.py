"""What a page is: controls whose values live in the URL, and a body that is a function of them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import urlencode

from dash.development.base_component import Component

from comppow.core.errors import StoreError
from comppow.store.item import Item
from comppow.store.store import Store
from comppow.web.figures.style import Figure

Parts = list[Component]


class NothingStored(StoreError):
    """The store has nothing of the kinds that a page shows."""


@dataclass(frozen=True)
class Request:
    """A view of the store. `query` is what the URL holds, and may be anything."""

    store: Store
    query: Mapping[str, str]
    static: bool = False
    """In a report, where nothing can call back."""
    read_only: bool = True
    corrections: dict[str, str] = field(default_factory=dict, compare=False)
    """What the page shows in place of a parameter that it cannot use, by parameter. The frame says so."""

    def item(self, *kinds: str, key: str = "id") -> Item:
        """The item that a parameter names, else the newest of these kinds."""
        if self.query.get(key):
            return self.store.get(self.query[key], *kinds)
        if stored := self.store.items(*kinds):
            return stored[0]
        raise NothingStored(f"There is no {kinds[0]} in this store yet.")

    def number(self, key: str, default: float, low: float = -1e12, high: float = 1e12) -> float:
        """A parameter as a number from `low` to `high`."""
        try:
            value = float(self.query.get(key, default))
        except ValueError:
            value = math.nan
        used = default if math.isnan(value) else min(max(value, low), high)
        if used != value:
            self._correct(key, f"a number from {low:,.10g} to {high:,.10g}", f"{used:,.10g}")
        return used

    def index(self, key: str, count: int) -> int:
        """A parameter as a place in a list of `count`."""
        return int(self.number(key, 0, 0, max(0, count - 1)))

    def choice(self, key: str, options: Sequence[str]) -> str:
        """A parameter as one of `options`, of which the first is the default."""
        if self.query.get(key, options[0]) not in options:
            self._correct(key, "one of this page's choices", options[0])
            return options[0]
        return self.query.get(key, options[0])

    def _correct(self, key: str, wanted: str, used: str) -> None:
        self.corrections[key] = f"{key} = {self.query.get(key)} is not {wanted}, so this page shows {used}."


@dataclass(frozen=True, kw_only=True)
class Page:
    title: str
    about: str
    """One sentence for a reader who does not know the method."""
    kinds: tuple[str, ...] = ()
    """The kinds of item that open on this page."""
    hint: str = ""
    """Commands that would give an empty page something to show."""
    controls: Callable[[Request], Parts] = lambda _: []
    body: Callable[[Request], Parts]
    figure: Callable[[Request], Figure | None] = lambda _: None
    """Its main chart."""


def href(view: str, /, **query: object) -> str:
    """Relative, so that it holds under any proxy's prefix."""
    return "?" + urlencode({"view": view} | query)
