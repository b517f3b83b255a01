"""Numbers as they are written in cells: with units, decimal commas or grouped digits."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import replace
from string import ascii_letters, digits
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from comppow.formats.notes import quoted
from comppow.formats.tables.columns import unit_named
from comppow.formats.tables.table import Cells, are_floats, flags

Floats = NDArray[np.float64]

MISSING = r"|-+|\[?(?:n/?a|not supported|not available)\]?|nan|null|none"
"""How tools say that they have no value."""

_LARGEST = 1e30
_PLAIN = r"^[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?$"
# The brackets are rocm-smi's: "(2000Mhz)".
_WITH_UNIT = r"^\(?(?P<number>[-+]?[.,]?\d[\d.,' ]*?(?:[eE][-+]?\d{1,3})?) ?(?P<unit>[\pL%°]*)\)?$"
_GROUPED = r"[-+]?[1-9]\d{{0,2}}(?:[{}]\d{{3}})+"
_EITHER = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"
_DECIMAL = {
    mark: rf"^(?:[-+]?\d*|{_GROUPED.format(other)})[{mark}]\d+(?:[eE][-+]?\d+)?$"
    for mark, other in ((".", ", '"), (",", ". '"))
}


class Parsed(NamedTuple):
    """A column's distinct values as numbers."""

    text: Any
    """Each spelled like `-1234.5`, or null."""
    values: Floats
    units: Any
    """The unit in each cell, or None if no cell has one."""


def numbers(cells: Cells, units: Mapping[str, float] | None = None) -> Floats:
    """A value per row in the base unit of `units`, or NaN. A cell's own unit outranks the column's."""
    _, values, cell_units = parse(cells)
    return cells.per_row(values * scales(cells, cell_units, units or {}))


def as_floats(text: Any) -> Floats:
    values = np.asarray(pc.cast(text, pa.float64()).to_numpy(), np.float64)
    if values.min(initial=0) > -_LARGEST and values.max(initial=0) < _LARGEST:
        return values
    return np.where(np.abs(values) < _LARGEST, values, np.nan)


def scales(cells: Cells, cell_units: Any, units: Mapping[str, float]) -> Floats | float:
    """What each value is multiplied by; NaN for a unit of another kind."""
    column = cells.column
    if units and column.unit and column.unit not in units:
        raise cells.notes.error(
            f"the column {quoted(column.title)} is in {column.unit}, where one of {', '.join(units)} is "
            "needed. Name the right column with --map."
        )
    default = units.get(column.unit or "", 1.0)
    if cell_units is None:
        return default
    names = pc.unique(cell_units)
    table = [units.get(unit_named(name) or "", np.nan) if name else default for name in names.to_pylist()]
    return np.array(table, np.float64)[pc.index_in(cell_units, names).to_numpy()]  # type: ignore[no-any-return]


def stated_unit(cells: Cells) -> str | None:
    """The column's unit, or that of its first cells."""
    written = (re.search(r"\d ?([^\W\d]+|%)\)?$", cell) for cell in cells.values[:50].to_pylist())
    return cells.column.unit or next(filter(None, (unit_named(each[1]) for each in written if each)), None)


def parse(cells: Cells) -> Parsed:
    """Most columns convert as they stand, and are then read only once."""
    if cells.decimal_mark != "," and are_floats(cells.values[:100]):
        with suppress(pa.ArrowInvalid):
            return Parsed(cells.values, as_floats(cells.values), None)
    text, units = _plain_text(cells)
    return Parsed(text, as_floats(text), units)


def _plain_text(cells: Cells) -> tuple[Any, Any]:
    values, unit = cells.values, None
    plain = _all_plain(values) if _all_plain(values[:100]) is not None else None
    if plain is None:
        parts = [_number_and_unit(chunk) for chunk in values.chunks]
        values, unit = (pa.chunked_array(each, pa.string()) for each in zip(*parts, strict=True))
    elif cells.decimal_mark != ",":
        return plain, None
    return _only_plain(_with_points(cells, values)), unit


