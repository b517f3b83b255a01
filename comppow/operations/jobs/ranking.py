"""Ranking the jobs of a period, from the hooks' accounts or from sacct and a history."""

from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd

from comppow.analysis.jobs import totals
from comppow.analysis.jobs.combining import ORIGINS, jobs_of
from comppow.core.errors import InputError
from comppow.core.results.jobs import Grouping, JobAccounts, JobEntry, JobGroup, Ranking, WorthTesting
from comppow.core.signals import DIES, TOTAL
from comppow.core.text import counted
from comppow.core.units import JOULES
from comppow.operations.jobs.savings import add_savings, tested_advice
from comppow.store import accounts
from comppow.store.store import Store

_WORTH_TESTING = 5
_COMMONEST_NOTES = 6
_ROWS_AT_ONCE = 50_000


@dataclass(frozen=True, kw_only=True)
class Query:
    """Which jobs to rank, and how."""

    since_s: float | None = None
    until_s: float | None = None
    user: str | None = None
    account: str | None = None
    job: str | None = None
    """One job, or all tasks of an array."""
    by: Grouping = "job"
    rank: Ranking = "waste"
    top: int | None = None
    price_per_kwh: float | None = None
    co2_g_per_kwh: float | None = None


def rank_jobs(
    store: Store, query: Query, *, sacct: Path | None = None, history: str | None = None
) -> JobAccounts:
    """Rank the store's accounts; or with `sacct`, that file's jobs by their share of the recording `history`."""
    tests = tested_advice(store)
    if sacct:
        table, warnings = _joined(store, sacct, history or "latest")
    elif history:
        raise InputError("--from needs --sacct FILE, which says when each job ran and where.")
    else:
        # The jobs in which advice was tested may be from before the period.
        oldest_s = query.since_s and min([query.since_s, *(test.time_s for test in tests if test.job)])
        table, warnings = accounts.read(store.path, oldest_s)
    rows = accounts.to_frame(table)
    del table
    jobs = _selected(jobs_of(rows, query.since_s, query.until_s), query)
    add_savings(jobs, rows, tests)
    unmatched = None
    if jobs.empty:
        if query.since_s and not sacct:  # The files from before the period were not read.
            rows = accounts.to_frame(accounts.read(store.path, None)[0])
        unmatched = len(jobs_of(rows))
    del rows
    groups = [] if query.by == "job" else _groups(_ranked(totals.summed(jobs, query.by), query), query)
    return JobAccounts(
        since=_iso(query.since_s),
        until=_iso(query.until_s),
        by=query.by,
        rank=query.rank,
        total=_groups(totals.summed(jobs), query)[0],
        jobs=_entries(_ranked(jobs, query), query),
        groups=groups,
        worth_testing=_worth_testing(jobs),
        over_time=totals.over_time(jobs),
        unmatched=unmatched,
        warnings=(*warnings, *_notes(jobs)),
    )


def as_frame(result: JobAccounts) -> pd.DataFrame:
    """The ranked jobs, users or accounts as a flat table, with a column such as `xcd_j` for each component."""
    shape, entries = (JobEntry, result.jobs) if result.by == "job" else (JobGroup, result.groups)
    # A Struct's own fields come after those that it inherits, and a table starts with whose row it is.
    fields = shape.__struct_fields__
    own = fields.index("origin") + 1
    frame = pd.DataFrame(map(msgspec.structs.astuple, entries), columns=fields)
    energies = {
        f"{part}_j": np.array([each.energy_j[part] for each in entries], float) for part in (TOTAL, *DIES)
    }
    frame = frame.assign(**energies)[[*fields[own:], *energies, *fields[1:own]]]
    return frame if result.by == "job" else frame.rename(columns={"name": result.by})


def _joined(store: Store, sacct: Path, history: str) -> tuple[Any, list[str]]:
    from comppow.analysis.jobs.history import usages_in
    from comppow.formats.sacct import read_sacct
    from comppow.store.recordings import read_recording, track_entries

    runs, warnings = read_sacct(sacct)
    item = store.get(history, "recording")
    last_ns = max((entry.end_ns or 0 for entry in track_entries(item)), default=0)
    usages = usages_in(runs, read_recording(item).tracks, last_ns, item.meta.origin)
    if usages and all(usage.total_j is None for usage in usages):
        first_ns = min(entry.start_ns or 0 for entry in track_entries(item))
        warnings.append(
            f"Recording {item.id} runs from {_iso(first_ns / 1e9)} to {_iso(last_ns / 1e9)}, and the first job "
            f"starts at {_iso(runs[0].start_s)}. sacct's times are read as local: set TZ if they are not."
        )
    return accounts.encoded(accounts.to_table(usages)), warnings


