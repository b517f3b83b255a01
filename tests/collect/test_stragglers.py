"""Synchronous jobs on simulated nodes of 8 chips, in virtual time."""

from dataclasses import replace

import pytest

from comppow.collect.sweep.candidates import candidates
from comppow.collect.sweep.job.experiment import JobExperiment
from comppow.collect.sweep.job.session import FinishedError
from comppow.core.goal import Goal
from tests.rigs.simulated_barrier import GEMMS, MIXED, SynchronousJob
from tests.rigs.simulation import unlike_chips

EQUAL_W = (600,) * 8
# Of `unlike_chips(8, 0)`, this one needs the most watts for a clock.
SLOWEST = 1
HOT = {"ambient_c": 66}


@pytest.mark.parametrize(("seed", "workloads"), [(0, GEMMS), (1, MIXED)])
def test_own_caps_beat_equal_ones_and_no_write_passes_the_ceiling(seed, workloads):
    job = SynchronousJob(unlike_chips(8, seed), workloads, seed=seed, found_w=600)
    (attempt,) = job.balanced(4800).attempts
    time, _ = job.true_cost(attempt.caps_w) / job.true_cost(EQUAL_W)
    assert (attempt.cause, time < 0.98) == ("faster", True)
    assert attempt.ratios[0].mean == pytest.approx(time, abs=0.015)
    assert (max(map(sum, job.written_w)), job.written_w[-1]) == (4800, list(EQUAL_W))


@pytest.mark.parametrize("seed", range(3))
def test_like_chips_give_no_gain(seed):
    (attempt,) = SynchronousJob([{}] * 8, seed=seed).balanced(4800).attempts
    assert (attempt.cause in ("alike", "not-faster"), attempt.caps_w) == (True, EQUAL_W)


def test_work_that_no_cap_holds_back_is_left_alone():
    (attempt,) = SynchronousJob(unlike_chips(8), ["all-gather:26.5GB"]).balanced(4800).attempts
    assert (attempt.cause, attempt.caps_w) == ("unlimited", EQUAL_W)


def test_a_low_clock_that_holds_no_one_up_is_not_paid_for():
    """GPU 0 does more in a cycle, so it runs at the lowest clock and still ends first."""
    job = SynchronousJob([{"matrix_efficiency": 1.2, "matrix_w": 700}, {}, {}, {}], found_w=600)
    (attempt,) = job.balanced(2400).attempts
    assert max(caps_w[0] for caps_w in job.written_w) > 600
    assert (attempt.cause, attempt.caps_w) == ("not-faster", (600,) * 4)


def test_a_hot_straggler_gets_no_more_watts():
    chips = unlike_chips(8)
    chips[SLOWEST] |= HOT | {"thermal_s": 0.1}
    job = SynchronousJob(chips, found_w=600)
    (attempt,) = job.balanced(4800).attempts
    assert (attempt.cause, max(caps_w[SLOWEST] for caps_w in job.written_w)) == ("hot", 600)


def test_a_gpu_that_grows_hot_on_its_extra_watts_loses_them():
    job, held_w = SynchronousJob(unlike_chips(8), found_w=600), []
    engine = job.node.devices[SLOWEST].engine

    def until(balancing):
        if balancing.settled_ns and not held_w:
            held_w.append(job.controls[SLOWEST].get("power_cap_w"))
            engine.chip = replace(engine.chip, **HOT)
        return job.steps > 400 or (balancing.attempts and balancing.attempts[-1].cause == "hot")

    (attempt,) = job.balanced(4800, until=until).attempts
    assert (held_w[0] > 615, attempt.cause, attempt.caps_w) == (True, "hot", EQUAL_W)


def first_cap_mhz(job):
    with job.rigged(0.5) as (nodes, session, bench):
        experiment = JobExperiment(session, bench, nodes.gpus)
        job.ended = lambda: len(experiment.readings) > 1
        with pytest.raises(FinishedError):
            experiment.test(Goal(), candidates(job.node.devices, ["clock_mhz"]))
    return experiment.readings[1][0].setting.clock_mhz


@pytest.mark.parametrize("seed", range(2))
def test_the_first_cap_that_is_tried_holds_the_gpus_that_wait_and_costs_next_to_no_time(seed):
    job = SynchronousJob(unlike_chips(8, seed), seed=seed)
    time, energy = job.true_cost([750] * 8, first_cap_mhz(job)) / job.true_cost([750] * 8)
    assert time < 1.01
    assert energy < 0.98
