from msgspec.structs import replace

from comppow.allocate.recommend import recommend
from comppow.cluster.slurm.tasks import Place, Result, Task, Workspace
from comppow.core.goal import Goal
from comppow.core.gpu import Gpu
from comppow.core.measurement import Measurement
from comppow.core.setting import Setting

MILD, DEEP = (Task(workload="gemm:8x8x8", setting=Setting(power_cap_w=watts)) for watts in (600, 500))


def finish(workspace, task, node, energy_j, driver="6.8"):
    gpu = Gpu(id="0", host=node, model="MI300X", driver=driver)
    workspace.finish(
        task, Result(place=Place(node, ("pci",)), gpus=(gpu,), measurement=Measurement(1, energy_j))
    )


def baseline_on(node):
    return replace(MILD, setting=Setting(), place=Place(node, ("pci",)))


def test_a_frugal_gpu_does_not_pass_for_a_better_setting(tmp_path):
    workspace = Workspace(tmp_path)
    finish(workspace, MILD, "hungry", 900)
    finish(workspace, baseline_on("hungry"), "hungry", 1000)
    finish(workspace, DEEP, "frugal", 784)
    finish(workspace, baseline_on("frugal"), "frugal", 800)
    (advice,) = recommend(workspace.sweep([MILD, DEEP]), Goal())
    assert (advice.setting.power_cap_w, round(advice.energy_saving_pct, 6)) == (600, 10)


def test_a_result_is_left_out_without_a_baseline_of_its_gpu_and_driver(tmp_path):
    workspace = Workspace(tmp_path)
    finish(workspace, MILD, "a", 900)
    finish(workspace, DEEP, "b", 800)
    finish(workspace, baseline_on("b"), "b", 1000, driver="7.0")
    workspace.discard_across_drivers([MILD, DEEP])
    assert workspace.sweep([MILD, DEEP]).points == ()
    assert workspace.result(MILD)
    assert "driver changed" in workspace.error(DEEP)
