"""A job's leader and its followers in one process and in virtual time, talking through real files."""

from dataclasses import replace

from comppow.collect.nodes import messages
from comppow.collect.nodes.channel import BEAT_S, POLL_S, Channel
from comppow.collect.nodes.launchers import Launch
from comppow.collect.nodes.leader import Allocation
from comppow.collect.nodes.member import Member
from comppow.collect.nodes.share import Share
from comppow.devices.factory import open_node


class VirtualNode:
    """One follower, with a simulated GPU and a clock that is `offset_s` off the leader's."""

    def __init__(self, cluster, rank, offset_s):
        self.name, self.frozen, self.member = f"n{rank + 1}", False, None
        self.cluster, self.offset_ns = cluster, round(offset_s * 1e9)
        self.share = Share(open_node("sim"))
        self.share.meter = self
        hello = messages.Hello(self.name, self.share.node.gpus)
        self.channel = Channel(cluster.folder, Launch("job", cluster.count, rank), hello, self)

    def now_ns(self):
        return self.cluster.now_ns() + self.offset_ns

    def loads(self, spans):
        return self.cluster.meter.loads(
            [(start - self.offset_ns, end - self.offset_ns) for start, end in spans]
        )

    def cap_mhz(self):
        return self.share.node.devices[0].open_control().get("clock_mhz")

    def poll(self):
        if self.member is None:
            self.member = Member(self.channel, self.channel.look_around(0)[0], self.share.answer)
        self.member.poll()


class VirtualCluster:
    """The leader's clock. Time is `clock`'s, and every node reads `meter`."""

    def __init__(self, folder, count, clock, meter):
        self.folder, self.count, self.clock, self.meter = folder, count, clock, meter
        self.others = [VirtualNode(self, rank, 3.7 * rank - 100) for rank in range(1, count)]
        share = Share(replace(open_node("sim"), clock=self))
        share.meter = meter
        self.channel = Channel(folder, Launch("job", count, 0), messages.Hello("n1", share.node.gpus), self)
        self.nodes = Allocation(share, self.channel)
        self._beat_ns = self._poll_ns = self._heard = 0
        self.nodes.lead(self.channel.look_around())
        self.sleep(2 * BEAT_S)

    def now_ns(self):
        return self.clock.now_ns()

    def sleep(self, duration_s):
        while duration_s > 1e-9:
            self.clock.sleep(min(duration_s, POLL_S))
            duration_s -= POLL_S
            self._run()

    def _run(self):
        awake = [node for node in self.others if not node.frozen]
        if self.now_ns() >= self._beat_ns:
            self._beat_ns = self.now_ns() + BEAT_S * 1e9
            for channel in (self.channel, *(node.channel for node in awake)):
                channel.beat()
            self.nodes.watch()
        written = self.channel.path.stat().st_size
        if self.now_ns() >= self._poll_ns and written != self._heard:
            self._poll_ns, self._heard = self.now_ns() + POLL_S * 1e9, written
            for node in awake:
                node.poll()
