"""How a job's processes find each other, and which of them leads."""

from collections.abc import Callable, Iterator

from comppow.collect.nodes.channel import MEETING_S, POLL_S, SILENCE_S, Channel, Peer
from comppow.collect.nodes.messages import Assign, End
from comppow.core.errors import DeviceError
from comppow.core.units import NS_PER_S, format_seconds

SHARE_THE_STORE = "Every node must run the same comppow, with a store that they all share."


def gather(channel: Channel, hopeless: Callable[[], bool] = bool) -> list[Peer]:
    """The launch's other processes by rank: all of them, or those that came in time."""
    waiting: list[Peer] = []
    for _ in _looks(channel):
        waiting = _waiting(channel.look_around())
        if len(waiting) >= channel.launch.size - 1 or hopeless():
            break
    return sorted(waiting, key=lambda peer: (peer.rank or 0, peer.id))


def find_leader(channel: Channel) -> Peer | None:
    """The process that leads this one, or None if this one is to lead.

    Rank 0 leads, since it prints the job's steps. Without ranks, the lowest of the random IDs does.
    """
    rank = channel.launch.rank
    for _ in _looks(channel):
        peers = channel.look_around(None if rank is None else 0)
        for peer in peers:
            first = peer.inbox[0] if peer.inbox else None
            if isinstance(first, Assign) and channel.id in first.gpus:
                return peer
            if isinstance(first, End) and peer.alive:
                return peer
        waiting = _waiting(peers)
        all_met = len(waiting) >= channel.launch.size - 1
        if rank is None and all_met and all(channel.id < peer.id for peer in waiting):
            return None
    raise DeviceError(
        f"Not all of the job's {channel.launch.size} nodes or ranks met within {format_seconds(MEETING_S)}. "
        f"{SHARE_THE_STORE}"
    )


def _waiting(peers: list[Peer]) -> list[Peer]:
    """Those that live, and are not at work for an earlier command of the same launch."""
    return [peer for peer in peers if peer.alive and not peer.inbox and peer.silent_s < SILENCE_S]


def _looks(channel: Channel) -> Iterator[None]:
    end_ns = channel.clock.now_ns() + MEETING_S * NS_PER_S
    while channel.clock.now_ns() < end_ns:
        yield
        channel.clock.sleep(4 * POLL_S)
