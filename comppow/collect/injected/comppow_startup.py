"""Attaches comppow's hooks to a job's process once it has imported torch."""

from __future__ import annotations

import os
import sys
from contextlib import suppress

# Every Python process of the job imports this module, so it does without `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

STEPS_VARIABLE = "COMPPOW_STEPS"
"""The host that records the job."""
TRACE_VARIABLE = "COMPPOW_TRACE"
"""The folder for traces."""
_MODULES = {STEPS_VARIABLE: "comppow_steps", TRACE_VARIABLE: "comppow_trace"}


def install() -> None:
    """Wait for torch. Until then this costs one comparison for each import."""
    sys.meta_path.insert(0, _AfterTorch())


class _AfterTorch:
    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "torch":
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        loader: Any = spec and spec.loader
        if hasattr(loader, "exec_module"):
            execute = loader.exec_module

            def execute_and_attach(module: Any) -> None:
                execute(module)
                if module.__name__ == "torch":
                    _attach(module)

            loader.exec_module = execute_and_attach
        return spec


def _attach(torch: Any) -> None:
    for variable, module in _MODULES.items():
        if os.environ.get(variable):
            with suppress(Exception):  # A torch that lacks a hook must still import.
                __import__(module).attach(torch, os.environ[variable])
