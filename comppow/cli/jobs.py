"""`comppow jobs`."""

import os
import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from comppow.cli.goal_options import Price
from comppow.cli.options import AsJson, StorePath, quantity
from comppow.cli.output import emit, note
from comppow.core.errors import InputError
from comppow.core.moments import parse_period
from comppow.core.results.jobs import Grouping, JobAccounts, Ranking
from comppow.core.units import parse_quantity
from comppow.store.store import Store

_ROWS_TO_READ = 20
_CO2_UNITS = {"g": 1.0, "g/kwh": 1.0, "kg": 1e3, "kg/kwh": 1e3, "kg/mwh": 1.0}


def _grams_per_kwh(text: str) -> float:
    return parse_quantity(text, _CO2_UNITS, "300 or 300g/kWh")


def command(
    job: Annotated[str | None, Option("--job", metavar="ID", help="Only this job, or this array.")] = None,
    since: Annotated[
        str | None, Option(metavar="TIME", help="Only jobs that ended since: 7d, or a date.")
    ] = None,
    until: Annotated[str | None, Option(metavar="TIME", help="Only jobs that ended before then.")] = None,
    user: Annotated[str | None, Option("--user", metavar="USER", help="Only this user's jobs.")] = None,
    account: Annotated[str | None, Option(metavar="NAME", help="Only this account's jobs.")] = None,
    by: Annotated[Grouping, Option(help="What to rank.")] = "job",
    rank: Annotated[Ranking, Option(help="What to rank by. Equal waste is ranked by energy.")] = "waste",
    top: Annotated[
        int | None, Option(metavar="N", min=1, help="Only the first N. Default: 20, and all in JSON and CSV.")
    ] = None,
    price: Price = None,
    co2: Annotated[
        float | None, quantity(_grams_per_kwh, "--co2", metavar="GRAMS", help="Grams of CO2 for one kWh.")
    ] = None,
    sacct: Annotated[
        Path | None,
        Option(metavar="FILE", help="The output of `sacct --parsable2`, for sites without the hooks."),
    ] = None,
    history: Annotated[
        str | None, Option("--from", metavar="ID", help="The recording that covers those jobs' nodes.")
    ] = None,
    as_csv: Annotated[bool, Option("--csv", help="Print CSV.")] = False,
    report: Annotated[Path | None, Option(metavar="FILE", help="Also write it as one HTML file.")] = None,
    store: StorePath = None,
    as_json: AsJson = False,
) -> None:
    """Rank the cluster's GPU jobs, users or accounts by the energy that they wasted or used.

    \b
    Example:
      comppow jobs --since 7d --by user --price 0.15 --co2 300
    """
    # NumPy can then reuse what Arrow frees, which for a million jobs saves 0.4 s and 80 MB.
    os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "system")
    from comppow.operations.jobs.ranking import Query, as_frame, rank_jobs

    if as_csv and as_json:
        raise InputError("Give either --csv or --json.")
    since_s, until_s = parse_period(since, until)
    query = Query(
        since_s=since_s,
        until_s=until_s,
        user=user,
        account=account,
        job=job and job.removeprefix("job:"),
        by=by,
        rank=rank,
        top=top or (None if as_json or as_csv else _ROWS_TO_READ),
        price_per_kwh=price,
        co2_g_per_kwh=co2,
    )
    result = rank_jobs(Store(store), query, sacct=sacct, history=history)
    if report:
        _write_report(result, report)
    if as_csv:
        from comppow.export import csv

        for warning in result.warnings:
            note(f"Warning: {warning}")
        csv.write(as_frame(result), sys.stdout)
    else:
        emit(result, as_json)


def _write_report(result: JobAccounts, path: Path) -> None:
    from comppow.operations.export.targets import Export
    from comppow.web.pages.jobs import PAGE, parts
    from comppow.web.report import html_file

    text = html_file(PAGE.title, [(PAGE, parts(result))])
    Export(None, path.name, lambda file: file.write(text)).save(path)
    note(f"Wrote {path}.")
