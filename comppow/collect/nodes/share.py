"""One process's share of a job's GPUs: their lease and their readings."""

from comppow.collect.nodes.messages import (
    OWN,
    Hold,
    HoldPower,
    Limits,
    Measure,
    Order,
    PowerRanges,
    Release,
    Reply,
    Verify,
)
from comppow.collect.sweep.gpus import LocalMeter
from comppow.control.entry import this_process
from comppow.control.lease import Lease
from comppow.control.limits import allowed_range, obstacles, power_ranges, without_raising
from comppow.core.errors import ComppowError, DeviceError
from comppow.core.setting import Setting
from comppow.devices.factory import Node


class Share:
    """Carries out the orders that concern GPUs. The leader has one, and so has each of the others."""

    def __init__(self, node: Node) -> None:
        self.node = node
        self.meter: LocalMeter | None = None
        """Set while the node is sampled."""
        self._lease = Lease(node.devices, this_process())

    def answer(self, order: Order) -> Reply:
        """Carry out an order. A failure is in the reply."""
        try:
            return self._carry_out(order) if self.node.devices else Reply()
        except ComppowError as error:
            return Reply(error=str(error))

    def _carry_out(self, order: Order) -> Reply:
        devices = self.node.devices
        match order:
            case Limits(cap):
                causes = obstacles(devices, cap)
                return Reply(notes=tuple(causes)) if causes else Reply(allowed=allowed_range(devices, cap))
            case Hold(setting, keep_lower):
                settings, notes = [setting] * len(devices), list[str]()
                if keep_lower:
                    settings, notes = without_raising(devices, setting)
                changes = self._lease.change_each(settings)
                return Reply(changes=tuple(changes), notes=(*notes, *self._lease.notes))
            case PowerRanges():
                return Reply(power_ranges=tuple(power_ranges(devices)))
            case HoldPower(caps_w):
                self._lease.change_each([Setting(power_cap_w=watts) for watts in caps_w[OWN]])
            case Measure(spans, findings):
                if self.meter is None:
                    raise DeviceError("The GPUs are not being sampled.")
                found = self.meter.findings(spans[0][0]) if findings else ()
                return Reply(loads=tuple(self.meter.loads(spans)), findings=tuple(found))
            case Verify():
                self._lease.verify()
            case Release():
                self._lease.release()
        return Reply()
