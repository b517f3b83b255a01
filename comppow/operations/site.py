"""What an administrator runs on a node."""

import os
import re
import signal
import sys
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from pathlib import Path

from comppow.cluster.slurm import hooks
from comppow.cluster.slurm.accounting import Outbox
from comppow.cluster.slurm.node import node_devices
from comppow.control import standing
from comppow.control.changelog import log, read_log
from comppow.control.entry import Entry, this_process
from comppow.control.journal import Journal
from comppow.control.lease import active_leases, hold
from comppow.control.limits import holders, without_raising
from comppow.control.location import site_path
from comppow.control.recovery import clear_up
from comppow.control.site import Site, site_environment
from comppow.control.user_caps import set_for_user
from comppow.core.errors import ComppowError, ControlError, DeviceError, InputError, StoreError
from comppow.core.results.changes import Change, Changes
from comppow.core.results.site_status import Delivery, HeldLease, SiteStatus
from comppow.core.setting import Cap, Setting
from comppow.core.units import NS_PER_S
from comppow.devices.factory import open_node

_ENDINGS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)
_USER_ACTIONS: dict[str, Cap] = {"power": "power_cap_w", "clock": "clock_mhz", "reset-clock": "clock_mhz"}


def run_hook(name: str, site_file: Path | None) -> list[str]:
    """Run the `prolog` or the `epilog`, and return its notes. A ControlError is a failed restore."""
    try:
        with site_environment(site_file, hook=True):
            return (hooks.prolog if name == "prolog" else hooks.epilog)(os.environ)
    except InputError as error:
        return [str(error)]


def cap_for_user(site_file: Path | None, words: Sequence[str]) -> Changes:
    """Do what the user who called sudo asks for: `power PCI WATTS`, `clock PCI MHZ` or `reset-clock PCI`."""
    caller = os.environ.get("SUDO_UID", "")
    if os.geteuid() != 0 or not caller.isdecimal():
        raise ControlError("This is for sudo to run, through the gpu-cap script. docs/leases.md shows how.")
    request = re.fullmatch(r"(power|clock) (\S+) ([1-9][0-9]{0,4})|(reset-clock) (\S+)", " ".join(words))
    if request is None:
        raise InputError("Give `power PCI WATTS`, `clock PCI MHZ` or `reset-clock PCI`, in whole numbers.")
    action, pci, *value = request[0].split()
    with site_environment(site_file, hook=True):
        site = Site.load()
        device = next((each for each in node_devices() if each.gpu.pci == pci.lower()), None)
        if device is None:
            raise InputError(f"There is no GPU at {pci[:100]!r}. `comppow doctor` lists their addresses.")
        change = set_for_user(
            device, _USER_ACTIONS[action], int(value[0]) if value else None, int(caller), site
        )
    return Changes(changes=[change])


def deliver_jobs(site_file: Path | None) -> Delivery:
    """Take the jobs that have ended on this node to the store. A failure is also put in the node's log."""
    from comppow.cluster.slurm.delivery import deliver

    with site_environment(site_file, hook=True):
        accounting = Site.load().accounting
        if accounting is None:
            raise InputError(f"Accounting is off. An [accounting] table in {site_path()} turns it on.")
        try:
            delivered = deliver(accounting)
        except (ComppowError, OSError) as error:
            entry = Entry(id="accounting", owner=this_process(), claims=[])
            log(Journal(), entry, [Change(action="skipped", note=str(error))])
            raise StoreError(str(error)) from error
        return Delivery(store=accounting.store, delivered=delivered, waiting=Outbox().waiting())


def enforce_limits(site_file: Path | None, *, node: str | None, observe_only: bool) -> Changes:
    """Make the GPUs match the site file's standing limits, or lift those that it no longer has."""
    with site_environment(site_file):
        site = Site.load()
        policy, observe = site.policy(node), observe_only or site.observe_only
        warnings = [] if observe else _clear_up()
        if policy:
            changes = standing.enforce(node_devices(), site, policy, observe=observe)
        else:
            changes = standing.lift(site, observe=observe)
            name = node or os.uname().nodename
            warnings.append(f"{site.policy_file or site_path()} has no standing limits for {name}.")
    return Changes(changes=changes, warnings=tuple(warnings))


def hold_until_ended(
    site_file: Path | None, setting: Setting, *, device: str | None, report: Callable[[Changes], None]
) -> None:
    """Hold caps until SIGTERM, SIGINT or SIGHUP, then restore."""
    if setting == Setting():
        raise InputError("There is nothing to hold. Give --clock 1400MHz, --power-cap 600W, or both.")
    # As a container's first process, this one gets no signal that it has no handler for.
    for number in _ENDINGS:
        signal.signal(number, _end)
    with site_environment(site_file):
        devices = open_node(device).devices if device else node_devices()
        if not devices:
            raise DeviceError("No GPU was found. `comppow doctor` says why.")
        # Another lease's lower cap would pass for the node's own, and this one would then hold nothing.
        observe, cleared = Site.load().observe_only, _clear_up()
        if not observe and (owners := holders(devices)):
            raise ControlError(f"The GPUs are held by {owners[0]}. Start again when that has ended.")
        settings, notes = without_raising(devices, setting)
        with hold(devices, Setting()) as lease:
            changes = lease.preview(settings)
            if observe:
                _log_observed(changes)
            else:
                changes = lease.change_each(settings)
            report(Changes(changes=changes, warnings=(*cleared, *notes, *lease.notes)))
            while True:
                signal.pause()


def site_status(site_file: Path | None) -> SiteStatus:
    """Check the site file, and list this node's leases."""
    with site_environment(site_file):
        site = Site.load()
        leases = [
            HeldLease(
                **vars(lease),
                holder=str(lease.owner),
                since=datetime.fromtimestamp(lease.since_ns // NS_PER_S, UTC),
            )
            for lease in active_leases()
        ]
        return SiteStatus(
            site_file=site_path() if os.path.exists(site_path()) else None,
            journal=str(Journal().folder),
            policy_file=site.policy_file,
            observe_only=site.observe_only,
            limits=site.limits,
            approved_commands=site.users_commands(),
            accounting_store=site.accounting.store if site.accounting else None,
            jobs_waiting=Outbox().waiting(),
            standing=site.policy(),
            leases=leases,
        )


def change_log(site_file: Path | None, last: int) -> Changes:
    """The newest changes on this node, oldest first."""
    with site_environment(site_file):
        return Changes(changes=read_log(Journal(), last))


def _clear_up() -> list[str]:
    """Undo what dead processes left, such as an agent that was killed together with its watcher."""
    return [outcome.message for outcome in clear_up()]


def _end(number: int, frame: object) -> None:
    """A second signal must not cut the restore short."""
    for each in _ENDINGS:
        signal.signal(each, signal.SIG_IGN)
    sys.exit(0)


def _log_observed(changes: list[Change]) -> None:
    journal = Journal()
    with journal.locked():
        log(journal, Entry(id="observed", owner=this_process(), claims=[]), changes)
