"""What a run under advice achieved, beside what the advice promised."""

from collections.abc import Callable
from statistics import fmean
from typing import TYPE_CHECKING, Any

from comppow.control.verification import passes_cap
from comppow.core.errors import ComppowError, StoreError
from comppow.core.goal import Goal
from comppow.core.recommendation import Recommendation
from comppow.operations.browse.like_runs import cost_of, is_whole, runs_like
from comppow.store.item import Item
from comppow.store.store import Store

if TYPE_CHECKING:
    from comppow.operations.apply.steps import StepProof

BASELINE_RUNS = 5
_PROMISED = (
    "energy_saving_pct",
    "saving_interval_pct",
    "slowdown_pct",
    "slowdown_interval_pct",
    "basis",
    "origin",
)
_UNKNOWN: dict[str, Any] = dict.fromkeys((*_PROMISED[:4], "per", "confirmed")) | {"baseline_ids": []}


def promise(advice: Recommendation) -> dict[str, Any]:
    return {key: getattr(advice, key) for key in _PROMISED}


class Proof:
    """A run is held to the steps that its advice was measured on, or else to plain runs of the same command."""

    def __init__(self, store: Store, source: Item, advice: Recommendation) -> None:
        self.advice = advice
        self._store = store
        self._goal = Goal(host_power_w=source.details.get("goal", {}).get("host_power_w", 0.0))
        self._steps = _step_proof(store, source)
        self.on_line: Callable[[str], None] | None = self._steps.on_line if self._steps else None
        """To be given the job's output, where its steps are counted from that."""

    def of(self, run: Item) -> tuple[dict[str, Any], list[str]]:
        """The run's figures, and warnings."""
        gpus = run.details["gpus"]
        busiest: dict[str, Any] = max(gpus, key=lambda gpu: gpu.get("mean_power_w") or 0, default={})
        cap_mhz = self.advice.setting.clock_mhz
        warnings = [
            f"GPU {gpu['gpu']} ran at {gpu['clock_mhz']:.0f} MHz, above its clock cap of {cap_mhz:g} MHz."
            for gpu in gpus
            if cap_mhz and run.meta.origin != "simulated" and passes_cap(gpu.get("clock_mhz") or 0, cap_mhz)
        ]
        energy_j, duration_s = cost_of(run)
        achieved = {"energy_j": energy_j or None, "duration_s": duration_s or None, "origin": run.meta.origin}
        achieved |= {"clock_mhz": busiest.get("clock_mhz")}
        compared = {}
        try:
            compared = self._steps.against_sweep(run, self.advice, self._goal) if self._steps else {}
        except ComppowError as error:
            warnings.append(str(error))
        return achieved | _UNKNOWN | (compared or self._against_plain_runs(run)), warnings

    def _against_plain_runs(self, run: Item) -> dict[str, Any]:
        baselines = runs_like(self._store, run, None)[:BASELINE_RUNS] if is_whole(run) else []
        if not baselines:
            return {}
        energy_j, duration_s = cost_of(run)
        base_j, base_s = map(fmean, zip(*map(cost_of, baselines), strict=True))
        saving = 1 - self._goal.energy_j(duration_s, energy_j) / self._goal.energy_j(base_s, base_j)
        return {
            "baseline_ids": [item.id for item in baselines],
            "energy_saving_pct": 100 * saving,
            "slowdown_pct": 100 * (duration_s / base_s - 1),
        }


def _step_proof(store: Store, source: Item) -> "StepProof | None":
    try:
        sweep = store.get(source.details.get("sweep_id") or source.id, "sweep")
    except StoreError:
        return None
    if "job" not in sweep.details or sweep.details["job"]["served"]:
        return None
    from comppow.operations.apply.steps import StepProof

    return StepProof(sweep)
