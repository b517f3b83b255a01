"""What the user is told of a job's experiment, before it and while it runs."""

from collections.abc import Callable, Sequence

from comppow.collect.nodes.leader import name_nodes
from comppow.collect.sweep.job.plan import Plan
from comppow.collect.sweep.loop import Status
from comppow.core.gpu import Gpu
from comppow.core.text import counted
from comppow.core.units import format_seconds
from comppow.operations.advise.request import JobRequest

_CAP_NAMES = {"clock_mhz": "clock", "power_cap_w": "power"}


def forewarning(request: JobRequest, plan: Plan, job_gpus: Sequence[Gpu]) -> list[str]:
    """What will happen to the job and its GPUs."""
    noun = "server" if request.server else "job"
    lines = list(plan.blocked)
    hosts = [gpu.host or "" for gpu in job_gpus]
    if len(set(hosts)) > 1:
        gpus = f"{counted(len(job_gpus), 'GPU')} of {name_nodes(hosts)}"
    else:
        gpus = f"GPU{'s' * (len(job_gpus) > 1)} {', '.join(gpu.id for gpu in job_gpus)}"
    start = "The running job is tested" if request.attach else f"The {noun} is launched once"
    if plan.caps:
        caps = " and ".join(_CAP_NAMES[cap] for cap in plan.caps)
        lines.append(f"{start} for {caps} caps, which change on {gpus} as it runs, and are restored.")
    else:
        lines.append(f"The {noun} is measured on {gpus}. No cap changes.")
    if plan.variants:
        condition = "If several GPUs work, it" if plan.partitions_offered else "It"
        lines.append(
            f"{condition} is then STOPPED AND RELAUNCHED up to {counted(plan.most_relaunches, 'time')}, for what "
            f"lives in its environment: {'; '.join(map(str, plan.variants))}."
        )
    lines.append(
        f"This takes at most {format_seconds(request.max_time_s)} (--max-time). "
        f"A forecast follows once the {noun} is steady."
    )
    if request.keep_running or request.attach:
        return [*lines, "Afterwards the job runs on to its end, at the default setting."]
    otherwise = "" if request.server or plan.variants else " With --keep-running it runs on instead."
    return [*lines, f"Afterwards the {noun} is STOPPED, with SIGTERM.{otherwise}"]


class Narrator:
    """Tells of each setting that comes under test, with the latest forecast."""

    def __init__(self, tell: Callable[[str], None]) -> None:
        self._tell = tell
        self._last: Status | None = None

    def __call__(self, status: Status) -> None:
        last, self._last = self._last, status
        if status.stage == "baseline" or (
            last and (last.stage, last.subject) == (status.stage, status.subject)
        ):
            return
        steady = "It is steady. " if last and last.stage == "baseline" else ""
        doing = "Trying" if status.stage == "searching" else "Confirming, in fresh pairs against the default,"
        forecast = f" About {format_seconds(round(status.left_s))} to go." if status.left_s else ""
        self._tell(f"{steady}{doing} {status.subject}.{forecast}")
