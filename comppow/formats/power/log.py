"""Reading a power log into tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from comppow.core import signals
from comppow.core.gpu import SensorInfo, gpu_order
from comppow.core.recording import Recording, Track
from comppow.core.text import counted
from comppow.formats.gpu_names import Codes, by_host, by_name, split_rows
from comppow.formats.guessing import interleaved_gpus
from comppow.formats.hints import MAX_GPUS, Hints, unit_option
from comppow.formats.power import counters, identity, timeline
from comppow.formats.power.roles import MEASURES, Group, find_groups, is_measure, time_columns
from comppow.formats.power.samples import Readings, make_samples, measured_rows
from comppow.formats.power.tool import Tool
from comppow.formats.power.values import read_values
from comppow.formats.reading import Reading
from comppow.formats.tables.columns import Column, listing
from comppow.formats.tables.dates import NO_TIME, Times
from comppow.formats.tables.numbers import Floats, stated_unit
from comppow.formats.tables.table import Mask, Table

_UNREAD_ROLES = ("time", "date", "uuid", "index", "gpu")
_STEADY_ROLES = ("temperature", "power_cap", "memory_temperature")


def read_log(table: Table, tool: Tool, hints: Hints) -> Reading[Recording]:
    """One track for each GPU in a table of readings over time."""
    log = _Log(table, tool, hints)
    notes = table.notes
    tracks = [track for group, naming in log.groups for track in log.tracks(group, naming)]
    if not tracks:
        raise notes.error(
            f"no row has both a time and a power reading.{notes.losses_told} "
            "If other columns hold them, name them with --map time=COLUMN and --map power=COLUMN. "
            f"Its columns are {listing(table.columns)}."
        )
    if len({(track.gpu.host, track.gpu.id) for track in tracks}) < len(tracks):
        raise notes.error(
            "several groups of its columns are of the same GPU. Name one with --map power=COLUMN."
        )
    gpus = identity.indexed([track.gpu for track in tracks])
    tracks = [replace(track, gpu=gpu) for track, gpu in zip(tracks, gpus, strict=True)]
    tracks.sort(key=lambda track: gpu_order(track.gpu))
    frames = [track.samples for track in tracks if track.samples is not None]
    if max(map(len, frames)) == 1:
        if not any(
            signals.power(part) in each for each in frames for part in signals.components_in(each.columns)
        ):
            raise notes.error(
                "it has one energy for each GPU and no power, so it is no log. If it is one run of a sweep, "
                "put all runs in one table, with a column for the setting such as clock_mhz or power_cap_w."
            )
        notes.warn("it has one reading per GPU, so it shows no energy. Log in a loop, or in watch mode.")
    unread = [each.gpu.id for each in tracks if _reads_nothing(each)]
    if len(unread) == len(tracks):
        raise notes.error(
            "its power is 0 W throughout, which is how some tools say that a GPU gives none. "
            f"If another column has the power, name it with --map power=COLUMN: {listing(table.columns)}."
        )
    if unread:
        notes.warn(
            f"GPU {', '.join(unread[:8])} read 0 W throughout. On an MI250, the first die's power covers both."
        )
    marks = None
    if tool.read_marks and log.rows.asides:
        first_ns = min(int(frame[signals.TIME].iloc[0]) for frame in frames)
        marks = tool.read_marks([text for _, text in log.rows.asides], first_ns)
    recording = Recording(tracks=tracks, marks=marks, warnings=notes.warnings)
    named = len(tracks) > 1 or any(naming or group.gpu for group, naming in log.groups)
    return Reading(notes.path, tool.name, recording, notes.dropped, zoned=log.zoned, names_gpus=named)


def _reads_nothing(track: Track) -> bool:
    """Whether it has a power of 0 W, and no other reading of power or energy."""
    samples = track.samples
    if samples is None or signals.power(signals.TOTAL) not in samples:
        return False
    return not any(samples[name].any() for name in map(str, samples) if signals.component_of(name))


class _Log:
    def __init__(self, table: Table, tool: Tool, hints: Hints) -> None:
        self._table, self._tool, self._hints, self._notes = table, tool, hints, table.notes
        groups = find_groups(table, tool, hints)
        self._time_columns = time_columns(table, tool.columns.get("time", ()), hints)
        named = hints.columns(table, "gpu")
        candidates = [
            [] if each.gpu else named or identity.naming_candidates(table, each.roles) for each in groups
        ]
        wanted = [column for own in candidates for column in own]
        for group in groups:
            wanted += [
                each for role, found in group.roles.items() if role not in _UNREAD_ROLES for each in found
            ]
        asides = tool.mark_lines if self._time_columns else timeline.STAMP_LINE
        self.rows = table.read([*self._time_columns, *wanted], asides=asides)
        self.groups = [
            (group, own[0] if named and own else identity.naming_column(self.rows, own))
            for group, own in zip(groups, candidates, strict=True)
        ]
        found = timeline.row_times(self.rows, self._time_columns, hints)
        self._time_ns: Times | None = found[0] if found else None
        self.zoned = found[1] if found else True
        self._timed = np.ones(len(self.rows), bool) if found is None else found[0] != NO_TIME
        self.rows.drop(~self._timed, "with no readable time", next(reversed(self._time_columns), None))
        self.rows.keep_only(wanted)  # The stamps' text is most of a log's memory.
        if found and hints.interval_s:
            self._notes.warn("it has times of its own, so --interval was not used for it.")

    def tracks(self, group: Group, naming: Column | None) -> Iterator[Track]:
        """A track for each GPU that has readings in these columns."""
        rows = self.rows
        values, sources = read_values(self._table, rows, group.roles)
        measured = np.broadcast_to(measured_rows(values), len(rows))
        role = next(
            filter(is_measure, [*(each for each in MEASURES if each in sources), *sources, *group.roles])
        )
        source = sources.get(role) or group.roles[role][0]
        codes, names = self._gpus(group, naming, values, measured)
        wanted = self._timed
        if "partition" in group.roles:  # A GPU's later partitions repeat its power, or have none.
            wanted = wanted & ~rows[group.roles["partition"][0]].matches(r"[1-9]\d*")
        rows.drop(wanted & ~measured, "with no power reading", source)
        codes[~wanted] = -1
        energy = sources.get("energy") or sources.get("interval_energy")
        bare_energy = energy and not stated_unit(rows[energy])
        chosen = any(self._hints.columns(self._table, role) for role in ("energy", "interval_energy"))
        for code, own in split_rows(codes).items():
            if not measured[own].any():
                continue
            time_ns = self._times(own, measured, values)[measured[own]]
            own = own[measured[own]]
            readings = Readings(
                time_ns=time_ns,
                values=values
                if len(own) == len(rows)
                else {role: each[own] for role, each in values.items()},
                lines=rows.lines[own],
                zoned=self.zoned,
                stamped=self._time_ns is not None,
                energy_chosen=chosen,
                energy_unit_option=partial(self._unit_option, sources) if bare_energy else None,
            )
            samples = make_samples(readings, self._notes)
            if not signals.components_in(map(str, samples)):
                continue
            gpu = identity.describe(names[code % len(names)], rows, group.roles, own[0], self._tool.vendor)
            if signals.POWER_LIMIT in samples:
                gpu = replace(gpu, power_limit_w=float(samples[signals.POWER_LIMIT].median()))
            used = energy if energy and signals.energy(signals.TOTAL) in samples else source
            sensor = SensorInfo(source=f"{self._tool.name}: {used.title}")
            yield Track(gpu=gpu, sensor=sensor, samples=samples)

    def _unit_option(self, sources: dict[str, Column], unit: str) -> str:
        role = "energy" if "energy" in sources else "interval_energy"
        return unit_option(self._table, f"{role}_{unit}", sources[role])

    def _gpus(
        self, group: Group, naming: Column | None, values: dict[str, Floats], measured: Mask
    ) -> tuple[Codes, Sequence[str]]:
        """A code per row, or -1. The code's remainder by the number of names picks the GPU's name."""
        rows = self.rows
        hosts = by_host(rows, group.roles["host"][0]) if "host" in group.roles else None
        if naming:
            codes, names = by_name(rows, naming)
            rows.drop(self._timed & measured & (codes < 0), "that name no GPU")
        elif group.gpu or (hosts is not None and len(hosts) and np.ptp(hosts) > 0):
            codes, names = np.zeros(len(rows), np.intp), [group.gpu or "0"]
        else:
            codes = self._turns(values)
            names = [str(index) for index in range(codes.max(initial=0) + 1)]
            rows.drop(self._timed & measured & (codes < 0), "from rounds in which some GPU's row is missing")
        if hosts is not None:
            codes = np.where(codes < 0, -1, hosts * len(names) + codes)
            if np.count_nonzero(np.bincount(codes + 1)[1:]) > MAX_GPUS:
                raise self._notes.error(f"it holds more than {MAX_GPUS:,} GPUs, the limit. Split it by host.")
        return codes, names

    def _turns(self, values: dict[str, Floats]) -> Codes:
        timed = slice(None) if self._timed.all() else self._timed
        codes = np.zeros(len(self.rows), np.intp)
        time_ns = None if self._time_ns is None else self._time_ns[timed]
        steady = [values[role][timed] for role in _STEADY_ROLES if role in values]
        found: interleaved_gpus.Turns | None
        if self._hints.gpus:
            codes[timed] = interleaved_gpus.given_turns(time_ns, int(self._timed.sum()), self._hints.gpus)
            return codes
        if time_ns is None:
            count = interleaved_gpus.turns_by_value(steady)
            if count == 1 and self._tool.vendor == "nvidia":
                count = interleaved_gpus.turns_by_line(self.rows.lines)
            found = np.arange(len(codes)) % count
        else:
            power_w = values["power"][timed] if "power" in values else None
            found = interleaved_gpus.find_turns(
                time_ns, power_w, steady, self._notes, nvidia=self._tool.vendor == "nvidia"
            )
        if found is not None and found.max(initial=0) > 0:
            codes[timed] = found
            self._notes.warn(
                f"no column names the GPU, and the rows take turns as {counted(int(found.max()) + 1, 'GPU')} would. "
                "They are numbered in that order; --gpus gives another count."
            )
        return codes

    def _times(self, own: Codes, measured: Mask, values: dict[str, Floats]) -> Times:
        if self._time_ns is not None:
            return timeline.spread(self._time_ns[own]) if self._tool.fixed_rate else self._time_ns[own]
        if measured[own].sum() == 1:
            return np.zeros(len(own), np.int64)
        implied_s = None
        if {"energy", "power"} <= values.keys():
            implied_s = counters.implied_interval_s(values["energy"][own], values["power"][own])
        return timeline.at_interval(self._table, len(own), self._hints, implied_s)
