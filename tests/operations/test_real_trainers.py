"""`advise` and `apply` with no flags on the real Hugging Face Trainer and Lightning, over emulated GPUs.

Each spends most of its time waiting, so the two run side by side, on a node and a store of their own.
"""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import numpy as np
import pytest

from comppow.core.setting import Setting
from comppow.devices.simulated.chip import Chip
from tests import needs
from tests.rigs import fake_amdsmi, training_job
from tests.rigs.emulated_node import emulated_node
from tests.rigs.simulation import true_measurement

FRAMEWORKS = {"trainer": "transformers", "lightning": "lightning"}
BATCH = "all-gather:40GB"
"""Two of them and the framework's own work make a step of a quarter of a second."""
BUDGET = 0.02

pytestmark = [pytest.mark.alone, pytest.mark.timeout(600)]


def comppow(folder, *arguments):
    places = {f"COMPPOW_{name}": str(folder / name) for name in ("SYSFS", "STORE", "JOURNAL")}
    command = [sys.executable, "-m", "comppow", *map(str, arguments)]
    done = subprocess.run(
        command,
        env=os.environ | fake_amdsmi.environment() | places,
        cwd=folder,
        capture_output=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr.decode()[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def advise_and_apply(framework, folder):
    def job(name, steps, batch=BATCH):
        return training_job.command(framework, folder=folder / name, steps=steps, step=[batch], eval_every=40)

    advice = comppow(folder, "advise", "--max-time", "4min", "--json", "--", *job("tested", 10**5))
    if not advice["recommendations"] or not advice["recommendations"][0]["change"]:
        return advice, None, None, None
    same = comppow(folder, "apply", advice["id"], "--json", "--", *job("same", 70))
    other = comppow(folder, "apply", advice["id"], "--json", "--", *job("other", 20, "all-gather:16GB"))
    step_s = np.median(np.diff(np.loadtxt(folder / "tested" / "steps"))) / 1e9
    return advice, step_s, same["achieved"], other["achieved"]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    for module in FRAMEWORKS.values():
        needs.module(module)
    folders = [tmp_path_factory.mktemp(each) for each in FRAMEWORKS]
    with ExitStack() as stack, ThreadPoolExecutor() as threads:
        for folder in folders:
            stack.enter_context(emulated_node(folder / "SYSFS", 1))
        return dict(zip(FRAMEWORKS, threads.map(advise_and_apply, FRAMEWORKS, folders), strict=True))


def true_effect(setting, step_s):
    """The share that a setting adds to a step, whose part on the host follows no cap; and the joules that it saves."""
    free, capped = (true_measurement(Chip(), BATCH, each) for each in (Setting(), setting))
    return 2 * (capped.time_s - free.time_s) / step_s, 2 * (free.energy_j - capped.energy_j)


@pytest.mark.parametrize("framework", FRAMEWORKS)
def test_the_pick_is_truly_within_budget_and_apply_confirms_it_for_this_job_alone(runs, framework):
    advice, step_s, same, other = runs[framework]
    (found,) = advice["recommendations"]
    assert (found["outcome"], advice["work"]["counted_from"]) == ("gain", {"steps": "optimizer"}), found[
        "reason"
    ]
    slowdown, saving = true_effect(Setting(**found["setting"]), step_s)
    effects = np.array([true_effect(Setting(clock_mhz=clock), step_s) for clock in range(900, 1500, 25)])
    assert slowdown <= BUDGET
    assert saving >= 0.7 * effects[effects[:, 0] <= BUDGET, 1].max()
    assert same["confirmed"] is True, same
    assert other["confirmed"] is False, other