def _only_plain(values: Any) -> Any:
    plain = pc.match_substring_regex(values, _PLAIN)
    return values if flags(plain).all() else pc.if_else(plain, values, None)


def _all_plain(values: Any) -> Any:
    """The values with null for the empty ones, if all others are plain numbers."""
    if are_floats(values):
        return values
    plain = _only_plain(values)
    return None if plain.null_count and plain.null_count > flags(pc.equal(values, "")).sum() else plain


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that a table's first cells show beyond doubt. A comma outranks a point, as in `535.54`."""
    bare = [re.sub(r" ?[^\W\d]*%?$", "", cell) for cell in cells if len(cell) < 40]
    values = pa.array(bare, pa.string())
    return next((mark for mark in ",." if _shows(values, mark)), None)


def _number_and_unit(values: Any) -> tuple[Any, Any]:
    # Capturing is thirty times as slow as matching and trimming, so it is kept for unusual cells.
    number, unit = pc.ascii_rtrim(values, ascii_letters + "% "), pc.ascii_ltrim(values, digits + "., ")
    unusual = pc.invert(pc.match_substring_regex(values, r"^\d[\d.,]* ?[A-Za-z%]*$"))
    if unusual.true_count:
        parts = pc.extract_regex(_in_ascii(values.filter(unusual)), _WITH_UNIT)
        number = pc.replace_with_mask(number, unusual, pc.struct_field(parts, "number"))
        unit = pc.replace_with_mask(unit, unusual, pc.struct_field(parts, "unit").fill_null(""))
    return number, unit


def _in_ascii(values: Any) -> Any:
    if pc.all(pc.string_is_ascii(values)).as_py():
        return values
    return pc.replace_substring(pc.utf8_normalize(values, "NFKC"), "\u2212", "-")


def _holds_any(values: Any, characters: bytes) -> bool:
    """A search of the strings' storage, which may hold more than the strings, and so can only err to yes."""
    stores = (bytes(chunk.buffers()[2] or b"") for chunk in values.chunks)
    return any(character in store for store in stores for character in characters)


def _shows(values: Any, mark: str) -> bool:
    decimal = flags(pc.match_substring_regex(values, _DECIMAL[mark]))
    return bool((decimal & ~flags(pc.match_substring_regex(values, _EITHER))).any())


def _with_points(cells: Cells, values: Any) -> Any:
    if flags(pc.match_substring_regex(values[:200], r"^\d{1,3}(?:\.\d{3}){2,}$")).any():
        cells = replace(cells, decimal_mark=",")
    if cells.decimal_mark != "," and not _holds_any(values, b", '"):
        return values
    shown = [mark for mark in ".," if _shows(values, mark)]
    mark = shown[0] if len(shown) == 1 else cells.decimal_mark
    either = flags(pc.match_substring_regex(values, _EITHER))
    # Points among another column's decimal commas may be decimals that a spreadsheet left as text.
    if not shown and mark == "," and either.any() and not flags(pc.match_substring(values, ",")).any():
        mark = mark if flags(pc.match_substring_regex(values, r"^\d{1,3}$|\..*\.")).any() else None
    if mark is None and either.any() and not flags(pc.match_substring_regex(values, r",\d{3},")).any():
        example = values[int(either.argmax())].as_py()
        raise cells.notes.error(
            f"{quoted(example)} in the column {quoted(cells.column.title)} could have a decimal mark or a "
            "thousands mark. Save the file with decimal points and no thousands marks."
        )
    groupers = ". '" if mark == "," else ", '"
    grouped = pc.match_substring_regex(values, rf"^{_GROUPED.format(groupers)}(?:[{mark or '.'}]\d*)?$")
    if flags(grouped).any():
        values = pc.if_else(grouped, pc.replace_substring_regex(values, f"[{groupers}]", ""), values)
    return pc.replace_substring(values, ",", ".")
