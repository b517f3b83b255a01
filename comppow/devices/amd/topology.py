"""The compute driver's list of GPU partitions, which is the order that ROCm numbers them in."""

from dataclasses import dataclass
from pathlib import Path

from comppow.devices.amd import sysfs


@dataclass(frozen=True)
class Node:
    """One GPU partition, as the compute driver (KFD) lists it."""

    socket: str
    uuid: str
    compute_units: int

    def is_on(self, card: sysfs.Card) -> bool:
        """Whether it is a partition of this card."""
        return card.pci is not None and sysfs.socket_of(card.pci) == self.socket


def read_nodes() -> list[Node | None]:
    """One per partition. None is a node that a container or a Slurm job's cgroup keeps from this process."""
    listed = map(_properties, sysfs.numbered(sysfs.root() / "class/kfd/kfd/topology/nodes"))
    gpus = [
        facts for facts in listed if facts is None or facts.get("simd_count") or facts.get("drm_render_minor")
    ]
    # Rootless containers have no device cgroup. They leave out render files, and ROCm skips those nodes.
    minors = {facts.get("drm_render_minor") for facts in gpus if facts}
    present = {minor for minor in minors if sysfs.beside_root(f"dev/dri/renderD{minor}").exists()} or minors
    return [_node(facts) if facts and facts.get("drm_render_minor") in present else None for facts in gpus]


def _node(facts: dict[str, int]) -> Node:
    location = facts.get("location_id", 0)
    socket = f"{facts.get('domain', 0):04x}:{location >> 8 & 0xFF:02x}:{location >> 3 & 0x1F:02x}"
    units = facts.get("simd_count", 0) // (facts.get("simd_per_cu") or 4)
    return Node(socket, f"GPU-{facts.get('unique_id', 0):016x}", units)


def _properties(folder: Path) -> dict[str, int] | None:
    text = sysfs.read_text(folder / "properties")
    if text is None:
        return None if sysfs.read_text(folder / "gpu_id") != "0" else {}
    pairs = (line.partition(" ") for line in text.splitlines())
    return {name: int(value) for name, _, value in pairs if value.isdecimal()}
