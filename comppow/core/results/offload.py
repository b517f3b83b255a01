"""The result of `comppow offload`."""

from typing import Literal

import msgspec

from comppow.core.results.base import StoredResult
from comppow.core.units import Number


class OffloadChoice(msgspec.Struct, frozen=True, kw_only=True):
    """A clock and a cut, with the time and device energy that the sweeps give for them."""

    clock_mhz: Number | None
    device_blocks: int
    first_server_block: str | None
    time_s: float
    upload_s: float
    server_s: float
    energy_j: float
    meets_goal: bool
    basis: Literal["tested", "predicted"]
    expected_time_s: float | msgspec.UnsetType = msgspec.UNSET
    """Only for the FLOPs model's choice: the time that the model itself expects."""


class OffloadPlan(StoredResult, frozen=True, kw_only=True, tag="offload"):
    """The best choice within a bound, beside the FLOPs model's and the default."""

    deadline_s: float | None
    max_energy_j: float | None
    blocks: list[str]
    link_bytes_per_s: float | None
    choice: OffloadChoice
    flops_choice: OffloadChoice | None
    flops_counted: bool
    """False where each block's time at the default clock stood for its FLOPs."""
    default: OffloadChoice
