"""Starting the job that `tune` steers."""

from collections.abc import Iterator
from contextlib import contextmanager

from comppow.collect.nodes.leader import Allocation
from comppow.collect.sampler.capture import useful_rate_hz
from comppow.collect.sweep.job.session import DEFAULT
from comppow.collect.sweep.job.step_bench import Pacing, StepBench
from comppow.collect.tuning import BLOCK_S, RATE_HZ, USUAL_BLOCK_S
from comppow.core.errors import ComppowError
from comppow.operations.advise.rigging import Rig, rigged
from comppow.store.item import Meta
from comppow.store.store import Store


@contextmanager
def launched(store: Store, nodes: Allocation, meta: Meta) -> Iterator[tuple[Rig, StepBench]]:
    """As `rigged`, with the job running, and a bench that never launches it again."""
    with rigged(store, nodes, meta, rate_hz=useful_rate_hz(nodes.share.node, RATE_HZ)) as rig:
        counter, vendor = rig.counter(), rig.gpus[0].vendor
        pacing = Pacing(BLOCK_S.get(vendor or "", USUAL_BLOCK_S), vendor)
        rig.session.launch(meta.command, DEFAULT, "job", counter.on_line)
        yield rig, StepBench(rig.session, rig.meter, lambda choice, like: counter, pacing)


def cause_of(error: Exception) -> str:
    """Why steering stopped, for a warning."""
    return str(error) if isinstance(error, ComppowError) else f"{error!r}."
