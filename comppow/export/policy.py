"""A power budget as standing limits, for the site file."""

import math
from collections.abc import Sequence

from comppow.core.errors import InputError
from comppow.core.results.budget import NodeBudget
from comppow.export.handover import SIMULATED
from comppow.export.quoting import comments, toml_string


def write(source: str, nodes: Sequence[NodeBudget], *, simulated: bool) -> str:
    names = [node.name for node in nodes]
    if not names or len(set(names)) < len(names):
        raise InputError(
            f"Budget {source} does not give each node a name of its own, so it cannot be policy."
        )
    lines = [
        *([SIMULATED] if simulated else []),
        f"Standing limits from comppow budget {source}. Each ceiling_w counts the node's GPUs and its host.",
        "Name this file as `policy_file` in each node's /etc/comppow/site.toml, and run `comppow site enforce`.",
        'A table applies to the host of its name; one named "*" applies to all others.',
        "With `observe_only = true` in the site file, changes are logged and not made.",
    ]
    return comments(lines) + "".join(map(_table, nodes))


def _table(node: NodeBudget) -> str:
    # Drivers keep whole watts, and rounding down keeps the sum under the ceiling.
    caps = [math.floor(cap + 1e-6) for cap in node.power_caps_w]
    return f"\n[nodes.{toml_string(node.name)}]\nceiling_w = {node.ceiling_w:.10g}\npower_caps_w = {caps}\n"
