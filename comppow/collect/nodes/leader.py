"""Leading a job's nodes: a setting is held on all of them or on none, and a reading is of all or of none."""

import threading
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import islice

import msgspec

from comppow.analysis.pace import Load, Span
from comppow.collect.job.launch import Job, start_job
from comppow.collect.nodes import messages
from comppow.collect.nodes.channel import BEAT_S, POLL_S, SILENCE_S, Channel, Peer, remove
from comppow.collect.nodes.messages import Left, Order, Reply
from comppow.collect.nodes.share import Share
from comppow.core.errors import ComppowError, ControlError, DeviceError
from comppow.core.finding import Finding, of_job
from comppow.core.gpu import Gpu
from comppow.core.host import host_name
from comppow.core.results.changes import Change
from comppow.core.setting import Cap, PowerRange, Setting
from comppow.core.signals import TOTAL
from comppow.core.text import counted
from comppow.core.units import NS_PER_S
from comppow.devices.interfaces import Range

_ANSWER_S = 90.0
"""For a process that still beats. Starting a sampler may take a minute; longer means a hung driver."""
_NAMES_SHOWN = 8
_SKEW_S = 2.0
"""An offset is known to within a beat, since that is how often an idle leader reads."""

Answers = list[tuple[str, Reply]]
"""By node. A node with several ranks may give several."""


@dataclass
class _Follower:
    peer: Peer
    node: str
    gpus: int = 0
    """How many it looks after."""
    owed: int = 0
    """Orders that it has yet to answer."""
    reply: Reply | None = None


