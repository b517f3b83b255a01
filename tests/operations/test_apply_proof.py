"""What `apply` makes of its figures, on given ratios and on jobs in virtual time."""

from contextlib import suppress

import pytest

from comppow.cli.terminal import lines
from comppow.collect.sweep.job.session import HaltError
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.results.apply import Applied
from comppow.core.results.changes import Change
from comppow.core.setting import Setting
from comppow.core.verdict import Ratio
from comppow.operations.apply.judging import judged
from comppow.operations.apply.proof import promise
from comppow.operations.apply.verifying import Verification
from comppow.present import present
from tests.rigs.cappable_node import recommendation
from tests.rigs.virtual_job import Habits, VirtualJob, rigged

ADVICE = recommendation(clock_mhz=910)
STEADY = Habits(loading_s=1, pause_every=10**9, stall_share=0)


def said(achieved, **fields):
    change = Change(action="set", gpu="0", control="clock_mhz", before=2100, after=910)
    result = Applied(
        recommendation_id="abc",
        dry_run=False,
        workload=ADVICE.workload,
        setting=ADVICE.setting,
        env={},
        promised=promise(ADVICE),
        changes=(change,),
        achieved=achieved,
        **{"id": "run", "exit_status": 0, "restored": True} | fields,
    )
    return "\n".join(lines(present(result)))


def against_the_advice(time, energy, *, same_command):
    ratios = (Ratio(each, each - 0.005, each + 0.005) for each in (time, energy))
    return judged(ADVICE, *ratios, per="step", same_command=same_command)


@pytest.mark.parametrize(("time", "energy"), [(1.34, 1.71), (1.34, 0.9), (0.5, 0.45), (0.5, 1.2)])
def test_another_command_far_from_the_promise_gets_no_figure(time, energy):
    achieved = against_the_advice(time, energy, same_command=False)
    assert (achieved.confirmed, achieved.energy_saving_pct, achieved.slowdown_pct) == (False, None, None)
    assert "cannot be compared" in said(achieved)
    assert "comppow apply abc --verify -- COMMAND" in said(achieved)


def test_a_shortfall_keeps_its_figures_where_the_steps_may_be_the_same():
    far, near = (
        against_the_advice(1.34, 1.2, same_command=True),
        against_the_advice(1.04, 0.92, same_command=False),
    )
    assert (far.judgement, far.slowdown_pct) == ("short", pytest.approx(34))
    assert (near.judgement, near.slowdown_pct) == ("short", pytest.approx(4))


def test_a_job_that_failed_is_not_simply_confirmed():
    achieved = against_the_advice(1.017, 0.902, same_command=False)
    assert said(achieved).startswith("The saving is confirmed.")
    assert "confirmed" not in said(achieved, exit_status=1)


def verified(time, power, lasts_s, seed=0, budget=None):
    job = VirtualJob({Setting(): (1, 1), ADVICE.setting: (time, power)}, STEADY, seed)
    verification = Verification(*rigged(job, lasts_s), [Gpu(id="0")], ADVICE, Goal(max_slowdown=budget))
    with suppress(HaltError):
        verification.run()
    return verification, job


@pytest.mark.parametrize("seed", range(5))
def test_a_cap_that_is_plainly_too_slow_is_refuted_from_few_pairs(seed):
    achieved = verified(1.35, 0.7, 3600, seed)[0].achieved()
    assert (achieved.judgement, achieved.pairs <= 4) == ("short", True)
    assert achieved.slowdown_pct == pytest.approx(35, abs=4)


@pytest.mark.parametrize(
    ("time", "power", "harms"),
    [
        (1.35, 0.7, True),
        (1.03, 1.02, True),
        (1.017, 0.96, False),
        (1.035, 0.85, False),
        (1.017, 0.887, False),
    ],
)
def test_a_cap_harms_if_it_is_far_too_slow_or_costs_energy_and_not_if_it_only_falls_short(time, power, harms):
    assert [verified(time, power, 3600, seed)[0].harms() for seed in range(5)] == [harms] * 5


@pytest.mark.parametrize(
    ("time", "budget", "harms"),
    [(1.04, 0.02, True), (1.02, 0.02, False), (1.08, 0.1, False), (1.13, 0.1, True)],
)
def test_where_the_advice_has_a_budget_that_says_what_is_too_slow(time, budget, harms):
    assert [verified(time, 0.8, 3600, seed, budget)[0].harms() for seed in range(3)] == [harms] * 3


def test_no_cap_that_keeps_its_promise_is_refuted_early():
    found = [verified(1.017, 0.902 / 1.017, 3600, seed)[0].achieved() for seed in range(20)]
    assert [each.pairs for each in found] == [each.pairs_planned for each in found]


def test_a_verification_that_is_cut_short_gives_its_pairs_and_the_time_without_the_cap():
    verification, job = verified(1.017, 0.902 / 1.017, 70)
    achieved = verification.achieved()
    assert (achieved.confirmed, 2 <= achieved.pairs < achieved.pairs_planned) == (None, True)
    assert achieved.energy_saving_pct == pytest.approx(9.8, abs=3)
    assert verification.uncapped_s == pytest.approx(job.elapsed_s - job.capped_s)
    words = said(achieved, ran_s=50.0, held_s=11.0)
    assert "Held clock cap 910 MHz on 1 GPU for 11 s of 50 s" in words
    assert f"{achieved.pairs} of {achieved.pairs_planned} planned pairs" in words


def test_a_verification_without_a_pair_asks_for_a_longer_run():
    achieved = verified(1.35, 0.7, 3)[0].achieved()
    assert (achieved.pairs, achieved.energy_saving_pct) == (0, None)
    assert ("longer run" in said(achieved), "plain run" in said(achieved)) == (True, False)
