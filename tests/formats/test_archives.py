import bz2
import io
import lzma
import random
import tarfile
import zipfile
from datetime import datetime

import openpyxl
import pyarrow as pa
import pytest

from comppow.core.errors import InputError
from comppow.operations.importing.files import import_files
from tests.rigs.importing import energies, warned

LOG = b"time_s,power_w\n0,100\n2,300\n"


def archive(members):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as tar:
        for name, content in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(content)
            tar.addfile(entry, io.BytesIO(content))
    return packed.getvalue()


def test_an_archive_of_one_file_reads_as_that_file(files):
    assert files.energies(archive({"run/._log.csv": b"\0\5", "./run/log.csv": LOG})) == {"0": 400}


@pytest.mark.parametrize("first", [LOG, LOG + b"3,300\n" * 20_000, b"Read me\n"], ids=range(3))
def test_a_second_file_is_never_silently_left_out(files, first):
    assert "Unpack it" in files.refusal(archive({"a.csv": first, "b.csv": LOG}))


def zipped(members):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as file:
        for name, content in members.items():
            file.writestr(name, content)
    return packed.getvalue()


PACKERS = {
    "bz2": lambda content: bz2.compress(content, 1),
    "xz": lambda content: lzma.compress(content, preset=0),
    "zst": lambda content: pa.compress(content, "zstd", asbytes=True),
    "zip": lambda content: zipped({"run/": b"", "run/log.csv": content, "__MACOSX/run/._log.csv": b"\0\5"}),
}


def workbook(sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
        for cell in sheet["C"]:
            cell.number_format = "0%"
    book.save(saved)
    return saved.getvalue()


SHEET = [["Power report"], [], ["Time", "Power (W)", "GPU utilization"]]
SHEET += [[datetime(2025, 3, 4, 10, 0, at, 500_000), 100.125, 0.9] for at in range(3)]


@pytest.mark.parametrize("kind", PACKERS)
def test_a_compressed_log_reads_as_the_plain_one(files, kind):
    assert files.energies(PACKERS[kind](LOG)) == {"0": 400}


@pytest.mark.parametrize("kind", PACKERS)
def test_every_compression_has_the_same_limit(files, kind):
    filler = LOG + b"3,100\n" * 200_000
    endless = PACKERS[kind](filler * 60) if kind == "zip" else PACKERS[kind](filler) * 1000
    assert "300-fold" in files.refusal(endless)


def test_a_workbook_has_that_limit_too(files):
    assert "300-fold" in files.refusal(zipped({"xl/workbook.xml": bytes(70 * 2**20)}))


def test_a_zip_of_several_files_stands_for_a_folder(files, store):
    path = files.write(zipped({"run/gpu0.csv": LOG, "run/gpu1.csv": LOG, "README": b"Read me\n"}), "logs.zip")
    document = import_files(store, [path]).document()
    assert (document["name"], document["energy_j"]["total"]) == ("logs.zip", 800)
    assert list(document["sources"]) == [f"{path}/run/gpu0.csv", f"{path}/run/gpu1.csv"]
    assert "README" in document["warnings"][0]


@pytest.mark.parametrize(
    ("second", "cause"),
    [(b"power_w\n100\n200\n", "logs.zip/b.csv: it has no timestamps"), (None, "300-fold")],
)
def test_a_fault_in_such_a_zip_is_named_by_the_zip(files, store, second, cause):
    path = files.write(zipped({"a.csv": LOG, "b.csv": second or bytes(70 * 2**20)}), "logs.zip")
    with pytest.raises(InputError, match=cause) as caught:
        import_files(store, [path])
    assert str(caught.value).startswith(str(path))


def test_a_workbook_gives_its_longest_sheet_and_names_it(files):
    reading = files.read(workbook({"Cover": [["Run", 7]], "Log": SHEET}))
    samples = reading.content.tracks[0].samples
    assert energies(reading) == {"0": 200.25}
    assert (samples["time_ns"][0], samples["compute_activity_pct"][0]) == (1_741_082_400_500_000_000, 90)
    assert "only the sheet 'Log' of its 2" in warned(reading)


@pytest.mark.parametrize("kind", [*PACKERS, "xlsx"])
def test_a_damaged_packed_file_gives_its_result_or_a_message(files, kind):
    content = workbook({"Log": SHEET}) if kind == "xlsx" else PACKERS[kind](LOG * 3)
    rng, refused = random.Random(kind), 0
    for _ in range(25):
        at = rng.randrange(len(content))
        try:
            files.read(content[:at] + rng.choice([b"", b"\xff" + content[at + 1 :]]))
        except InputError:
            refused += 1
    assert refused >= 10
