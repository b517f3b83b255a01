"""The caps under which a recording is made."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from comppow.control.status import active_leases
from comppow.core.errors import ComppowError
from comppow.core.gpu import Gpu
from comppow.core.setting import CAPS, Setting


def caps_in_force(gpus: Sequence[Gpu], own: Setting | None) -> Setting | None:
    """`own`, with each cap that leases hold alike on all of these GPUs: the Prolog's, or the site's."""
    leases = []
    with suppress(ComppowError, OSError):  # A journal that cannot be read must not cost the recording.
        leases = active_leases()
    setting = own
    for cap in CAPS:
        lowest = set()
        for gpu in gpus:
            held = [getattr(lease.settings.get(gpu.id), cap, None) for lease in leases]
            lowest.add(min(filter(None, [*held, getattr(own, cap, None)]), default=None))
        if len(lowest) == 1 and None not in lowest:
            setting = replace(setting or Setting(), **{cap: lowest.pop()})
    return setting
