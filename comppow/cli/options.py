"""Arguments and options that mean the same in every command.

Quantities are read by `core.units`, whose errors show a valid example.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, BadParameter, Option

from comppow.core.errors import InputError


def quantity(parse: Callable[[str], float], *flags: str, metavar: str, help: str, blank: bool = False) -> Any:
    """An option whose text `parse` reads. With `blank`, empty text counts as not given."""

    def parser(text: str) -> float | None:
        try:
            return None if blank and not text else parse(text)
        except InputError as error:
            raise BadParameter(str(error)) from error

    return Option(*flags, parser=parser, metavar=metavar, help=help)


ItemId = Annotated[str, Argument(metavar="ID", help="An ID, a unique prefix of one, a name, or `latest`.")]
JobCommand = Annotated[list[str] | None, Argument(metavar="[-- COMMAND...]", help="The job to run.")]

StorePath = Annotated[
    Path | None, Option("--store", metavar="DIR", help="The store. Default: $COMPPOW_STORE, else ./profiles.")
]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document on stdout, and all else on stderr.")]
Name = Annotated[str | None, Option("--name", metavar="NAME", help="A name that stands for the result's ID.")]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Write here, not to stdout.")]
DeviceSpec = Annotated[
    str | None,
    Option("--device", metavar="SPEC", help="sim, amd:0, amd:0-7, nvidia:0,1... Default: the visible GPUs."),
]
Python = Annotated[
    str | None, Option("--python", metavar="PATH", help="The interpreter whose PyTorch runs the workload.")
]
MaxSlowdown = Annotated[
    str, Option("--max-slowdown", metavar="PERCENT", help="The most extra time to accept, such as 2%.")
]
Port = Annotated[
    int | None,
    Option("--port", metavar="N", min=0, max=65535, help="Default: 8050, or a free one if it is taken."),
]
