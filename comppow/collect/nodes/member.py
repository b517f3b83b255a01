"""Following a job's leader."""

from collections.abc import Callable
from typing import cast

from comppow.collect.nodes.channel import SILENCE_S, Channel, Peer, remove
from comppow.collect.nodes.messages import OWN, End, HoldPower, Left, Measure, Order, Reply


class Member:
    """Has `answer` carry out the leader's orders. Once it is `over`, its owner must restore the GPUs."""

    def __init__(self, channel: Channel, leader: Peer, answer: Callable[[Order], Reply]) -> None:
        self.end: End | None = None
        """The leader's last order, once it has come."""
        self._channel, self._leader, self._answer = channel, leader, answer

    @property
    def over(self) -> bool:
        """Whether the leader has finished or gone silent."""
        return self.end is not None or self._leader.silent_s > SILENCE_S

    @property
    def offset_ns(self) -> int:
        """What to add to the leader's times to get this node's."""
        return self._leader.offset_ns

    def poll(self) -> None:
        """Carry out the new orders."""
        self._leader.read()
        while self._leader.inbox and not self.end:
            order = cast(Order, self._leader.inbox.popleft())
            if isinstance(order, End):
                self.end = order
            elif isinstance(order, Measure):
                order = Measure(
                    [(start + self.offset_ns, end + self.offset_ns) for start, end in order.spans],
                    order.findings,
                )
            elif isinstance(order, HoldPower):
                order = HoldPower({OWN: order.caps_w[self._channel.id]})
            self._channel.send(self._answer(order))

    def leave(self, why: str) -> None:
        """Go. A leader that still listens is told why, and clears up."""
        if self.end:
            return
        if self.over:
            remove(self._channel.path)
            remove(self._leader.path)
        else:
            self._channel.send(Left(why))
