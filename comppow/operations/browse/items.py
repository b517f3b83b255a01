"""Finding the item or the job that a user names."""

import os

import msgspec

from comppow.core.errors import StoreError
from comppow.core.results.base import StoredResult
from comppow.core.results.recording import RecordingSummary
from comppow.store.item import Item
from comppow.store.jobs import PREFIX, Job, job_name, whole_job
from comppow.store.results import any_result, get_result
from comppow.store.spool.folders import live_spools
from comppow.store.store import Store


def find_item(store: Store, reference: str) -> Item:
    """One item. A group's name, and `latest` where the newest item is in a group, give the whole job."""
    if not os.path.isdir(store.path / reference):
        members = _members(store, PREFIX + reference.removeprefix(PREFIX))
        if members and not any(item.name == reference for item in store.items()):
            return whole_job(members)
    try:
        item = store.get(reference)
    except StoreError:
        for spool in live_spools(store.path):
            if reference in (spool.id, spool.name, "latest"):
                raise StoreError(
                    f"Recording {spool.id} is still running. `comppow serve` follows it live."
                ) from None
        raise
    job = job_name(item)
    return whole_job(_members(store, job)) if job and reference == "latest" else item


def result_of(store: Store, item: Item) -> StoredResult | None:
    """An item's result, or None for a kind from a later release. One part of a job names the job."""
    job = job_name(item)
    if job and not isinstance(item, Job) and len(_members(store, job)) > 1:
        return msgspec.structs.replace(get_result(item, RecordingSummary), job=job)
    return any_result(item)


def _members(store: Store, job: str) -> list[Item]:
    return [item for item in store.items("recording") if job_name(item) == job]
