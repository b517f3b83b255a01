"""The result of `comppow apply`."""

from typing import Literal

import msgspec
from msgspec import UNSET, UnsetType

from comppow.core.origin import Origin
from comppow.core.results.base import Result
from comppow.core.results.changes import Change
from comppow.core.results.steering import Promised
from comppow.core.setting import Setting

Judgement = Literal["confirmed", "short", "too-good", "other-steps", "noisy"]
"""`too-good` is so far beyond the promise that the steps must differ, and `other-steps` is another command that
is as far behind it. Neither has figures. `noisy` neither confirms nor refutes."""


class Achieved(msgspec.Struct, frozen=True, kw_only=True):
    """What a run under advice cost, and how that compares with the default where anything can tell."""

    energy_j: float | None = None
    duration_s: float | None = None
    origin: Origin = "measured"
    clock_mhz: float | None = None
    energy_saving_pct: float | None = None
    saving_interval_pct: tuple[float, float] | None = None
    slowdown_pct: float | None = None
    slowdown_interval_pct: tuple[float, float] | None = None
    per: str | None = None
    """`step` or `token`. None where whole runs are compared, or nothing is."""
    confirmed: bool | None = None
    judgement: Judgement | None = None
    pairs: int | None = None
    """With `--verify`, the pairs within the run that the figures come from."""
    pairs_planned: int | None = None
    """More than `pairs` where the job ended first, or the promise was refuted early."""
    step_share_pct: float | None = None
    """The share of the time that steps took, without pauses."""
    baseline_ids: tuple[str, ...] = ()
    """The plain runs that it is compared with."""


class Applied(Result, frozen=True, kw_only=True, tag="apply"):
    """A run under advice, or with `dry_run` what one would change."""

    recommendation_id: str
    dry_run: bool
    workload: str
    setting: Setting
    env: dict[str, str]
    promised: Promised
    changes: tuple[Change, ...] = ()

    # Of a run.
    id: str | UnsetType | None = UNSET
    """Its recording."""
    exit_status: int | UnsetType = UNSET
    ran_s: float | UnsetType = UNSET
    held_s: float | UnsetType = UNSET
    """With `--verify`, how much of `ran_s` was under the setting."""
    restored: bool | UnsetType = UNSET
    achieved: Achieved | UnsetType | None = UNSET
