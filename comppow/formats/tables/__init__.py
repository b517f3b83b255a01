"""Tables as people save them: delimited or aligned text, printed reports, JSON and Parquet.

`open_table` finds the columns, `Table.read` gives the chosen ones as text, and `numbers` and `times`
convert that text.
"""

from pathlib import Path

from comppow.formats.archives import TAR_MAGIC, TAR_MAGIC_AT, packing_of
from comppow.formats.files import is_workbook, read_head
from comppow.formats.notes import Notes, quoted
from comppow.formats.tables.layout import PLAIN, Dialect
from comppow.formats.tables.table import Table
from comppow.formats.text import head_text
from comppow.formats.workbooks import sheet_titles

_OTHER_KINDS = (
    (0, b"\xd0\xcf\x11\xe0", "an old or locked workbook. Save the sheet as CSV"),
    (TAR_MAGIC_AT, TAR_MAGIC, "a tar archive. Unpack it, and import the folder"),
)


def open_table(path: Path, dialect: Dialect = PLAIN) -> Table:
    """Find a file's columns and first rows."""
    from comppow.formats.tables import delimited, json_records, parquet, records

    notes = Notes(path)
    head = read_head(path)
    if head.startswith(b"PAR1"):
        return parquet.ParquetTable(notes)
    for at, magic, advice in _OTHER_KINDS:
        if head.startswith(magic, at):
            raise notes.unknown_kind(f"this is {advice}.")
    if packing_of(head):
        raise notes.unknown_kind("it is packed twice. Unpack it once.")
    if is_workbook(path) and len(titles := sheet_titles(path)) > 1:
        notes.warn(f"only the sheet {quoted(titles[0])} of its {len(titles)} was read. Save another as CSV.")
    if json_records.is_json(head_text(head)):
        return records.RecordTable(notes, json_records.json_records)
    if dialect.report:
        return records.RecordTable(notes, dialect.report)
    return delimited.DelimitedTable(notes, dialect)
