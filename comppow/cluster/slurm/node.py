"""The GPUs of the node that a hook runs on."""

from comppow.devices.factory import VENDORS, find_devices
from comppow.devices.interfaces import Device


def node_devices() -> list[Device]:
    """All of them: the visibility variables in a hook's environment are the job's."""
    return next((list(found) for vendor in VENDORS if (found := find_devices(vendor))), [])
