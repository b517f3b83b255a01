"""`comppow offload`: a clock and a cut for a network, beside the choice that FLOPs would make."""

from collections.abc import Sequence
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

import msgspec
import numpy as np

from comppow.allocate.affinity import operators_of
from comppow.allocate.clock_table import ClockTable, clock_table
from comppow.allocate.offload import Link, by_flops, options, remote_times
from comppow.core.errors import InputError
from comppow.core.origin import modelled, weakest
from comppow.core.results.offload import OffloadChoice, OffloadPlan
from comppow.core.units import format_joules, format_seconds
from comppow.core.workload import Gemm
from comppow.formats.inputs.networks import Block, Uplink, read_network
from comppow.models.job import Floats
from comppow.operations.recommend.from_sweep import sweep_behind
from comppow.operations.sweep.curves import curves_in
from comppow.store.results import put_result
from comppow.store.store import Store

MOST_CLOCKS = 200


def plan_offload(
    store: Store,
    sweeps: Sequence[str],
    network: Path | None = None,
    *,
    deadline_s: float | None = None,
    max_energy_j: float | None = None,
    bytes_per_s: float | None = None,
    name: str | None = None,
) -> OffloadPlan:
    """Choose a clock and a cut within a bound, and store them.

    Without `network`, the blocks are the swept workloads in order, and all run on the device.
    """
    if deadline_s is None and max_energy_j is None:
        raise InputError(
            "Give a bound: --deadline 150ms for the least energy, or --max-energy 2J for the least time."
        )
    sources = [sweep_behind(store, reference) for reference in sweeps]
    curves = curves_in(sources)
    blocks, uplink = read_network(network) if network else ([Block(each) for each in curves], None)
    names = list(dict.fromkeys(block.workload for block in blocks))
    _check_swept(names, list(curves))
    table = clock_table([curves[each] for each in names], MOST_CLOCKS)
    places = {each: row for row, each in enumerate(names)}
    rows = [places[block.workload] for block in blocks]
    link = _link(blocks, uplink, bytes_per_s)
    time_s, energy_j = table.time_s[rows], table.energy_j[rows]
    swept = options(time_s, energy_j, link)
    flops, counted = _flops(blocks, time_s[:, 0])
    by_model = options(
        *by_flops(flops, _relative_clocks(table), time_s[:, 0].sum(), energy_j[:, 0].sum()), link
    )

    def describe(cut: int, column: int) -> OffloadChoice:
        upload_s = server_s = 0.0
        if link:
            upload_s, server_s = (float(each[cut]) for each in remote_times(link))
        return OffloadChoice(
            clock_mhz=table.clocks_mhz[column],
            device_blocks=cut,
            first_server_block=blocks[cut].workload if cut < len(blocks) else None,
            time_s=float(swept.time_s[cut, column]),
            upload_s=upload_s,
            server_s=server_s,
            energy_j=float(swept.energy_j[cut, column]),
            meets_goal=swept.meets(cut, column, deadline_s, max_energy_j),
            basis="tested" if table.tested[rows[:cut], column].all() else "predicted",
        )

    choice = describe(*swept.require(deadline_s, max_energy_j))
    flops_choice = None
    if guess := by_model.best(deadline_s, max_energy_j):
        flops_choice = msgspec.structs.replace(
            describe(*guess), expected_time_s=float(by_model.time_s[guess])
        )
    origins = [source.meta.origin for source in sources]
    all_measured = choice.basis == "tested" and choice.device_blocks == len(blocks)
    plan = OffloadPlan(
        name=name,
        headline=_headline(choice, len(blocks)),
        origin=weakest(origins) if all_measured else modelled(origins),
        sources=(*(source.id for source in sources), *([str(network)] if network else [])),
        deadline_s=deadline_s,
        max_energy_j=max_energy_j,
        blocks=[block.workload for block in blocks],
        link_bytes_per_s=link.bytes_per_s if link else None,
        choice=choice,
        flops_choice=flops_choice,
        flops_counted=counted,
        default=describe(len(blocks), 0),
    )
    devices = dict.fromkeys(gpu for source in sources for gpu in source.meta.devices)
    return put_result(store, plan, devices=list(devices))


def _check_swept(names: Sequence[str], swept: Sequence[str]) -> None:
    known = set(swept)
    if missing := [name for name in names if name not in known]:
        near = get_close_matches(missing[0], swept, n=3) or swept[:3]
        raise InputError(
            f"The block {missing[0]!r} is in none of the sweeps. They have {', '.join(near)}, for example."
        )


def _link(blocks: Sequence[Block], uplink: Uplink | None, bytes_per_s: float | None) -> Link | None:
    if uplink is None:
        if bytes_per_s:
            raise InputError(
                "--link-rate needs a network file with a [link], and each block's input and server time."
            )
        return None
    link = Link(
        input_bytes=np.array([block.input_bytes for block in blocks]),
        server_s=np.array([block.server_s for block in blocks]),
        bytes_per_s=uplink.bytes_per_s,
        latency_s=uplink.latency_s,
        sending_w=uplink.sending_w,
        waiting_w=uplink.waiting_w,
    )
    return replace(link, bytes_per_s=bytes_per_s) if bytes_per_s else link


def _flops(blocks: Sequence[Block], default_s: Floats) -> tuple[Floats, bool]:
    """Each block's FLOPs, and whether they are known. If not, its time at the default clock stands in."""
    flops = [
        block.flops or sum(each.flops for each in operators_of(block.workload) if isinstance(each, Gemm))
        for block in blocks
    ]
    known = all(count or block.flops == 0 for count, block in zip(flops, blocks, strict=True)) and any(flops)
    return (np.array(flops, float), True) if known else (default_s, False)


def _relative_clocks(table: ClockTable) -> Floats:
    clocks_mhz = table.running_mhz.max(axis=0)
    return np.asarray(clocks_mhz / clocks_mhz[0])


def _headline(choice: OffloadChoice, blocks: int) -> str:
    clock = f"{choice.clock_mhz:g} MHz" if choice.clock_mhz else "the default clock"
    where = f"{choice.device_blocks} of {blocks} blocks on the device at {clock}"
    cost = f"{format_seconds(choice.time_s)}, {format_joules(choice.energy_j)}"
    return f"{where if choice.device_blocks else 'every block on the server'}: {cost}"
