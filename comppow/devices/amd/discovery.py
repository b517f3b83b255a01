"""The AMD GPUs of this host. Finding and reading them needs only the driver's files."""

from collections.abc import Mapping
from functools import cached_property

from comppow.core.errors import DeviceError
from comppow.core.gpu import Gpu
from comppow.devices.amd import sysfs
from comppow.devices.amd.agents import Agents
from comppow.devices.interfaces import Control, Sensor

_LARGEST_CARVE_OUT_BYTES = 2 * 2**30


class AmdDevice:
    """The `Device` of one card."""

    def __init__(self, index: int, card: sysfs.Card, agents: Agents) -> None:
        self.card = card
        self.spec = f"amd:{index}"
        self._index = index
        self._agents = agents

    @cached_property
    def gpu(self) -> Gpu:
        from comppow.devices.amd.identity import describe

        return describe(self.card, self._index)

    @property
    def visible(self) -> bool:
        return self._agents.is_visible(self.card) and not self._only_drives_the_display()

    def select(self) -> Mapping[str, str]:
        number = self._agents.number(self.card)
        if number is None:
            raise DeviceError(
                f"GPU {self._index} is outside this container or Slurm job, so no workload can run on it. "
                "`comppow doctor` lists the visible GPUs."
            )
        return {"ROCR_VISIBLE_DEVICES": str(number)}

    def open_sensor(self) -> Sensor:
        from comppow.devices.amd.sensor import AmdSensor

        return AmdSensor(self.card, self._index)

    def open_control(self) -> Control:
        from comppow.devices.amd.control import AmdControl

        return AmdControl(self.card, self._index)

    def _only_drives_the_display(self) -> bool:
        """A processor's built-in graphics must not be chosen ahead of the NVIDIA cards beside it."""
        memory = sysfs.read_int(self.card.path / "mem_info_vram_total")
        small = memory is not None and memory <= _LARGEST_CARVE_OUT_BYTES
        return small and (sysfs.root() / "module/nvidia").is_dir()


def find_devices() -> list[AmdDevice]:
    """Every physical GPU, in PCI order."""
    cards = sysfs.find_cards()
    agents = Agents(cards)
    return [AmdDevice(index, card, agents) for index, card in enumerate(cards)]