def _selected(jobs: pd.DataFrame, query: Query) -> pd.DataFrame:
    for name, value in (("user", query.user), ("account", query.account)):
        if value is not None:
            jobs = jobs[jobs[name] == value]
    if query.job is not None:
        labels = jobs["job"].fillna("")
        chosen = (labels == query.job) | labels.str.startswith((f"{query.job}_", f"{query.job}+"))
        if query.job.isdecimal() and len(query.job) < 18:
            chosen |= jobs["job_id"] == int(query.job)
        jobs = jobs[chosen]
    return jobs.reset_index(drop=True)


def _ranked(frame: pd.DataFrame, query: Query) -> pd.DataFrame:
    """The largest first. Equal waste is ranked by energy, and what has no energy comes last."""
    energy_j = frame["total_j"].fillna(-1).to_numpy()
    leading = frame["wasted_j"].fillna(0).to_numpy() if query.rank == "waste" else energy_j
    places = np.arange(len(frame))
    if query.top is not None and query.top < len(frame):
        places = np.flatnonzero(leading >= np.partition(leading, -query.top)[-query.top])
    order = np.lexsort((-energy_j[places], -leading[places]))
    return frame.iloc[places[order][: query.top]]


def _records(frame: pd.DataFrame) -> list[dict[str, Any]]:
    """Rows of plain values, with None for NaN."""
    columns = [frame[name].astype(object).where(frame[name].notna(), None).tolist() for name in frame]
    return [dict(zip(map(str, frame), values, strict=True)) for values in zip(*columns, strict=True)]


def _consumption(row: dict[str, Any], query: Query) -> dict[str, Any]:
    """The fields of `Consumption`."""

    def priced(per_kwh: float | None) -> float | None:
        return None if per_kwh is None or row["total_j"] is None else per_kwh * row["total_j"] / JOULES["kwh"]

    return {
        "energy_j": {part: row[f"{part}_j"] for part in (TOTAL, *DIES)},
        "cost": priced(query.price_per_kwh),
        "co2_kg": priced(query.co2_g_per_kwh and query.co2_g_per_kwh / 1000),
        "origin": ORIGINS[row["origin"]],
        **{name: row[name] for name in ("wasted_j", "possible_saving_j", "saved_j")},
    }


def _entries(jobs: pd.DataFrame, query: Query) -> list[JobEntry]:
    as_they_are = [
        name for name in JobEntry.__struct_fields__ if name in jobs and name not in ("job", "job_id")
    ]
    entries = []
    for first in range(0, len(jobs), _ROWS_AT_ONCE):
        for row in _records(jobs.iloc[first : first + _ROWS_AT_ONCE]):
            entries.append(
                JobEntry(
                    job=row["job"] or str(row["job_id"]),
                    job_id=str(row["job_id"]) if row["job_id"] >= 0 else None,
                    start=_iso(row["start_s"]),
                    end=_iso(row["end_s"]),
                    **{name: row[name] for name in as_they_are} | _consumption(row, query),
                )
            )
    return entries


def _groups(sums: pd.DataFrame, query: Query) -> list[JobGroup]:
    return [
        JobGroup(
            name=row["name"],
            jobs=row["jobs"],
            jobs_unknown=row["jobs_unknown"],
            gpu_hours=(row["gpu_s"] or 0) / 3600,
            **_consumption(row, query),
        )
        for row in _records(sums)
    ]


def _worth_testing(jobs: pd.DataFrame) -> list[WorthTesting]:
    likes = totals.worth_testing(jobs, _WORTH_TESTING)
    latest = _records(jobs.loc[likes["latest"], ["job", "job_id"]])
    return [
        WorthTesting(
            name=row["name"],
            user=row["user"],
            jobs=row["jobs"],
            latest_job=job["job"] or str(job["job_id"]),
            energy_j=row["total_j"],
            iod_and_hbm_pct=100 * row["moving_j"] / row["total_j"],
        )
        for row, job in zip(_records(likes), latest, strict=True)
    ]


def _notes(jobs: pd.DataFrame) -> list[str]:
    """Why figures are missing or estimated, once for each reason."""
    counts = jobs["note"].value_counts().head(_COMMONEST_NOTES)
    notes = []
    for note, count in counts[counts > 0].items():
        (first,) = _records(jobs.loc[[(jobs["note"] == note).idxmax()], ["job", "job_id"]])
        others = f" and {counted(count - 1, 'other')}" if count > 1 else ""
        notes.append(f"Job {first['job'] or first['job_id']}{others}: {note}")
    return notes


def _iso(moment_s: float | None) -> str | None:
    return None if moment_s is None else datetime.fromtimestamp(int(moment_s), UTC).isoformat()
