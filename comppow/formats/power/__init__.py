"""Power logs. Each tool has a module that describes its output. Start at `log`, and then `samples`."""

import re

from comppow.formats.power import (
    amd_smi,
    dcgmi,
    generic,
    labelled,
    nvidia_dmon,
    nvidia_reports,
    nvidia_smi,
    omnistat,
    pmt,
    powersensor,
    rocm_smi,
    tegrastats,
)
from comppow.formats.power.tool import Tool

TOOLS = (
    omnistat.TOOL,
    tegrastats.TOOL,
    dcgmi.TOOL,
    rocm_smi.TOOL,
    amd_smi.METRIC_TEXT,
    amd_smi.TOOL,
    nvidia_reports.QUERY,
    nvidia_smi.TOOL,
    nvidia_dmon.TOOL,
    pmt.TOOL,
    powersensor.TOOL,
    # Jobs often print a status screen once, above the log itself.
    rocm_smi.SCREEN,
    nvidia_reports.SCREEN,
)


def tool_of(head: str) -> Tool:
    """The tool that wrote a file with this start."""
    found = (tool for tool in TOOLS if re.search(tool.signature, head, re.IGNORECASE | re.MULTILINE))
    tool = next(found, generic.TOOL)
    # Scripts borrow nvidia-smi's words for their labels.
    return labelled.TOOL if tool in (generic.TOOL, nvidia_smi.TOOL) and labelled.fills(head) else tool
