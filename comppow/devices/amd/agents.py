"""Which AMD GPUs a job can use, and the numbers that ROCm gives them."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from comppow.core.errors import DeviceError
from comppow.devices import visibility
from comppow.devices.amd import smi, sysfs, topology

VARIABLES = ("ROCR_VISIBLE_DEVICES", "HIP_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")


class Agent(NamedTuple):
    """ROCm's word for one partition. Its card is None if the card is not one of ours."""

    card: sysfs.Card | None
    uuid: str


class Agents:
    """Every partition that this process may open, in ROCm's order, which need not be PCI order."""

    def __init__(self, cards: Sequence[sysfs.Card]) -> None:
        self._cards = cards

    def is_visible(self, card: sysfs.Card) -> bool:
        """Whether a job in this environment may use any partition of the card."""
        if not any(name in os.environ for name in VARIABLES):
            return any(agent.card == card for agent in self._from_driver)
        return any(self._ordered[number].card == card for number in self._visible_numbers())

    def number(self, card: sysfs.Card) -> int | None:
        """The ROCR_VISIBLE_DEVICES entry of a card's first partition, a visible one if it has any."""
        numbers = [*self._visible_numbers(), *range(len(self._ordered))]
        return next((number for number in numbers if self._ordered[number].card == card), None)

    def _visible_numbers(self) -> list[int]:
        """ROCR_ filters first. HIP_, or else CUDA_, then counts within what is left."""
        runtime, hip, cuda = (os.environ.get(name) for name in VARIABLES)
        # Slurm gives these two the same host-wide numbers, and a job must then unset one to see its GPUs.
        cuda = None if cuda == runtime else cuda
        left = visibility.chosen(runtime, [agent.uuid for agent in self._ordered])
        inner = visibility.chosen(cuda if hip is None else hip, [self._ordered[at].uuid for at in left])
        return [left[at] for at in inner]

    @cached_property
    def _from_driver(self) -> list[Agent]:
        nodes = topology.read_nodes()
        agents = [Agent(next(filter(node.is_on, self._cards), None), node.uuid) for node in nodes if node]
        if None in nodes:
            return agents
        listed = {agent.card for agent in agents}
        return agents + [Agent(card, _uuid(card)) for card in self._cards if card not in listed]

    @cached_property
    def _ordered(self) -> list[Agent]:
        """By amdsmi's HIP index, unless partitions or hidden GPUs leave that incomplete."""
        agents = self._from_driver
        numbers = [_hip_index(agent.card) for agent in agents]
        if set(numbers) != set(range(len(agents))):
            return agents
        return [agents[numbers.index(number)] for number in range(len(agents))]


def _uuid(card: sysfs.Card) -> str:
    return f"GPU-{sysfs.read_int(card.path / 'unique_id', 16) or 0:016x}"


def _hip_index(card: sysfs.Card | None) -> int | None:
    if card is None:
        return None
    try:
        library, handle = smi.bind(card)
    except DeviceError:
        return None
    return library.facts("get_gpu_enumeration_info", handle).get("hip_id")
