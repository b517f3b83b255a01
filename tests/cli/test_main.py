"""Finding a command, whatever it does."""

import os
import subprocess
import sys

import comppow


def test_a_misspelt_command_gets_a_guess(cli):
    assert "Did you mean `recommend`?" in cli("recomend").error


def test_help_is_a_word_too(cli):
    assert cli("help", "apply").out.startswith("Usage: comppow apply [OPTIONS] ID [-- COMMAND...]\n")


def test_the_version_is_the_packages(cli):
    assert cli("--version").out == f"comppow {comppow.__version__}\n"


def test_the_store_may_come_before_the_command(cli, tmp_path):
    assert cli("--store", tmp_path / "other", "list", "--json").json["store"] == str(tmp_path / "other")


def test_sweeping_a_whole_command_is_advising_on_it(cli):
    assert "--keep-running" in cli("sweep", "--help", "--", "true").out
    assert "--keep-running" not in cli("sweep", "--help").out


def test_a_store_whose_path_is_not_utf8_is_refused(cli, tmp_path):
    assert "not UTF-8" in cli("list", "--store", tmp_path / "caf\udce9").error


def test_a_name_beyond_the_locales_letters_is_printed_whole(tmp_path):
    (tmp_path / "log.csv").write_text("time_s,host,power_w\n0,Zoë节点,100\n1,Zoë节点,100\n", encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    for words in (("import", tmp_path / "log.csv", "--json"), ("export", "latest", "--to", "csv")):
        done = subprocess.run([sys.executable, "-m", "comppow", *words], env=ascii_only, capture_output=True)
        assert (done.returncode, "Zoë节点".encode() in done.stdout) == (0, True), done.stderr
