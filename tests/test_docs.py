"""The docs' examples run, their links lead somewhere, and the commands that they only show are real."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import typer.main

from comppow.cli.commands import COMMANDS
from comppow.cli.main import build
from comppow.cli.reference import reference

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def fenced(page, *languages):
    blocks = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.M | re.S)
    return [text for language, text in blocks if language in languages]


@pytest.mark.parametrize("page", [page for page in PAGES if fenced(page, "sh")], ids=lambda page: page.stem)
def test_shell_examples_run(page, tmp_path):
    shutil.copytree(
        ROOT / "profiles", tmp_path / "profiles", ignore=lambda _, names: [n for n in names if "." not in n]
    )
    env = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    script = "\n".join(fenced(page, "sh"))
    done = subprocess.run(
        ["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True, check=False
    )
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize("name", ["store", "python"])
def test_python_examples_run(name, cli, capfd):
    cli("profile", "all-gather:160MB", "--device", "sim", "--duration", "1s")
    exec("\n".join(fenced(ROOT / f"docs/{name}.md", "python")), {})
    assert capfd.readouterr().out


def flags_of(name):
    command = typer.main.get_command(build(name))
    commands = [command, *getattr(command, "commands", {}).values()]
    return {"--help"} | {
        flag for each in commands for option in each.params for flag in (*option.opts, *option.secondary_opts)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_command_and_flag_that_a_page_names_exists(page):
    text = page.read_text()
    lines = re.findall(r"`comppow ([a-z][^`]*)`", text) + re.findall(
        r"^\$ (?:sudo )?comppow (.*)", text, re.M
    )
    for line in lines:
        name, *words = shlex.split(line.partition(" -- ")[0].partition("  #")[0].rstrip("\\"))
        assert name in COMMANDS, line
        assert {word.partition("=")[0] for word in words if re.match("--[a-z]", word)} <= flags_of(name), line


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_files(page):
    for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text()):
        assert (page.parent / target).exists(), target


def anchors_of(page):
    """As GitHub spells a heading's. A `#` within a fenced block is a comment."""
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)
    return {
        re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in re.findall("^#+ (.*)", prose, re.M)
    }


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_to_headings(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text()):
        assert anchor in anchors_of(page.parent / target if target else page), f"{target}#{anchor}"


def test_pages_that_the_code_names_exist():
    patterns = ("comppow/**/*.py", "dashboards/*", "examples/*.ipynb", "profiles/*.toml")
    texts = [path.read_text() for pattern in patterns for path in ROOT.glob(pattern) if path.is_file()]
    named = set(re.findall(r"docs/[\w-]+\.md", "\n".join(texts)))
    assert named
    assert [name for name in named if not (ROOT / name).exists()] == []


def test_the_code_that_the_architecture_page_names_exists():
    named = re.findall(r"`([\w/]+(?:/|\.py))`", (ROOT / "docs/architecture.md").read_text())
    assert named
    assert [
        name for name in named if not ((ROOT / "comppow" / name).exists() or (ROOT / name).exists())
    ] == []


def test_the_command_reference_is_current():
    assert (ROOT / "docs/commands.md").read_text() == f"{reference()}\n", "Run `make docs`."


def test_the_help_and_the_readme_say_which_command_gives_a_setting(cli):
    shown, readme = cli("--help").out, PAGES[0].read_text()
    for usage in ("advise -- COMMAND", "advise --attach", "tune -- COMMAND", "apply ID -- COMMAND"):
        assert usage in shown
        assert f"`{usage}`" in readme


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"docs/{page.name}" not in readme] == []
