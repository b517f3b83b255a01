"""Finds the command, runs it, and turns errors into exit statuses."""

import atexit
import errno
import gc
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn

import comppow
from comppow.cli.commands import COMMANDS, TASKS, WHICH_COMMAND
from comppow.core.errors import ComppowError, InputError

if TYPE_CHECKING:
    import typer

_NO_SPACE = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


def run() -> NoReturn:
    """The `comppow` program."""
    # Importing pandas makes a million objects that all live on. Collecting among them, on the way in and on the
    # way out, takes a sixth of a short command's time.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # Unwinding restores leased settings at once. The watcher would too, but a container's dies with PID 1.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) == signal.SIG_DFL:
            signal.signal(number, lambda received, _: sys.exit(128 + received))
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Files and pipes get UTF-8 in any locale, and a terminal gets escapes for letters that it lacks.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        status = main(sys.argv[1:])
        sys.stdout.flush()
    except BrokenPipeError:
        _discard_output()
        status = 128 + signal.SIGPIPE
    except OSError as error:
        if error.errno not in _NO_SPACE:
            raise
        _discard_output()
        status = _fail(
            f"Cannot write {error.filename or 'the output'}: {error.strerror}. "
            "Free some space; `comppow store usage` shows what the store takes."
        )
    sys.exit(status)


def main(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit status."""
    try:
        _dispatch(list(arguments))
    except ComppowError as error:
        return _fail(str(error))
    except SystemExit as stop:
        return stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str) -> int:
    from comppow.core.text import printable

    print(f"Error: {printable(message)}", file=sys.stderr)
    return 2


def _discard_output() -> None:
    """Python flushes stdout again as it exits, and would print that failure too."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def build(name: str) -> "typer.Typer":
    """The Typer app of one command."""
    import typer

    from comppow.cli.plain_help import PlainCommand

    module = import_module(f"comppow.cli.{COMMANDS[name].module}")
    app = typer.Typer(
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    if hasattr(module, "app"):
        app.info.help = module.app.info.help
        app.add_typer(module.app)
    else:
        app.command(name, cls=PlainCommand, context_settings=app.info.context_settings)(module.command)
    return app


def _dispatch(arguments: list[str]) -> None:
    if arguments and arguments[0].startswith("--store="):
        arguments[:1] = arguments[0].split("=", 1)
    if arguments[:1] == ["--store"] and len(arguments) > 1:
        os.environ["COMPPOW_STORE"] = arguments[1]
        del arguments[:2]
    name, *rest = arguments or ["--help"]
    if name == "help" and rest:
        name, rest = rest[0], [*rest[1:], "--help"]
    if name == "sweep" and "--" in rest:  # A whole job is swept between its steps, which `advise` does.
        name = "advise"
    if name in ("--help", "-h", "help"):
        print(_help())
    elif name == "--version":
        print(f"comppow {comppow.__version__}")
    elif name in COMMANDS:
        if name not in ("restore", "site"):
            from comppow.control.leftovers import recover_leftovers

            recover_leftovers()
        # The parser drops `--`, so a command that must know where it stood is given the raw arguments too.
        build(name)(args=rest, prog_name=f"comppow {name}", obj=tuple(rest))
    else:
        from difflib import get_close_matches

        guess = "".join(f" Did you mean `{match}`?" for match in get_close_matches(name, COMMANDS, n=1))
        raise InputError(f"{name!r} is not a command.{guess} `comppow --help` lists them.")


def _help() -> str:
    lines = ["Usage: comppow COMMAND [OPTIONS]", ""]
    lines.append("See where power goes inside a GPU, and find the settings that save it.")
    for task, commands in TASKS.items():
        lines += ["", f"{task}:", *(f"  {name:<11}{each.summary}" for name, each in commands.items())]
    lines += ["", "Which one gives me a setting? If in doubt, advise."]
    lines += [f"  {usage:<24}{purpose}" for usage, purpose in WHICH_COMMAND.items()]
    return "\n".join([*lines, "", "`comppow COMMAND --help` gives a command's options and an example."])
