"""Which rows of a sweep table are the same workload."""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pandas as pd

from comppow.formats.gpu_names import Codes
from comppow.formats.guessing.named_settings import split_name
from comppow.formats.notes import quoted
from comppow.formats.tables.columns import Column, matching
from comppow.formats.tables.layout import is_value
from comppow.formats.tables.table import Rows, Table

_MAX_CANDIDATES = 40
NAMES = (
    "(workload|application|app|benchmark|bench|kernel|model|network|dataset|op|operator|job|task|program)_(name)?"
    "|window_name|name|instruction|phase|optimizer|precision|(gemm)?_dtype"
)
_PARAMETERS = (
    "stage|(micro|global)?_batch_(size)?|bs|seq|(seq|sequence|input|output|prompt)_(len|length)|(problem)?_size|m|n|k"
    "|tp|pp|dp|(num|n)_gpus|(mem|memory)_(clock|clk|freq|frequency|f)"
)
_BOOKKEEPING = re.compile(
    r"|(run|trial|rep|repeat|repetition|iter|iteration|round|sample|seed|epoch|row|attempt)(id|no|num|index|idx)?"
    r"|id|index|unnamed\d*|.*(time|date|stamp|note|comment|remark|status|state|origin).*|repeats"
)


def candidates(table: Table, taken: set[int]) -> list[Column]:
    """The columns that may say what ran: those with a known name, and any others of text or whole numbers."""
    free = [column for column in table.columns if column.index not in taken]
    known = matching(free, (NAMES, _PARAMETERS))
    others = [
        column
        for column in free
        if column not in known
        and not column.unit
        and not _BOOKKEEPING.fullmatch(column.key)
        and all(
            re.fullmatch(r"\d*(\.0)?", row[column.index]) or not is_value(row[column.index])
            for row in table.sample
        )
    ]
    return (known + others)[:_MAX_CANDIDATES]


def workload_names(
    rows: Rows, named: Sequence[Column], others: Sequence[Column], settings: Codes
) -> list[str]:
    """A name per row, from the columns that the user `named`, else from those of `others` that matter."""
    columns = list(named) or _telling(rows, others, settings)
    parts = [_labels(rows, column, alone=len(columns) == 1) for column in columns]
    if not any(map(any, parts)):
        return [_named_by_file(rows)] * len(rows)
    return _respelled(
        rows, ["-".join(filter(None, each)) or "unnamed" for each in zip(*parts, strict=True)], settings
    )


def _named_by_file(rows: Rows) -> str:
    """A file that holds one run is named without its setting and its number, so that its fellows join it."""
    name = rows.notes.path.name.split(".")[0]
    if len(rows) == 1:
        name = re.sub(r"(^|[-_ ])\d+(?=$|[-_ ])", "", split_name(name)[1]).strip("-_ ")
    return name or "workload"


def _respelled(rows: Rows, names: list[str], settings: Codes) -> list[str]:
    """Names that differ only as typing differs are one workload, unless each has settings of the other's."""
    covered: dict[str, set[int]] = {}
    for name, setting in zip(names, settings.tolist(), strict=True):
        covered.setdefault(name, set()).add(setting)
    usual: dict[str, str] = {}
    renamed = {}
    for name in sorted(covered, key=lambda each: -len(covered[each])):
        first = usual.setdefault(
            re.sub(r"\.+(?=-|$)", "", unicodedata.normalize("NFKC", name).casefold()), name
        )
        if first != name and not covered[name] & covered[first]:
            renamed[name] = first
            rows.notes.warn(f"{quoted(name)} was taken as another spelling of the workload {quoted(first)}.")
    return [renamed.get(name, name) for name in names]


def _telling(rows: Rows, columns: Sequence[Column], settings: Codes) -> list[Column]:
    codes = {column: pd.factorize(rows[column].labels().codes)[0] for column in columns}
    tidy = matching(columns, ("workload_(name)?",))
    chosen = tidy[:1] or matching(columns, (NAMES,))
    if not tidy:
        chosen += [column for column in matching(columns, (_PARAMETERS,)) if codes[column].max() > 0]
    groups = np.zeros(len(rows), np.intp)
    for column in chosen:
        groups = _paired(groups, codes[column])
    for column in columns:
        finer = _paired(groups, codes[column])
        points, finer_points = (_paired(each, settings).max() + 1 for each in (groups, finer))
        # It parts rows that repeat a setting, and still leaves each workload several settings.
        # Where it parts only a few, each must be left with about as many settings as before.
        each, finer_each = points / (groups.max() + 1), finer_points / (finer.max() + 1)
        whole = finer_points > points and finer_each >= 0.95 * each
        if (whole or finer_points >= 1.3 * points) and finer_each >= 2:
            chosen.append(column)
            groups = finer
            if not matching([column], (NAMES, _PARAMETERS)):
                rows.notes.warn(
                    f"rows that differ in {quoted(column.title)} were taken as different workloads. "
                    "--map workload=COLUMN, once for each column that counts, overrides that."
                )
    return sorted(chosen, key=lambda column: (column not in tidy, column.index))


def _paired(first: Codes, second: Codes) -> Codes:
    return np.asarray(pd.factorize(first * (second.max() + 1) + second)[0], np.intp)


def _labels(rows: Rows, column: Column, *, alone: bool) -> list[str]:
    labels = rows[column].labels()
    is_name = bool(matching([column], (NAMES,)))
    names = [
        f"{column.key}{re.sub(r'[.,]0+$', '', label)}"
        if is_value(label) and not (is_name and (alone or re.search("[A-Za-z]", label)))
        else label
        for label in labels.categories
    ]
    return [names[code] for code in labels.codes]
