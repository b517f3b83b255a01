"""`comppow restore`."""

import sys

from comppow.cli.options import AsJson, StorePath
from comppow.cli.output import emit, note
from comppow.operations.restore import restore_leases


def command(store: StorePath = None, as_json: AsJson = False) -> None:
    """Undo settings that a dead process or an ended job left. Exit with 2 if any remain.

    Leases whose owners live, and the site's standing limits, are left alone.

    \b
    Example:
      comppow restore
    """
    result = restore_leases()
    emit(result, as_json)
    for lease in result.leases:
        if lease.unresolved and not as_json:
            note(f"Error: {lease.message}")
    sys.exit(0 if result.clean else 2)
