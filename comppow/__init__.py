"""See where power goes inside a GPU, and find the settings that save it.

Names load on first use, so that importing comppow inside a job costs nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from comppow.allocate.search.interface import search
    from comppow.analysis.iterations.detection import find_iterations
    from comppow.api import advise, import_files, profile, recommend, stitch, sweep
    from comppow.core.errors import ComppowError
    from comppow.core.measurement import Measurement
    from comppow.core.recommendation import Recommendation
    from comppow.core.setting import Setting
    from comppow.models.response.fit import fit
    from comppow.operations.record.block import record
    from comppow.store.store import Store

__version__ = "0.1.0"

__all__ = [
    "ComppowError",
    "Measurement",
    "Recommendation",
    "Setting",
    "Store",
    "advise",
    "find_iterations",
    "fit",
    "import_files",
    "profile",
    "recommend",
    "record",
    "search",
    "stitch",
    "sweep",
]

_HOMES = {
    "ComppowError": "core.errors",
    "Measurement": "core.measurement",
    "Recommendation": "core.recommendation",
    "Setting": "core.setting",
    "Store": "store.store",
    "find_iterations": "analysis.iterations.detection",
    "fit": "models.response.fit",
    "record": "operations.record.block",
    "search": "allocate.search.interface",
    **dict.fromkeys(("advise", "import_files", "profile", "recommend", "stitch", "sweep"), "api"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'comppow' has no attribute {name!r}")
    return getattr(import_module(f"comppow.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
