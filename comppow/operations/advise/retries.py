"""The next `advise` to run on a job, each with the one change that the last run called for."""

import math
import shlex
from collections.abc import Sequence

from comppow.collect.nodes.launchers import launcher_of, wraps_allocation
from comppow.core.results.advice import NextMeasurement
from comppow.core.units import format_seconds
from comppow.operations.advise.request import JobRequest

_LONGER_BLOCKS = 4
_S_PER_MINUTE = 60


def resumed(request: JobRequest) -> NextMeasurement:
    """After an interruption."""
    return NextMeasurement(purpose="Go on from the readings so far.", command=_line(request, "", ()))


def with_more_time(request: JobRequest, needed_s: float | None) -> NextMeasurement:
    """After the time ran out."""
    minutes = math.ceil(max(needed_s or 0, 2 * request.max_time_s) / _S_PER_MINUTE)
    return NextMeasurement(
        purpose=f"Test for up to {format_seconds(minutes * _S_PER_MINUTE)}.",
        command=_line(request, "--max-time", [f"{minutes}min"]),
    )


def with_longer_blocks(request: JobRequest) -> NextMeasurement:
    """After a job that never became steady."""
    return NextMeasurement(
        purpose="Test with longer blocks, which even out steps that vary.",
        command=_line(request, "--duration", [f"{_LONGER_BLOCKS * request.window_s:g}s"]),
    )


def counted_otherwise(request: JobRequest) -> NextMeasurement:
    """After steps that were not found, or were not all alike."""
    if request.metrics and not request.goal.limits:
        return NextMeasurement(
            purpose="Correct the pattern, or let the steps be found without one.",
            command=_line(request, "--metric", ()),
        )
    if request.attach and not request.log:
        return NextMeasurement(
            purpose="Name the file that the job's output goes to.", command=_line(request, "--log", ["FILE"])
        )
    return NextMeasurement(
        purpose="Say how the job prints its steps, by fitting this pattern to its lines.",
        command=_line(request, "--metric", [*request.metrics, r"steps=step (\d+)"]),
    )


def on_a_longer_run(request: JobRequest, needed_s: float | None) -> NextMeasurement:
    """After a job that ended first."""
    length = f"for {format_seconds(round(needed_s))} or more" if needed_s else "for longer"
    purpose = f"Start a run that lasts {length}, and test on it while it goes on."
    if request.attach:
        return NextMeasurement(
            purpose="Tune the next run from its start.",
            command=_on_its_nodes(request, "comppow tune -- COMMAND"),
        )
    if launcher_of(request.subject) or wraps_allocation(request.subject):
        # Attaching from a shell would reach only that shell's node.
        return NextMeasurement(
            purpose=f"Make the job last {length}, and test again.", command=_line(request, "", ())
        )
    return NextMeasurement(purpose=purpose, command="comppow advise --attach")


def _line(request: JobRequest, flag: str, values: Sequence[str]) -> str:
    """The command as it was typed, with `values` in place of those of `flag`."""
    typed = list(request.typed) or (["--attach"] if request.attach else ["--", *request.command])
    end = typed.index("--") if "--" in typed else len(typed)
    options = [
        word
        for before, word in zip([None, *typed], typed[:end], strict=False)
        if flag not in (before, word.partition("=")[0])
    ]
    added = [word for value in values for word in (flag, value)]
    return _on_its_nodes(request, shlex.join(["comppow", "advise", *options, *added, *typed[end:]]))


def _on_its_nodes(request: JobRequest, command: str) -> str:
    launcher = launcher_of(request.subject)
    return launcher.line(command) if launcher else command
