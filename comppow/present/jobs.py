"""Jobs, users or accounts, ranked by the energy that they used or wasted."""

from collections.abc import Callable, Iterator, Sequence
from datetime import datetime

from comppow.core.results.jobs import Consumption, JobAccounts, JobEntry
from comppow.core.setting import Setting
from comppow.core.signals import DIES, TOTAL
from comppow.core.text import counted, shortened
from comppow.core.units import JOULES, format_joules, format_percent, format_seconds
from comppow.present.blocks import Block, Cell, Command, Figures, Lead, Note, Numeric, Section, Table
from comppow.present.changes import local_time

_NAME_WIDTH = 40
_WASTE = "Waste is the energy of GPUs that a job held and never worked on."
_SAVINGS = "Savings are estimated from advice that was tested on like jobs. A dash is unknown."


def present(result: JobAccounts) -> Iterator[Block]:
    """The period in a sentence, the ranking, and what to test next."""
    yield from summary(result)
    if result.total.jobs == 1:
        yield details(result.jobs[0])
    elif result.total.jobs:
        yield Section(ranking_title(result), [ranking(result), legend(result)])
    yield from worth_testing(result)


def summary(result: JobAccounts) -> Iterator[Block]:
    """What all the jobs used and wasted."""
    total = result.total
    ends = {"since": result.since, "until": result.until}
    period = "".join(f" {word} {_time(moment)}" for word, moment in ends.items() if moment)
    if result.unmatched:
        yield Lead(f"No match among {counted(result.unmatched, 'GPU job')}.")
        if period:
            yield Note(f"Only jobs that ended{period} were looked for.")
        return
    if not total.jobs:
        yield Lead(f"No GPU job is accounted for{period}.")
        yield Note("Slurm's hooks account for every job once the site file has an [accounting] table.")
        yield Command("Without the hooks", "comppow jobs --sacct sacct.txt --from HISTORY")
        return
    if total.energy_j[TOTAL] is None:
        yield Lead(f"The energy of {counted(total.jobs, 'GPU job')}{period} is unknown.")
        return
    used = (
        f"{counted(total.jobs - total.jobs_unknown, 'GPU job')} used {format_joules(total.energy_j[TOTAL])}"
    )
    wasted = f", of which {format_joules(total.wasted_j)} went to idle GPUs" if total.wasted_j else ""
    unknown = f" The energy of {total.jobs_unknown:,} more is unknown." if total.jobs_unknown else ""
    yield Lead(f"{used}{period}{wasted} ({total.origin}).{unknown}")
    yield Figures(
        {
            "GPU hours": _number(total.gpu_hours),
            **{part.upper(): format_joules(total.energy_j[part]) for part in DIES},
            "Cost": _money(total.cost),
            "CO2 in kg": _number(total.co2_kg),
            "Tested advice could save about": format_joules(total.possible_saving_j),
            "Caps saved about": format_joules(total.saved_j),
        }
    )


def ranking_title(result: JobAccounts) -> str:
    """Such as `Users by waste`."""
    cut = result.by == "job" and len(result.jobs) < result.total.jobs
    shown = f": the first {len(result.jobs):,} of {result.total.jobs:,}" if cut else ""
    return f"{result.by.capitalize()}s by {result.rank}{shown}"


def ranking(result: JobAccounts) -> Table:
    """One row for each of `jobs`, or of `groups`. A column of figures that no row has is left out."""
    entries: Sequence[Consumption]
    columns: list[str | Numeric]
    rows: list[list[Cell]]
    if result.by == "job":
        entries = result.jobs
        columns = ["Job", "Name", "User", Numeric("GPUs"), Numeric("Time")]
        rows = [
            [
                job.job,
                job.name and shortened(job.name, _NAME_WIDTH),
                job.user,
                job.gpus,
                format_seconds(job.duration_s),
            ]
            for job in result.jobs
        ]
    else:
        entries = result.groups
        columns = [result.by.capitalize(), Numeric("Jobs"), Numeric("GPU hours")]
        rows = [[group.name, f"{group.jobs:,}", _number(group.gpu_hours)] for group in result.groups]
    for title, cell in _FIGURES.items():
        cells = [cell(entry) for entry in entries]
        if any(cells):
            columns.append(Numeric(title))
            rows = [[*row, each] for row, each in zip(rows, cells, strict=True)]
    origins = [None if entry.energy_j[TOTAL] is None else entry.origin for entry in entries]
    if set(origins) - {None, "measured"}:
        columns.append("Origin")
        rows = [[*row, origin] for row, origin in zip(rows, origins, strict=True)]
    return Table(columns, rows)


