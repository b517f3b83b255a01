"""The result of `comppow profile` and `comppow stitch`."""

from msgspec import UNSET, UnsetType

from comppow.core.jostling import Jostling
from comppow.core.profile import ClassProfile, KernelProfile, SensorFit
from comppow.core.results.base import StoredResult


class ProfileSummary(StoredResult, frozen=True, kw_only=True, tag="profile"):
    """A profile without its tables. The fields from `workload` on are set only if comppow ran the workload."""

    kernels: tuple[KernelProfile, ...]
    classes: tuple[ClassProfile, ...] = ()
    families: tuple[ClassProfile, ...] = ()
    sensors: tuple[SensorFit, ...] = ()
    workload: str | UnsetType = UNSET
    compute_cus: int | UnsetType | None = UNSET
    """The CUs that GEMMs and functions were confined to, or None for all of them."""
    runs: int | UnsetType = UNSET
    executions_per_run: int | UnsetType = UNSET
    jostling: Jostling | UnsetType | None = UNSET
