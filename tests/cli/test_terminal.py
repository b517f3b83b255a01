import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.cli.terminal import lines
from comppow.core.units import format_joules, format_seconds
from comppow.present.blocks import Numeric, Table


@given(st.integers(40, 140), st.integers(1, 12), st.integers(1, 300))
def test_a_table_fits_the_terminal_and_keeps_every_number_whole(monkeypatch, width, count, name_length):
    monkeypatch.setenv("COLUMNS", str(width))
    numbers = [f"{100 + place}.5 kWh" for place in range(count)]
    table = Table(["Kernel", *[Numeric("Mean energy")] * count], [["z" * name_length, *numbers]])
    drawn = lines([table])
    assert max(map(len, drawn)) <= width
    assert [number for number in numbers if number not in "\n".join(drawn)] == []
    assert "".join(drawn).count("z") % name_length == 0


def test_markup_and_escapes_in_a_cell_stay_text():
    assert lines([Table(["Name"], [["[red]a\x1b[2J"]])])[-1] == "[red]a\\x1b[2J"


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (211, "3 min 31 s"),
        (600, "10 min"),
        (3599.7, "1 h"),
        (7500, "2 h 5 min"),
        (7 * 86400, "7 d"),
        (97.5, "97.5 s"),
    ],
)
def test_durations_are_rounded_for_people(seconds, text):
    assert format_seconds(seconds) == text


def test_large_energies_are_in_kilowatt_hours():
    assert [format_joules(each) for each in (180e3, 5.4e6, 7.2e10)] == ["180 kJ", "1.5 kWh", "20 MWh"]


def test_a_full_disk_is_one_message():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "comppow", "export", "--to", "json-schema"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)
    assert "No space left" in done.stderr
