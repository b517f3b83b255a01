"""A node's site file and leases."""

import shlex
from collections.abc import Iterator

from comppow.control.entry import UNITS, name_gpus
from comppow.core.results.site_status import HeldLease, SiteStatus
from comppow.core.setting import Setting
from comppow.core.text import counted
from comppow.devices.caps import label
from comppow.present.blocks import Block, Cell, Table, Text
from comppow.present.changes import local_time


def present(result: SiteStatus) -> Iterator[Block]:
    """The site's rules, then who holds caps."""
    observing = " (observe only)" if result.observe_only else ""
    yield Text(f"Site file: {result.site_file or 'none'}{observing}")
    if result.policy_file:
        yield Text(f"Policy file: {result.policy_file}")
    yield Text(f"Journal: {result.journal}")
    for cap, limit in result.limits.items():
        ends = {"from": limit.min, "up to": limit.max}
        allowed = " ".join(f"{word} {value:g} {UNITS[cap]}" for word, value in ends.items() if value)
        yield Text(f"Allowed {label(cap)}: {allowed or 'any'}")
    for cap, commands in result.approved_commands.items():
        yield Text(f"Command for the {label(cap)}: {shlex.join(commands.set)}")
    if result.standing:
        caps = ", ".join(f"{watts:g}" for watts in result.standing.power_caps_w)
        yield Text(f"Standing power caps in the file: {caps} W")
    if result.accounting_store:
        waiting = counted(result.jobs_waiting, "job")
        yield Text(f"Accounting: to {result.accounting_store}, with {waiting} waiting on this node")
    if result.leases:
        yield Table(["Held by", "Since", "Setting"], [_row(lease) for lease in result.leases])
    else:
        yield Text("No lease is held.")


def _row(lease: HeldLease) -> list[Cell]:
    gpus_by_setting: dict[Setting, list[str]] = {}
    for gpu, setting in lease.settings.items():
        gpus_by_setting.setdefault(setting, []).append(gpu)
    settings = "\n".join(f"{name_gpus(gpus)}: {setting}" for setting, gpus in gpus_by_setting.items())
    gone = ", which has died: run `comppow restore`" if lease.abandoned else ""
    return [lease.holder + gone, local_time(lease.since), settings]
