"""Recording a job while this process changes its GPUs' clocks."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from comppow.collect.job.launch import check_command, start_job
from comppow.collect.sampler.link import DEFAULT_RATE_HZ
from comppow.control.lease import Lease, hold, obstacles
from comppow.core.errors import ComppowError, ControlError
from comppow.core.setting import Setting
from comppow.devices.factory import Node
from comppow.operations.record.recorder import Run, recording
from comppow.store.item import Meta
from comppow.store.store import Store


@contextmanager
def steered(
    store: Store, node: Node, meta: Meta, rate_hz: float = DEFAULT_RATE_HZ
) -> Iterator[tuple[Run, Lease]]:
    """A recording, and a lease that ends before it is saved. What cannot work is refused first."""
    check_command(meta.command)
    if causes := obstacles(node.devices, "clock_mhz"):
        raise ControlError(f"{' '.join(causes)} `comppow advise -- COMMAND` needs no such privilege.")
    with recording(store, node, meta, rate_hz=rate_hz) as run, hold(node.devices, Setting()) as lease:
        yield run, lease
        run.stop()
        run.warnings += lease.notes


def steer(run: Run, lease: Lease, command: Sequence[str], period_s: float, step: Callable[[], None]) -> int:
    """Run the job to its end, calling `step` meanwhile. If a step fails, the job goes on at its own clock."""
    with start_job(command, env=run.env) as job:
        try:
            while job.wait(period_s) is None:
                step()
        except Exception as error:  # Whatever went wrong, it must not become the job's failure.
            cause = str(error) if isinstance(error, ComppowError) else f"{error!r}."
            run.warnings.append(f"{cause} The job ran on at the default clock.")
            try:
                lease.release()
            except ControlError as failure:
                run.warnings[-1] = f"{cause} {failure}"
        status = run.details["exit_status"] = job.wait() or 0
    return status
