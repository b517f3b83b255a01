"""A job's entry in a list."""

from collections.abc import Sequence
from typing import Any

import msgspec

from comppow.store.item import Item
from comppow.store.jobs import PREFIX, Job, member_entry

__all__ = ["PREFIX", "group_of", "job_header"]


def group_of(item: Item) -> str | None:
    return item.meta.group if item.kind == "recording" else None


def job_header(members: Sequence[Item]) -> dict[str, Any]:
    """As `Item.header`, for a group's recordings, which come newest first."""
    return Job(members).header() | {"members": msgspec.to_builtins([*map(member_entry, members)])}
