"""Each result in words, once, for the terminal, the dashboard and reports. Start at `blocks`.

The module named after a result's kind has `present(result)`, which yields blocks with the action first. Its other
public functions give single blocks, for pages that put charts between them.
"""

from importlib import import_module

from comppow.core.results.base import Result
from comppow.present.blocks import Block


def present(result: Result) -> list[Block]:
    """The blocks that say a result. Whoever renders them adds its ID and its warnings."""
    module = import_module(f"comppow.present.{result.kind.replace('-', '_')}")
    return [*module.present(result)]
