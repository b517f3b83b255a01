"""Which GPU each row of a power log belongs to."""

from collections.abc import Sequence
from dataclasses import replace

from comppow.core.gpu import Gpu
from comppow.formats.gpu_names import gpu_id, pci_address
from comppow.formats.power.roles import Roles
from comppow.formats.tables.columns import Column
from comppow.formats.tables.table import Rows, Table

_MOST_IN_A_NODE = 64
"""Eight MI300X in eight partitions each."""


def naming_column(table: Table, roles: Roles, stamps: Sequence[Column]) -> Column | None:
    """The column that tells GPUs apart. One that counts rows, or holds a model's name, does not."""
    moments = len({row[stamps[-1].index] for row in table.sample}) if stamps else len(table.sample)
    for role in ("gpu", "pci", "uuid", "index"):
        for column in roles.get(role, []):
            cells = [row[column.index] for row in table.sample if row[column.index]]
            if not cells or " " in gpu_id(cells[0]):
                continue
            counts_rows = len(set(cells)) == len(cells) > 1 and all(map(str.isdigit, cells))
            # The first rows of a cluster's log are each of another GPU too, and of one moment.
            if role != "index":
                counts_rows &= moments > _MOST_IN_A_NODE
            if not counts_rows:
                return column
    return None


def describe(name: str, rows: Rows, roles: Roles, row: int, vendor: str | None) -> Gpu:
    """The GPU of one row."""

    def cell(role: str) -> str | None:
        text = rows[roles[role][0]].at(row) if role in roles else ""
        return None if text.upper().strip("[]") in ("", "N/A") else text

    pci = pci_address(name) or pci_address(cell("pci") or "")
    return Gpu(id=name, host=cell("host"), pci=pci, vendor=vendor, model=cell("model") if vendor else None)


def indexed(gpus: Sequence[Gpu]) -> list[Gpu]:
    """Number the GPUs that are known only by PCI address, as the vendors' tools do: in its order."""
    addresses: dict[str | None, list[str]] = {}
    for gpu in gpus:
        if gpu.pci and pci_address(gpu.id):
            addresses.setdefault(gpu.host, []).append(gpu.pci)
    return [
        replace(gpu, id=str(sorted(addresses[gpu.host]).index(gpu.pci)))
        if gpu.pci and pci_address(gpu.id)
        else gpu
        for gpu in gpus
    ]