def legend(result: JobAccounts) -> Note:
    """What the ranking's columns mean."""
    if result.total.possible_saving_j is None and result.total.saved_j is None:
        return Note(f"{_WASTE} What caps would save is unknown, since no like job has tested advice.")
    return Note(f"{_WASTE} {_SAVINGS}")


def details(job: JobEntry) -> Section:
    """All that is known about one job, beyond its energy."""
    caps = Setting(clock_mhz=job.clock_mhz, power_cap_w=job.power_cap_w)
    figures = {
        "Name": job.name,
        "User": job.user,
        "Account": job.account,
        "Partition": job.partition,
        "GPUs": f"{job.gpus} x {job.model or 'GPU'} on {counted(job.nodes, 'node')}",
        "Start": job.start and _time(job.start),
        "Time": format_seconds(job.duration_s) + (f" in {job.runs} runs" if job.runs > 1 else ""),
        "Compute activity": format_percent(job.activity_pct),
        "At the power limit": format_seconds(job.limited_s),
        "Caps held": str(caps) if caps != Setting() else None,
        "Standing power cap": f"{job.standing_cap_w:g} W" if job.standing_cap_w else None,
    }
    blocks: list[Block] = [Figures(figures)]
    if job.advice_id:
        blocks.append(Command("The advice for jobs like it", f"comppow show {job.advice_id}"))
    return Section(f"Job {job.job}", blocks)


def worth_testing(result: JobAccounts) -> Iterator[Block]:
    """The jobs on which a test of clock caps promises most, if there are any."""
    if not result.worth_testing:
        return
    columns: list[str | Numeric] = [
        "Latest job",
        "Name",
        "User",
        *map(Numeric, ("Jobs", "kWh", "IOD and HBM")),
    ]
    rows = [
        [
            each.latest_job,
            each.name and shortened(each.name, _NAME_WIDTH),
            each.user,
            f"{each.jobs:,}",
            _kwh(each.energy_j),
            f"{each.iod_and_hbm_pct:.0f}%",
        ]
        for each in result.worth_testing
    ]
    yield Section(
        "Most worth testing",
        [
            Table(columns, rows),
            Note(
                "These mostly move data, so a clock cap may cost them little time. The saving is unknown until tested."
            ),
            Command("To test one, wrap its command in its batch script", "comppow advise -- COMMAND"),
        ],
    )


def _time(moment: str) -> str:
    return local_time(datetime.fromisoformat(moment))[: len("YYYY-MM-DD HH:MM")]


def _number(value: float | None) -> str | None:
    if value is None:
        return None
    return f"{value:,.0f}" if value >= 100 else f"{float(f'{value:.3g}'):f}".rstrip("0").rstrip(".")


def _kwh(energy_j: float | None) -> str | None:
    return None if energy_j is None else _number(energy_j / JOULES["kwh"])


def _money(cost: float | None) -> str | None:
    return None if cost is None else f"{cost:,.2f}"


def _split(entry: Consumption) -> str | None:
    total_j, parts_j = entry.energy_j[TOTAL], [entry.energy_j[part] for part in DIES]
    if not total_j or None in parts_j:
        return None
    return "/".join(f"{100 * (joules or 0) / total_j:.0f}" for joules in parts_j)


_FIGURES: dict[str, Callable[[Consumption], str | None]] = {
    "kWh": lambda entry: _kwh(entry.energy_j[TOTAL]),
    "Wasted kWh": lambda entry: _kwh(entry.wasted_j),
    "XCD/IOD/HBM %": _split,
    "Cost": lambda entry: _money(entry.cost),
    "CO2 kg": lambda entry: _number(entry.co2_kg),
    "Could save kWh": lambda entry: _kwh(entry.possible_saving_j),
    "Saved kWh": lambda entry: _kwh(entry.saved_j),
}
