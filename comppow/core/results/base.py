"""What all results have in common."""

import msgspec

from comppow.core.origin import Origin
from comppow.core.setting import Setting


class Result(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    """What an operation returns. A subclass names its kind with `tag=`."""

    warnings: tuple[str, ...] = ()

    @property
    def kind(self) -> str:
        """The value of the key `kind`, such as `recording`."""
        return str(self.__struct_config__.tag)


class StoredResult(Result, frozen=True, kw_only=True):
    """A result that is kept as an item. The store fills in `id` and `created`."""

    id: str = ""
    name: str | None = None
    headline: str = ""
    """The result in one line, for lists."""
    created: str = ""
    """In ISO 8601."""
    origin: Origin = "measured"
    setting: Setting | None = None
    command: tuple[str, ...] = ()
    sources: tuple[str, ...] = ()
    """The files that it was imported from, or the IDs of the items that it was made from."""
    group: str | None = None
    partial: bool = False
