"""A folder of items."""

import os
import re
from collections.abc import Sequence

from comppow.core.errors import StoreError
from comppow.store.item import META_FILE, Damaged, Item, PrivateItemError
from comppow.store.jobs import job_name, whole_job
from comppow.store.location import ID_PATTERN, store_path

LATEST = "latest"
_ID = re.compile(ID_PATTERN)

_NAMED = {
    "advice": "advice",
    "stages": "a stage plan",
    "offload": "an offload choice",
    "tiles": "a tile shortlist",
}


def _named(kind: str) -> str:
    return _NAMED.get(kind, f"a {kind}")


def _written_ns(path: str | os.PathLike[str]) -> int:
    try:
        return os.stat(path).st_mtime_ns
    except OSError:
        return 0


class Store:
    """The items in `path`, else in `COMPPOW_STORE`, else in `./profiles`. Opening one writes nothing."""

    def __init__(self, path: str | os.PathLike[str] | None = None) -> None:
        self.path = store_path(path)
        self._opened: dict[str, tuple[int, Item]] = {}

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    def items(self, *kinds: str) -> list[Item]:
        """The items that can be opened, newest first; of the given kinds, if any are."""
        found = (item for item in self._scan() if isinstance(item, Item))
        chosen = [item for item in found if not kinds or item.kind in kinds]
        return sorted(chosen, key=lambda item: item.meta.created_ns, reverse=True)

    def damaged(self) -> list[Damaged]:
        """The items that cannot be opened, each with its reason."""
        return [item for item in self._scan() if isinstance(item, Damaged) and not item.private]

    def private(self) -> list[Damaged]:
        """Other users' items that this user may not read."""
        return [item for item in self._scan() if isinstance(item, Damaged) and item.private]

    def get(self, reference: str, *kinds: str) -> Item:
        """An item by ID, name, unique prefix of its ID, or `latest`; or a whole job by `job:ID`.

        With `kinds`, the item must be of one of them, and `latest` or a name means the newest that is.
        """
        item = self._find(reference, kinds)
        if kinds and item.kind not in kinds:
            raise StoreError(
                f"{reference!r} is {_named(item.kind)}, and this needs {' or '.join(map(_named, kinds))}. "
                "`comppow list` shows what is stored."
            )
        return item

    def _find(self, reference: str, kinds: Sequence[str]) -> Item:
        names = self._folder_names()
        if reference in names:
            return self._open(reference)
        if reference == LATEST:
            return self._latest(kinds)
        if named := [item for item in self.items() if item.name == reference]:
            return next((item for item in named if item.kind in kinds), named[0])
        if members := [item for item in self.items("recording") if job_name(item) == reference]:
            return whole_job(members)
        matches = sorted(name for name in names if reference and name.startswith(reference))
        if len(matches) > 1:
            raise StoreError(
                f"{reference!r} starts {len(matches)} IDs ({', '.join(matches[:4])}). Give more of it."
            )
        if not matches:
            raise StoreError(f"No item in {self.path} is called {reference!r}. `comppow list` shows them.")
        return self._open(matches[0])

    def _latest(self, kinds: Sequence[str]) -> Item:
        items = self.items(*kinds)
        written_ns = _written_ns(items[0].path) if items else 0
        for damaged in self.damaged():
            if damaged.written_ns >= written_ns:
                other = f" The newest that opens is {items[0].id}." if items else ""
                raise StoreError(f"`{LATEST}` may mean an item that cannot be opened. {damaged.error}{other}")
        if not items:
            raise StoreError(
                f"The store {self.path} has no {' or '.join(kinds) or 'item'} yet. "
                "`comppow import FILE` or `comppow demo` makes some, and --store names another folder."
            )
        return items[0]

    def _scan(self) -> list[Item | Damaged]:
        found: list[Item | Damaged] = []
        for name in self._folder_names():
            try:
                found.append(self._open(name))
            except StoreError as error:
                private = isinstance(error, PrivateItemError)
                path = self.path / name
                if os.path.lexists(path):  # Or it has just been removed.
                    found.append(Damaged(name, str(error), path, _written_ns(path), private))
        return found

    def _open(self, name: str) -> Item:
        """An item is read again only once its `meta.json` has changed, as when it is renamed."""
        written_ns = _written_ns(f"{self.path}/{name}/{META_FILE}")
        if name not in self._opened or self._opened[name][0] != written_ns:
            self._opened[name] = written_ns, Item(self.path / name)
        return self._opened[name][1]

    def _folder_names(self) -> list[str]:
        try:
            names = os.listdir(self.path)
        except FileNotFoundError:
            return []
        except OSError as error:
            raise StoreError(
                f"Cannot read the store {self.path}: {error.strerror}. Name another folder with --store."
            ) from error
        # A folder that a user has renamed is still an item.
        names = [name for name in names if not name.startswith(".")]
        return [name for name in names if _ID.fullmatch(name) or os.path.isfile(self.path / name / META_FILE)]
