"""What a job needs in its environment to report to a recording."""

import os
import time
from contextlib import suppress
from pathlib import Path

from comppow.collect import injected
from comppow.collect.injected import comppow_marks
from comppow.collect.injected.comppow_startup import STEPS_VARIABLE, TRACE_VARIABLE
from comppow.collect.injected.comppow_trace import START_VARIABLE
from comppow.store.spool.layout import MARKS, TRACES


def marks_environment(spool: Path) -> dict[str, str]:
    """Lets the job make marks, and has its optimizer mark its steps."""
    folder = injected.__path__[0]
    paths = [os.path.join(folder, "startup"), os.environ.get("PYTHONPATH"), folder]
    return {
        comppow_marks.VARIABLE: str(spool / MARKS),
        STEPS_VARIABLE: os.uname().nodename,
        "PYTHONPATH": os.pathsep.join(filter(None, paths)),
    }


def trace_environment(spool: Path, after_s: float | None) -> dict[str, str]:
    """Beside `marks_environment`, asks the job's Python processes to trace themselves."""
    with suppress(OSError):
        (spool / TRACES).mkdir(exist_ok=True)
    return {
        TRACE_VARIABLE: str(spool / TRACES),
        START_VARIABLE: "" if after_s is None else repr(time.time() + after_s),
    }
