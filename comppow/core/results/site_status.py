"""The result of `comppow site status`."""

from datetime import datetime

import msgspec

from comppow.core.results.base import Result
from comppow.core.setting import Cap, Setting
from comppow.core.site import Commands, Limit, NodePolicy, Owner


class HeldLease(msgspec.Struct, frozen=True, kw_only=True):
    """A lease on this node."""

    id: str
    owner: Owner
    holder: str
    """The owner, in words."""
    since_ns: int
    since: datetime
    settings: dict[str, Setting]
    """By GPU index."""
    abandoned: bool
    """Its process has died, and it is not yet restored."""


class SiteStatus(Result, frozen=True, kw_only=True, tag="site-status"):
    """What the site file says about this node, and the leases that are held on it."""

    site_file: str | None
    journal: str
    policy_file: str | None
    observe_only: bool
    limits: dict[Cap, Limit]
    approved_commands: dict[Cap, Commands]
    standing: NodePolicy | None
    leases: list[HeldLease]
    accounting_store: str | None
    jobs_waiting: int
    """Jobs that have ended here, and have not reached the store."""


class Delivery(Result, frozen=True, kw_only=True, tag="site-delivery"):
    """The result of `comppow site deliver`, in jobs."""

    store: str
    delivered: int
    waiting: int
