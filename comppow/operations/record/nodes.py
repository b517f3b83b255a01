"""A job is all of its nodes: finding them, and recording them together."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import msgspec

import comppow
from comppow.collect.nodes import messages
from comppow.collect.nodes.channel import BEAT_S, MEETING_S, Channel, each_beat
from comppow.collect.nodes.launchers import Launch, check_reach, slurm_nodes, started_on_each_node
from comppow.collect.nodes.leader import Allocation, name_nodes
from comppow.collect.nodes.meeting import SHARE_THE_STORE, gather
from comppow.collect.nodes.share import Share
from comppow.collect.nodes.slurm_step import on_nodes, other_nodes
from comppow.collect.sampler.link import DEFAULT_RATE_HZ
from comppow.collect.sampler.ranks import default_group
from comppow.collect.sweep.gpus import LocalMeter
from comppow.core.errors import DeviceError, StoreError
from comppow.core.host import host_name
from comppow.core.progress import Progress, quiet
from comppow.core.text import encodable
from comppow.core.units import NS_PER_S
from comppow.devices.factory import Node
from comppow.operations.record.following import serve
from comppow.operations.record.recorder import Run, recording
from comppow.store.item import Item, Meta
from comppow.store.jobs import whole_job
from comppow.store.location import new_id
from comppow.store.spool.layout import MARKS
from comppow.store.store import Store

_HELPER = (
    "import sys; sys.path.append({!r}); from comppow.operations.record.following import helper; helper()"
)
_SAVING_S = 1800.0
"""How long a node that still answers may take to store its recording, which can be days long."""

_elected: list[Channel] = []
"""The channel on which `follow` found that this process leads, until `allocation` takes it."""


def follow(store: Store, command: Sequence[str], device: str | None = None) -> int | None:
    """Where comppow was started once for each node or rank, serve the leader and return the exit status.

    Returns None in the process that leads, or that is alone. That one goes on to `allocation`.
    """
    launch = started_on_each_node(command)
    if launch is None or launch.rank == 0 or (device or "").lower().startswith("sim"):
        return None
    outcome = serve(store, launch, command, device)
    if isinstance(outcome, int):
        return outcome
    _elected.append(outcome)
    return None


@contextmanager
def allocation(
    store: Store, node: Node, command: Sequence[str], device: str | None = None
) -> Iterator[Allocation]:
    """All nodes of the job that `command` starts. Raises, naming them, if any cannot be reached.

    Every node is restored when the block ends. An error in the block reaches the other processes.
    """
    with ExitStack() as stack:
        nodes = Allocation(Share(node))
        if node.origin != "simulated":
            check_reach(command)
            nodes = _meet(stack, store, node, command, device) or nodes
        stack.callback(nodes.release)
        yield nodes


def _meet(
    stack: ExitStack, store: Store, node: Node, command: Sequence[str], device: str | None
) -> Allocation | None:
    launch, steps, expected = started_on_each_node(command), None, dict[str, int]()
    if launch is None:
        if slurm_nodes() == 1:
            return None
        expected = other_nodes()
        launch = Launch(new_id(), 1 + len(expected), 0)
        program = _HELPER.format(str(Path(comppow.__file__).parents[1]))
        arguments = [str(store.path), launch.key, str(launch.size), device or ""]
        steps = stack.enter_context(on_nodes(expected, [sys.executable, "-P", "-c", program, *arguments]))
    hello = messages.Hello(host_name(), node.gpus)
    channel = _elected.pop() if _elected else Channel(store.path, launch, hello, node.clock)
    nodes = Allocation(Share(node), channel)
    stack.enter_context(each_beat(channel.beat))
    stack.enter_context(_ending(nodes))
    peers = gather(channel, steps.ended if steps else bool)
    nodes.lead(peers)
    came = [hello.node, *(peer.hello.node for peer in peers if peer.hello)]
    if len(came) < launch.size and steps:
        # A node calls itself by its full host name where Slurm's name for it is the first part of that.
        absent = sorted(expected.keys() - {name.partition(".")[0] for name in came} - set(came))
        raise DeviceError(
            f"comppow cannot reach {name_nodes(absent)}. {SHARE_THE_STORE} {steps.last_words()}".strip()
        )
    if len(came) < launch.size:
        raise DeviceError(
            f"Only {len(came)} of the job's {launch.size} nodes or ranks started comppow, on {name_nodes(came)}. "
            f"{SHARE_THE_STORE}"
        )
    stack.enter_context(each_beat(nodes.watch))
    return nodes


@contextmanager
def _ending(nodes: Allocation) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        nodes.end(encodable(str(error) or repr(error)))
        raise
    nodes.end()


@contextmanager
def job_recording(
    store: Store,
    nodes: Allocation,
    meta: Meta,
    *,
    rate_hz: float = DEFAULT_RATE_HZ,
    progress: Progress = quiet,
) -> Iterator[Run]:
    """As `recording`, on every node. Afterwards the run's `item` is the whole job.

    If a node's recording is missing, the item is partial and a warning names the node.
    """
    group = meta.group or default_group() or (new_id() if nodes.several else None)
    meta = msgspec.structs.replace(meta, group=group)
    others: list[Item] = []
    with recording(store, nodes.share.node, meta, rate_hz=rate_hz, progress=progress) as run:
        nodes.share.meter, nodes.job_env = LocalMeter(run), run.env
        # Each node finds the caps in force on its own GPUs.
        shared = msgspec.structs.replace(run.meta, setting=meta.setting)
        answers = nodes.ask(messages.Record(shared, rate_hz))
        failures = [(node, reply.error) for node, reply in answers]
        try:
            yield run
        finally:
            run.stop()
            nodes.share.meter, nodes.job_env = None, {}
            for node, reply in nodes.ask(messages.Save(str(run.path / MARKS)), patience_s=_SAVING_S):
                failures.append((node, reply.error))
                if reply.recording_id:
                    try:
                        others.append(_when_visible(store, reply.recording_id, nodes))
                    except StoreError as error:
                        failures.append((node, str(error)))
            if skewed := nodes.off_the_clock():
                run.warnings.append(
                    f"The clock of {name_nodes(skewed)} is seconds or more from {host_name()}'s. Totals are right, but "
                    "the nodes' timelines do not line up, nor do figures for each step that are drawn from them. "
                    "`comppow apply --verify` allows for that."
                )
            if causes := list(filter(None, [nodes.lost, *nodes.named(failures)])):
                run.warnings.append(f"{' '.join(causes)} This recording is of only a part of the job.")
                run.meta = msgspec.structs.replace(run.meta, partial=True)
    if run.item:
        run.item = whole_job([run.item, *others])


def _when_visible(store: Store, item_id: str, nodes: Allocation) -> Item:
    """An item that another node has just stored."""
    clock = nodes.share.node.clock
    end_ns = clock.now_ns() + MEETING_S * NS_PER_S
    while clock.now_ns() < end_ns:
        with suppress(StoreError):
            return store.get(item_id)
        clock.sleep(BEAT_S)
    return store.get(item_id)
