"""`comppow tune`: a job recorded while its clock cap is tuned."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from comppow.allocate.tuner.controller import Pick
from comppow.allocate.tuner.trials import Trials
from comppow.collect.sampler.capture import useful_rate_hz
from comppow.collect.tuning import RATE_HZ, Tuning
from comppow.core.errors import StoreError
from comppow.core.goal import DEFAULT_MAX_SLOWDOWN
from comppow.core.recommendation import Recommendation
from comppow.core.setting import Setting
from comppow.core.text import counted, encodable
from comppow.devices.factory import Node, open_node
from comppow.operations.record.job import Outcome
from comppow.operations.record.recorder import Run
from comppow.operations.record.steering import steer, steered
from comppow.store.item import Meta
from comppow.store.recommendations import write_recommendations
from comppow.store.store import Store

POLL_S = 0.1
_Z_95 = 1.96


def tune_job(
    store: Store,
    command: Sequence[str],
    *,
    max_slowdown: float = DEFAULT_MAX_SLOWDOWN,
    device: str | None = None,
    name: str | None = None,
) -> Outcome:
    """The recording has `tuning`. A cap that it settles on is also stored as a recommendation."""
    node = open_node(device)
    meta = Meta(kind="recording", name=name, command=tuple(command))
    with steered(store, node, meta, useful_rate_hz(node, RATE_HZ)) as (run, lease):
        tuning = Tuning(node, run, lease, max_slowdown, run.marks.poll)
        status = steer(run, lease, command, POLL_S, tuning.poll)
        run.own_marks = tuning.finish()
        result = tuning.progress() | {
            "max_slowdown_pct": 100 * max_slowdown,
            "trials": _trials(tuning.trials) if tuning.trials else [],
            "chosen": tuning.pick and _chosen(tuning.pick),
        }
        result["reason"] = _reason(result)
        run.details["tuning"] = result | {"recommendation_id": _store_advice(store, node, run, result)}
    return Outcome(status, run.id, run.item, tuple(run.warnings))


def _trials(trials: Trials) -> list[dict[str, Any]]:
    return [
        {
            "clock_mhz": clock_mhz,
            "iterations": trials[clock_mhz].iterations,
            "energy_saving_pct": 100 * trials.saving(trials[clock_mhz]),
            "slowdown_pct": 100 * trials.slowdown(trials[clock_mhz]),
        }
        for clock_mhz in [None, *trials.caps]
    ]


def _chosen(pick: Pick) -> dict[str, Any]:
    return {
        "clock_mhz": pick.clock_mhz,
        "energy_saving_pct": 100 * pick.saving,
        "slowdown_pct": 100 * pick.slowdown,
        "slowdown_interval_pct": tuple(100 * (pick.slowdown + side * _Z_95 * pick.error) for side in (-1, 1)),
    }


def _reason(result: dict[str, Any]) -> str:
    chosen, budget = result["chosen"], f"{result['max_slowdown_pct']:g}% slowdown"
    if not result["iterations"]:
        return (
            "No iterations showed in the power readings, so the clock was left alone. The sensor may be too slow "
            'for them: `comppow_marks.mark("step")` at the start of each needs no sensor.'
        )
    if len(result["trials"]) < 2:
        return f"The job had no steady run long enough to try a cap, in {counted(result['iterations'], 'iteration')}."
    unfinished = "" if result["settled_after"] else " The job ended before the search did."
    if not chosen:
        return f"No cap that was tried saved energy safely within {budget}, so the default clock stands.{unfinished}"
    return (
        f"A cap of {chosen['clock_mhz']:g} MHz saves {chosen['energy_saving_pct']:.1f}% of an iteration's energy for "
        f"{chosen['slowdown_pct']:z.1f}% more time, by a fit to all trials: "
        f"the best that is safely within {budget}.{unfinished}"
    )


def _store_advice(store: Store, node: Node, run: Run, result: dict[str, Any]) -> str | None:
    chosen = result["chosen"]
    if not chosen:
        return None
    advice = Recommendation(
        workload=encodable(" ".join(run.meta.command)),
        device=node.gpus[0].model,
        origin=node.origin,
        basis="tested"
        if any(each["clock_mhz"] == chosen["clock_mhz"] for each in result["trials"])
        else "predicted",
        setting=Setting(clock_mhz=chosen["clock_mhz"]),
        **{key: chosen[key] for key in ("energy_saving_pct", "slowdown_pct", "slowdown_interval_pct")},
        points_measured=len(result["trials"]),
        reason=result["reason"],
    )
    meta = Meta(
        kind="recommendation",
        headline=f"{advice.setting}, {-advice.energy_saving_pct:+.1f}% energy, {advice.slowdown_pct:+.1f}% time",
        devices=node.gpus,
        command=run.meta.command,
        sources=(run.id,),
    )
    details = {"sweep_id": None, "recording_id": run.id, "vendor": node.gpus[0].vendor}
    with suppress(StoreError):  # The recording holds the same, and says where it had to be kept.
        return write_recommendations(store, [advice], meta, details).id
    return None
