"""Reading a power log into tracks."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from comppow.core import signals
from comppow.core.gpu import SensorInfo
from comppow.core.recording import Recording, Track
from comppow.core.text import counted
from comppow.core.units import NS_PER_S, format_seconds
from comppow.formats.gpu_names import Codes, by_name, place, split_rows
from comppow.formats.guessing import interleaved_gpus
from comppow.formats.hints import MAX_GPUS, Hints
from comppow.formats.power import counters, identity, timeline
from comppow.formats.power.roles import MEASURES, Group, find_groups, time_columns
from comppow.formats.power.samples import make_samples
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
    log = _Log(table, tool, hints)
    notes = table.notes
    tracks = [track for group, naming in log.groups for track in log.tracks(group, naming)]
    if not tracks:
        raise notes.error(
            f"no row has both a time and a power reading.{notes.losses_told} "
            "If other columns hold them, name them with --map time=COLUMN and --map power=COLUMN."
        )
    if len({(track.gpu.host, track.gpu.id) for track in tracks}) < len(tracks):
        raise notes.error(
            "several groups of its columns are of the same GPU. Name one with --map power=COLUMN."
        )
    gpus = identity.indexed([track.gpu for track in tracks])
    tracks = [replace(track, gpu=gpu) for track, gpu in zip(tracks, gpus, strict=True)]
    tracks.sort(key=lambda track: place(track.gpu))
    frames = [track.samples for track in tracks if track.samples is not None]
    if max(map(len, frames)) == 1:
        notes.warn("it has one reading per GPU, so it shows no energy. Log in a loop, or in watch mode.")
    if len(frames) > 1 and (unread := [each.gpu.id for each in tracks if _reads_nothing(each)]):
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
    power = signals.power(signals.TOTAL)
    return track.samples is not None and power in track.samples and not track.samples[power].any()


class _Log:
    def __init__(self, table: Table, tool: Tool, hints: Hints) -> None:
        self._table, self._tool, self._hints, self._notes = table, tool, hints, table.notes
        groups = find_groups(table, tool, hints)
        self.groups = [
            (each, None if each.gpu else identity.naming_column(table, each.roles)) for each in groups
        ]
        self._time_columns = time_columns(table, tool, hints)
        wanted = [naming for _, naming in self.groups if naming]
        for group in groups:
            wanted += [
                each for role, found in group.roles.items() if role not in _UNREAD_ROLES for each in found
            ]
        asides = tool.mark_lines if self._time_columns else timeline.STAMP_LINE
        self.rows = table.read([*self._time_columns, *wanted], asides=asides)
        found = timeline.row_times(self.rows, self._time_columns, hints)
        self._time_ns: Times | None = found[0] if found else None
        self.zoned = found[1] if found else True
        self._timed = np.ones(len(self.rows), bool) if found is None else found[0] != NO_TIME
        self.rows.drop(~self._timed, "with no readable time", next(reversed(self._time_columns), None))
        self.rows.keep_only(wanted)  # The stamps' text is most of a log's memory.
        if found and hints.interval_s:
            self._notes.warn("it has times of its own, so --interval was not used for it.")

    def tracks(self, group: Group, naming: Column | None) -> Iterator[Track]:
        rows, notes = self.rows, self._notes
        values, sources = read_values(rows, group.roles)
        measured = np.zeros(len(rows), bool)
        for role in values.keys() & set(MEASURES):
            measured |= np.isfinite(values[role])
        role = next(role for role in MEASURES if role in (sources if measured.any() else group.roles))
        source = sources.get(role) or group.roles[role][0]
        codes, names = self._gpus(group, naming, values, measured)
        wanted = self._timed
        if "partition" in group.roles:  # A GPU's later partitions repeat its power, or have none.
            wanted = wanted & ~rows[group.roles["partition"][0]].matches(r"[1-9]\d*")
        rows.drop(wanted & ~measured, "with no power reading", source)
        codes[~wanted] = -1
        energy = sources.get("energy") or sources.get("interval_energy")
        for code, own in split_rows(codes).items():
            time_ns = self._times(own, measured, values)[measured[own]]
            own = own[measured[own]]
            if not len(own):
                continue
            time_ns, order = timeline.in_order(time_ns, rows.lines[own], notes, zoned=self.zoned)
            own = own if order is None else own[order]
            timeline.note_spacing(time_ns, notes)
            samples = make_samples(
                time_ns,
                {
                    role: each if order is None and len(own) == len(rows) else each[own]
                    for role, each in values.items()
                },
                notes,
                stamped=self._time_ns is not None,
                energy_has_unit=bool(energy and stated_unit(rows[energy])),
            )
            gpu = identity.describe(names[code % len(names)], rows, group.roles, own[0], self._tool.vendor)
            if signals.POWER_LIMIT in samples:
                gpu = replace(gpu, power_limit_w=float(samples[signals.POWER_LIMIT].median()))
            used = energy if energy and signals.energy(signals.TOTAL) in samples else source
            yield Track(
                gpu=gpu, sensor=SensorInfo(source=f"{self._tool.name}: {used.title}"), samples=samples
            )

    def _gpus(
        self, group: Group, naming: Column | None, values: dict[str, Floats], measured: Mask
    ) -> tuple[Codes, Sequence[str]]:
        """A code per row, or -1. The code's remainder by the number of names picks the GPU's name."""
        rows = self.rows
        hosts = by_name(rows, group.roles["host"][0])[0] + 1 if "host" in group.roles else None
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
            if np.count_nonzero(np.bincount(codes + 1)) > MAX_GPUS + 1:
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
            return self._time_ns[own]
        if self._hints.interval_s is None and measured[own].sum() > 1:
            example = "such as --interval 1s"
            if {"energy", "power"} <= values.keys() and (
                step_s := counters.implied_interval_s(values["energy"][own], values["power"][own])
            ):
                example = f"which its energy and power put near {format_seconds(step_s)}"
            raise self._notes.error(
                f"it has no timestamps. Give the time between readings with --interval, {example}; "
                f"or name the time with --map time=COLUMN. {counters.IF_A_SWEEP} "
                f"Its columns are {listing(self._table.columns)}."
            )
        return np.arange(len(own), dtype=np.int64) * round((self._hints.interval_s or 0) * NS_PER_S)
