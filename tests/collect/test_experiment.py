"""The experiment loop on jobs in virtual time, whose true costs are known."""

from dataclasses import replace

import pytest

from comppow.collect.sweep.job.session import DEFAULT
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.setting import Setting
from tests.rigs.virtual_job import CALM, KNEE, Habits, VirtualJob, best_saving, curve, effect, experiment_on

COMPUTE_BOUND = curve(lambda share: 1 / share - 1, lambda share: share**0.8)
NO_EFFECT = curve(lambda share: 0, lambda share: 1)


def test_noisy_jobs_with_pauses_get_caps_that_are_truly_within_budget():
    jobs = [VirtualJob(KNEE, seed=seed) for seed in range(6)]
    gains = [each for job in jobs if (each := experiment_on(job).verdict()).outcome == "gain"]
    assert max(job.elapsed_s for job in jobs) <= 602
    for verdict in gains:
        slowdown, saving = effect(KNEE, verdict.setting)
        assert max(slowdown, verdict.time.high - 1) <= 0.02
        assert 1 - verdict.energy.mean == pytest.approx(saving, abs=0.015)
    assert sum(effect(KNEE, each.setting)[1] for each in gains) >= 0.5 * len(jobs) * best_saving(KNEE, 0.02)


def test_a_calm_job_is_settled_early_by_fresh_pairs_in_both_orders_as_forecast():
    job, statuses = VirtualJob(KNEE, CALM), []
    verdict = experiment_on(job, max_time_s=1800, on_status=statuses.append).verdict()
    assert effect(KNEE, verdict.setting)[1] >= 0.85 * best_saving(KNEE, 0.02)
    assert job.elapsed_s < 300
    trials = [each for each in statuses if each.stage == "confirming"]
    assert sum(each.choice.setting == verdict.setting for each in trials) >= verdict.pairs >= 3
    assert all(first.choice != second.choice for first, second in zip(trials[::2], trials[1::2], strict=True))
    assert {each.choice == DEFAULT for each in trials[::2]} == {True, False}
    assert job.elapsed_s / 3 < statuses[2].spent_s + statuses[2].left_s < 3 * job.elapsed_s


@pytest.mark.parametrize("truth", [COMPUTE_BOUND, NO_EFFECT], ids=["compute-bound", "no effect"])
def test_no_gain_is_said_where_none_can_be_had(truth):
    assert experiment_on(VirtualJob(truth, CALM)).verdict().outcome == "no-gain"


@pytest.mark.parametrize("seed", [222, 255])
def test_a_cap_that_does_nothing_does_not_pass_by_being_tried_often(seed):
    """With these seeds, the fifth trial is lucky."""
    assert experiment_on(VirtualJob(NO_EFFECT, seed=seed)).verdict().outcome != "gain"


def test_too_little_time_is_inconclusive_and_the_time_that_it_asks_for_settles_it():
    habits = Habits(noise=0.04)
    verdict = experiment_on(VirtualJob(KNEE, habits), max_time_s=90).verdict()
    assert (verdict.outcome, verdict.time, verdict.needed_s > 90) == ("inconclusive", None, True)
    assert experiment_on(VirtualJob(KNEE, habits), max_time_s=verdict.needed_s).verdict().outcome == "gain"


def test_a_pick_that_was_lucky_in_the_search_fails_its_trial_and_a_milder_one_is_confirmed():
    job, tried = VirtualJob(dict(KNEE), CALM), []

    def turn(status):
        if status.stage == "confirming":
            if not tried:
                edge_mhz = status.subject.setting.clock_mhz + 20
                job.truth |= {
                    each: (time + 0.03, power)
                    for each, (time, power) in KNEE.items()
                    if each.clock_mhz and each.clock_mhz < edge_mhz
                }
            tried.append(status.subject.setting.clock_mhz)

    verdict = experiment_on(job, on_status=turn).verdict()
    assert (verdict.outcome, verdict.setting.clock_mhz > tried[0]) == ("gain", True)
    assert effect(job.truth, verdict.setting)[0] <= 0.02


def test_a_cap_that_speeds_up_a_gpu_at_no_limit_is_never_advised():
    faster = curve(lambda share: -0.07 * (share < 1), lambda share: share)
    gpu = Gpu(id="0", max_clock_mhz=1410, power_limit_w=700)
    job = VirtualJob(faster, CALM, reports_clock=True)
    experiment = experiment_on(job, gpu=gpu)
    assert (experiment.verdict().outcome, len(experiment.impossible)) == ("inconclusive", 2)
    throttling = experiment_on(
        VirtualJob(faster, CALM, reports_clock=True), gpu=replace(gpu, power_limit_w=350)
    )
    assert throttling.verdict().outcome == "gain"


def test_readings_from_before_the_job_changed_are_dropped():
    job = VirtualJob(KNEE, CALM)

    def turn(status):
        if status.stage == "confirming":
            job.truth = {each: (1.5 * time, power) for each, (time, power) in COMPUTE_BOUND.items()}

    experiment = experiment_on(job, on_status=turn)
    assert (experiment.restarts, experiment.verdict().outcome) == (1, "no-gain")


def test_earlier_readings_spare_the_search_and_confirm_nothing():
    known, statuses = experiment_on(VirtualJob(KNEE, CALM)).readings, []
    resumed = experiment_on(VirtualJob(KNEE, CALM, seed=1), known=known, on_status=statuses.append)
    searched = {each.subject for each in statuses if each.stage == "searching"}
    assert len(searched) <= 2 < len(dict(known))
    assert resumed.verdict().outcome == "gain"
    assert (
        experiment_on(VirtualJob(KNEE, CALM), max_time_s=25, known=known).verdict().outcome == "inconclusive"
    )


def test_a_long_evaluation_runs_at_the_default_and_is_waited_out():
    job = VirtualJob(KNEE, replace(CALM, pause_every=50, pause_s=200))
    verdict = experiment_on(job, max_time_s=1800).verdict()
    assert verdict.outcome == "gain"
    assert job.capped_s < 0.15 * job.elapsed_s


def test_a_deadline_that_the_default_misses_by_far_is_not_met_by_a_cap():
    verdict = experiment_on(VirtualJob(KNEE, CALM), Goal(max_slowdown=None, deadline_s=0.3)).verdict()
    assert (verdict.outcome, verdict.setting) == ("no-gain", Setting())


def test_a_short_test_is_spent_on_clock_caps_before_power_caps():
    powers = {
        Setting(power_cap_w=watts): ((350 / watts) ** 0.5, watts / 350) for watts in range(200, 350, 10)
    }
    tried = [choice.setting for choice, _ in experiment_on(VirtualJob(KNEE | powers), max_time_s=90).readings]
    caps = [each for each in dict.fromkeys(tried) if each != Setting()]
    assert [bool(each.clock_mhz) for each in caps[:2]] == [True, True]
