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


def naming_candidates(table: Table, roles: Roles) -> list[Column]:
    """The columns that may tell GPUs apart, best first. One of models' names does not, nor a bare row index."""
    found = []
    for role in ("gpu", "pci", "uuid", "index"):
        for column in roles.get(role, []):
            cells = [row[column.index] for row in table.sample if row[column.index]]
            counts_rows = role == "index" and len(set(cells)) == len(cells) > 1
            if cells and not counts_rows and " " not in gpu_id(cells[0]):
                found.append(column)
    return found


def naming_column(rows: Rows, candidates: Sequence[Column]) -> Column | None:
    """The first candidate that does not number the rows. Only the whole file tells, in the log of a cluster."""
    for column in candidates:
        cells = rows[column]
        all_differ = len(cells.values) == len(rows) > _MOST_IN_A_NODE and len(
            cells.labels().categories
        ) == len(rows)
        if not (all_differ and cells.matches(r"\d+").all()):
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
