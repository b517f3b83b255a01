"""The output of `sacct --parsable2`: when each GPU job ran, and on which nodes."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from comppow.core.encoding import text_of
from comppow.core.errors import InputError
from comppow.core.text import counted
from comppow.formats.files import read_bytes
from comppow.formats.host_lists import expand_names

COMMAND = (
    "sacct --allusers --duplicates --parsable2 --starttime now-7days "
    "--format JobID,JobName,User,Account,Partition,Start,End,Elapsed,NodeList,AllocTRES"
)
MAX_BYTES = 2**29
_REQUIRED = ("JobID", "Start", "End", "NodeList", "AllocTRES")
_FREE_TEXT = ("jobname", "submitline", "comment", "workdir")
"""sacct does not quote, so a `|` or a line break in one of these goes into its output as it is."""
_NO_TIME = ("", "unknown", "none")
_MOST_LINES_IN_A_ROW = 50


@dataclass(frozen=True, kw_only=True)
class Run:
    """One run of a job. A job that was requeued has several."""

    job: str
    name: str | None
    user: str | None
    account: str | None
    partition: str | None
    nodes: tuple[str, ...]
    gpus: int
    start_s: float
    end_s: float | None
    """None while it runs."""


def read_sacct(path: Path) -> tuple[list[Run], list[str]]:
    """The runs that had GPUs, in order of their start, and warnings. Steps and waiting jobs are left out."""
    text = text_of(read_bytes(path, MAX_BYTES))
    runs: dict[tuple[str, float], Run] = {}
    unread: list[int] = []
    for number, row in _rows(re.split(r"\r\n|\r|\n", text), path):
        try:
            run = _run(row)
        except (ValueError, KeyError, OverflowError):
            unread.append(number)
            continue
        # Where outputs from several days were joined, a job is there twice: running, and then ended.
        if run and (run.end_s is not None or (run.job, run.start_s) not in runs):
            runs[run.job, run.start_s] = run
    unreadable = f"{counted(len(unread), 'line')} that cannot be read (first, line {min(unread, default=0)})"
    if unread and not runs:
        raise InputError(
            f"{path} has {unreadable}, and no GPU job. Unset SLURM_TIME_FORMAT, and run `{COMMAND}`."
        )
    warnings = [f"{path} has {unreadable}, whose jobs are left out."] if unread else []
    if not runs:
        warnings.append(
            f"No job in {path} has gres/gpu in its AllocTRES. "
            "Slurm notes it only with AccountingStorageTRES=gres/gpu in slurm.conf."
        )
    return sorted(runs.values(), key=lambda run: run.start_s), warnings


def _rows(lines: list[str], path: Path) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's first line number and its cells by title. A row that is cut short has no cells."""
    titles: list[str] = []
    held: list[str] = []
    first = 0
    for number, line in enumerate(lines, 1):
        cells = [cell.strip() for cell in line.lower().split("|")]
        if ("jobid" in cells or "jobidraw" in cells) and "start" in cells:
            titles = _titles(cells, path)
            continue
        if not titles or not (held or line.strip()):
            continue
        if held and (_is_whole_row(line, titles) or len(held) > _MOST_LINES_IN_A_ROW):
            yield first, {}
            held = []
        first = first if held else number
        held.append(line)
        cells = "\n".join(held).split("|")
        if len(cells) >= len(titles):
            yield first, _by_title(titles, cells)
            held = []
    if held:
        yield first, {}
    if not titles:
        raise InputError(f"{path} has no line of titles such as JobID|Start|End. Make it with `{COMMAND}`.")


def _is_whole_row(line: str, titles: list[str]) -> bool:
    cells = line.split("|")
    return len(cells) >= len(titles) and cells[titles.index("jobid")].strip()[:1].isdecimal()


def _titles(cells: list[str], path: Path) -> list[str]:
    if "jobid" not in cells:
        cells[cells.index("jobidraw")] = "jobid"
    if missing := [title for title in _REQUIRED if title.lower() not in cells]:
        raise InputError(f"{path} lacks {', '.join(missing)}. Make it with `{COMMAND}`.")
    return cells


def _by_title(titles: list[str], cells: list[str]) -> dict[str, str]:
    extra = len(cells) - len(titles)
    if extra:
        place = next((titles.index(title) for title in _FREE_TEXT if title in titles), None)
        if place is None:
            return {}
        cells[place : place + extra + 1] = ["|".join(cells[place : place + extra + 1])]
    return dict(zip(titles, cells, strict=True))


def _run(row: dict[str, str]) -> Run | None:
    job, start, end, nodes = (row[title].strip() for title in ("jobid", "start", "end", "nodelist"))
    gpus = _gpus(row["alloctres"])
    if "." in job or not gpus or start.lower() in _NO_TIME or nodes.lower() == "none assigned":
        return None
    start_s, end_s = _span(start, end, row.get("elapsedraw") or row.get("elapsed") or "")
    return Run(
        job=job,
        name=row.get("jobname") or None,
        user=row.get("user", "").strip() or None,
        account=row.get("account", "").strip() or None,
        partition=row.get("partition", "").strip() or None,
        nodes=tuple(dict.fromkeys(expand_names(nodes))),
        gpus=gpus,
        start_s=start_s,
        end_s=end_s,
    )


def _gpus(tres: str) -> int:
    """`gres/gpu=4` counts all GPUs, and `gres/gpu:mi300x=4` those of one type. A site may keep either or both."""
    counts = dict(re.findall(r"gres/gpu(:[^=,]+)?=([0-9]{1,6})\b", tres))
    return int(counts[""]) if "" in counts else sum(map(int, counts.values()))


def _span(start: str, end: str, elapsed: str) -> tuple[float, float | None]:
    """When clocks go back, a local time can mean two moments. The elapsed time then tells which."""
    if end.lower() in _NO_TIME:
        return _moments(start)[0], None
    spans = [
        (first, last) for first, last in itertools.product(_moments(start), _moments(end)) if first <= last
    ]
    elapsed_s = _elapsed_s(elapsed.strip())
    return min(spans, key=lambda span: abs(span[1] - span[0] - elapsed_s))


def _moments(text: str) -> list[float]:
    if re.fullmatch(r"[0-9]{9,10}", text):
        moments = [float(text)]
    else:
        moment = datetime.fromisoformat(text)
        moments = sorted({moment.timestamp(), moment.replace(fold=1).timestamp()})
    if not 0 <= moments[0] < 2**32:
        raise ValueError(text)
    return moments


def _elapsed_s(text: str) -> float:
    """Seconds, or `[D-]HH:MM:SS`; 0 for anything else."""
    if not re.fullmatch(r"[0-9]{1,9}([-:][0-9]{1,2}){0,3}", text):
        return 0
    parts = reversed(re.split("[-:]", text))
    return sum(int(part) * unit_s for part, unit_s in zip(parts, (1, 60, 3600, 86_400), strict=False))
