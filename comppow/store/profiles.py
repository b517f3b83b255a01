"""Profiles as items: a `ProfileSummary`, and the tables `bins` and `points`."""

from comppow.core.profile import Profile
from comppow.core.results.profile import ProfileSummary
from comppow.store.draft import drafting
from comppow.store.item import Item
from comppow.store.results import get_result, publish
from comppow.store.store import Store


def write_profile(store: Store, summary: ProfileSummary, profile: Profile) -> ProfileSummary:
    """Store a summary with its profile's tables, and return it with its ID."""
    with drafting(store.path) as draft:
        draft.add("bins", profile.bins)
        draft.add("points", profile.points)
        return get_result(publish(draft, summary, devices=profile.gpus), ProfileSummary)


def read_profile(item: Item) -> Profile:
    """Load a stored profile with its tables."""
    summary = get_result(item, ProfileSummary)
    return Profile(
        kernels=summary.kernels,
        classes=summary.classes,
        families=summary.families,
        sensors=summary.sensors,
        bins=item.table("bins"),
        points=item.table("points"),
        gpus=item.meta.devices,
        warnings=summary.warnings,
    )