class Allocation:
    """The GPUs of all of a job's nodes, behind one `Caps` and one `Meter`. Each node holds its own lease.

    An order is written once and carried out side by side, so its time does not grow with the nodes.
    """

    def __init__(self, share: Share, channel: Channel | None = None) -> None:
        self.share = share
        self.gpus: tuple[Gpu, ...] = share.node.gpus
        """Of all nodes, this one's first."""
        self.setting = Setting()
        self.notes: list[str] = []
        """What a user should know about how the caps are held and undone."""
        self.lost: str | None = None
        """Which nodes were lost, and how. All others are restored by then."""
        self.job_env: Mapping[str, str] = {}
        """What `start_job` adds to the environment on this node alone."""
        self.several = channel is not None
        """Whether the job has other processes than this one."""
        self._channel = channel
        self._name = host_name()
        self._followers: list[_Follower] = []
        self._lock = threading.RLock()

    def lead(self, peers: Sequence[Peer]) -> None:
        """Take on the other processes. A GPU that several ranks of a node can see goes to the first."""
        taken = {(self._name, gpu.pci or gpu.id) for gpu in self.gpus}
        assigned: dict[str, list[int]] = {}
        problems = []
        for peer in peers:
            assert peer.hello
            node, assigned[peer.id] = peer.hello.node, []
            self._followers.append(_Follower(peer, node))
            problems.append((node, peer.hello.problem))
            for place, gpu in enumerate(peer.hello.gpus):
                if (node, gpu.pci or gpu.id) not in taken:
                    taken.add((node, gpu.pci or gpu.id))
                    assigned[peer.id].append(place)
                    self.gpus += (gpu,)
            self._followers[-1].gpus = len(assigned[peer.id])
        self.ask(messages.Assign(assigned))
        if named := self.named(problems):
            raise DeviceError(" ".join(named))

    def obstacles(self, cap: Cap) -> list[str]:
        """Why a cap cannot be set on every node."""
        answers = self._ask_all(messages.Limits(cap), ControlError)
        return self.named((node, cause) for node, reply in answers for cause in reply.notes)

    def allowed_range(self, cap: Cap) -> Range:
        """The values that every GPU of the job can take."""
        answers = self._ask_all(messages.Limits(cap), ControlError)
        if causes := self.named((node, cause) for node, reply in answers for cause in reply.notes):
            raise ControlError(" ".join(causes))
        ranges = [reply.allowed for _, reply in answers if reply.allowed]
        high = min(each.high for each in ranges)
        low = min(high, max(each.low for each in ranges))
        return Range(low, high, tuple(step for step in ranges[0].steps if low <= step <= high))

    def change(self, setting: Setting, *, keep_lower: bool = False) -> list[Change]:
        """Move every GPU to `setting`, or leave them all as they were and raise. Returns what was written."""
        try:
            answers = self._ask_all(messages.Hold(setting, keep_lower), ControlError)
        except ControlError:
            if self.several and not self.lost:
                self.ask(messages.Hold(self.setting))
            raise
        self.setting = setting
        notes = self.named((node, note) for node, reply in answers for note in reply.notes)
        self.notes += [note for note in notes if note not in self.notes]
        return [
            msgspec.structs.replace(change, gpu=f"{node}:{change.gpu}") if self.several else change
            for node, reply in answers
            for change in reply.changes
        ]

    def power_ranges(self) -> dict[str, tuple[PowerRange, ...]]:
        """Each node's, in the order of `gpus`. Only within one lease do caps fall before others rise."""
        answers = self._ask_all(messages.PowerRanges(), ControlError)
        owners = Counter(node for node, reply in answers if reply.power_ranges)
        if shared := [node for node, count in owners.items() if count > 1]:
            raise ControlError(
                f"Several comppow processes share the GPUs of {name_nodes(shared)}, so none can keep their caps "
                "under one ceiling. Start comppow once for each node, or put it before srun."
            )
        return {node: reply.power_ranges for node, reply in answers if reply.power_ranges}

    def hold_power(self, caps_w: Sequence[float]) -> None:
        """Give each of `gpus` its own power cap. If this raises, each node has either its old caps or its new."""
        with self._lock:
            counts = {messages.OWN: len(self.share.node.gpus)}
            counts |= {follower.peer.id: follower.gpus for follower in self._followers}
            left = iter(caps_w)
            order = messages.HoldPower({owner: list(islice(left, count)) for owner, count in counts.items()})
            self._ask_all(order, ControlError)

    def verify(self) -> None:
        """Raise if a node is lost, or a GPU now runs above its clock cap."""
        self._ask_all(messages.Verify(), ControlError)

    def loads(self, spans: Sequence[Span]) -> Sequence[Load]:
        """The means of every GPU, in the order of `gpus`, over spans on this node's clock."""
        answers = self._ask_all(messages.Measure(list(spans)), DeviceError)
        return [load for _, reply in answers for load in reply.loads]

    def findings(self, since_ns: int) -> Sequence[Finding]:
        """The waste that every node shows from then on, as shares of the whole job's energy."""
        now_ns = self.share.node.clock.now_ns()
        answers = self._ask_all(messages.Measure([(since_ns, now_ns)], findings=True), DeviceError)
        found = [(node, finding) for node, reply in answers for finding in reply.findings]
        if not self.several:
            return [finding for _, finding in found]
        powers_w = [load.power_w.get(TOTAL) or 0 for _, reply in answers for load in reply.loads]
        total_j = sum(powers_w) * (now_ns - since_ns) / NS_PER_S if all(powers_w) else None
        return of_job((replace(finding, host=node) for node, finding in found), total_j)

    def release(self) -> None:
        """End the lease of every node that can be reached. One that cannot ends its own."""
        answers = self.ask(messages.Release())
        self.setting = Setting()
        if failures := self.named((node, reply.error) for node, reply in answers):
            raise ControlError(" ".join(failures))

    @contextmanager
    def start_job(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        on_line: Callable[[str], None] | None = None,
    ) -> Iterator[Job]:
        """As `launch.start_job`. Processes that were given a command of their own start and stop it too."""
        try:
            self._ask_all(messages.Start(dict(env or {})), DeviceError)
        except ComppowError:
            self._send(messages.Stop())
            raise
        with start_job(command, env={**self.job_env, **(env or {})}, on_line=on_line) as job:
            try:
                yield job
            finally:
                status = job.wait(0)
                if status is None:
                    self._send(messages.Stop())
            while status == 0 and not job.interrupted and self._others_run():
                self.share.node.clock.sleep(BEAT_S / 4)

    def off_the_clock(self) -> list[str]:
        """The nodes whose clocks are so far from this one's that their recordings do not line up with it."""
        return sorted(each.node for each in self._followers if abs(each.peer.offset_ns) > _SKEW_S * NS_PER_S)

    def watch(self) -> None:
        """Notice a lost node while nothing is being asked. Call it every `BEAT_S`, from any thread."""
        if self._lock.acquire(blocking=False):
            try:
                self._listen()
            finally:
                self._lock.release()

    def end(self, error: str | None = None) -> None:
        """Dismiss the other processes, and clear away their files."""
        if self._channel:
            self.ask(messages.End(error), patience_s=SILENCE_S)
            for follower in self._followers:
                remove(follower.peer.path)
            remove(self._channel.path)
            self._followers = []

    def ask(self, order: Order, patience_s: float = _ANSWER_S) -> Answers:
        """Have every process that can be reached carry out an order. Failures are in the answers."""
        clock = self.share.node.clock
        with self._lock:
            self._send(order)
            own = self.share.answer(order)
            start_ns = clock.now_ns()
            while any(follower.owed for follower in self._followers):
                clock.sleep(POLL_S / 5)
                self._listen(overdue=clock.now_ns() - start_ns > patience_s * NS_PER_S)
            return [(self._name, own), *((each.node, each.reply) for each in self._followers if each.reply)]

    def named(self, texts: Iterable[tuple[str, str | None]]) -> list[str]:
        """Each different text once, after the nodes that it is about if the job has several."""
        nodes_by_text: dict[str, list[str]] = {}
        for node, text in texts:
            if text:
                nodes_by_text.setdefault(text, []).append(node)
        if not self.several:
            return list(nodes_by_text)
        return [f"On {name_nodes(nodes)}: {text}" for text, nodes in nodes_by_text.items()]

    def _ask_all(self, order: Order, failure: type[ComppowError]) -> Answers:
        """As `ask`, but raise unless every node of the job has succeeded."""
        answers = [] if self.lost else self.ask(order)
        if self.lost:
            raise ControlError(self.lost)
        if errors := self.named((node, reply.error) for node, reply in answers):
            raise failure(" ".join(errors))
        return answers

    def _others_run(self) -> bool:
        return any(reply.running for _, reply in self.ask(messages.Running()))

    def _send(self, order: Order) -> None:
        with self._lock:
            if self._channel:
                self._channel.send(order)
            for follower in self._followers:
                follower.owed += 1

    def _listen(self, *, overdue: bool = False) -> None:
        gone: list[tuple[_Follower, str]] = []
        for follower in self._followers:
            why = _hear(follower)
            if why is None and (follower.peer.silent_s > SILENCE_S or (overdue and follower.owed)):
                why = "comppow stopped answering."
            if why:
                gone.append((follower, why))
        if not gone:
            return
        for follower, _ in gone:
            self._followers.remove(follower)
            remove(follower.peer.path)
        causes = self.named((follower.node, why) for follower, why in gone)
        self._send(messages.Release())
        self.share.answer(messages.Release())
        self.setting = Setting()
        self.lost = " ".join(filter(None, [self.lost, *causes]))


def _hear(follower: _Follower) -> str | None:
    """Take in a process's answers. Returns why it left, if it has."""
    follower.peer.read()
    while follower.peer.inbox:
        message = follower.peer.inbox.popleft()
        if isinstance(message, Left):
            return message.why
        if isinstance(message, Reply):
            follower.owed -= 1
            follower.reply = message
    return None


def name_nodes(nodes: Iterable[str]) -> str:
    """`n1, n2`, cut short for a long list."""
    names = list(dict.fromkeys(nodes))
    shown = ", ".join(names[:_NAMES_SHOWN])
    if len(names) > _NAMES_SHOWN:
        return f"{shown} and {counted(len(names) - _NAMES_SHOWN, 'more node')}"
    return shown
