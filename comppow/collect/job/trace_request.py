"""Asking a job's Python processes to trace themselves."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from comppow.collect import injected
from comppow.collect.injected.comppow_trace import FOLDER_VARIABLE, START_VARIABLE
from comppow.store.spool.layout import TRACES


def trace_environment(spool: Path, env: Mapping[str, str], after_s: float | None) -> dict[str, str]:
    """`env`, which has the injected folder on its PYTHONPATH, and what starts a trace."""
    with suppress(OSError):
        (spool / TRACES).mkdir(exist_ok=True)
    hook = os.path.join(injected.__path__[0], "startup")
    return {
        **env,
        "PYTHONPATH": os.pathsep.join([hook, env["PYTHONPATH"]]),
        FOLDER_VARIABLE: str(spool / TRACES),
        START_VARIABLE: "" if after_s is None else repr(time.time() + after_s),
    }
