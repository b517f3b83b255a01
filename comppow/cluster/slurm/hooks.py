"""Slurm's Prolog and Epilog. A status other than 0 drains the node, so only a failed restore raises."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

from comppow.cluster.slurm import accounting
from comppow.cluster.slurm.gres import job_sockets
from comppow.cluster.slurm.node import node_devices
from comppow.cluster.slurm.request import parse_request
from comppow.control.changelog import log
from comppow.control.entry import Claim, Entry, socket_of
from comppow.control.journal import Journal
from comppow.control.lease import Lease
from comppow.control.limits import clamped, without_raising
from comppow.control.recovery import clear_up
from comppow.control.site import Site
from comppow.control.standing import enforce
from comppow.control.undo import finder, undo
from comppow.control.user_caps import BACKSTOP_SUFFIX
from comppow.core.errors import ComppowError
from comppow.core.results.changes import Change
from comppow.core.setting import Setting
from comppow.core.site import Owner
from comppow.devices.interfaces import Device

_TENANCY = ".tenancy"
"""Every job is noted as a user of its GPUs, since Slurm can give one GPU to several as shards or by MPS."""


def prolog(environment: Mapping[str, str]) -> list[str]:
    """Hold the caps that a job's comment asks for, until its Epilog. Returns what was not done, and why."""
    if (owner := _owner(environment)) is None:
        return ["SLURM_JOB_ID is not set, so this is not a Prolog. Nothing was changed."]
    job = _Job(owner)
    job.end()  # A requeued job keeps its ID.
    try:
        job.clear_up()
        site = Site.load()
        job.cover(site)
        job.start(site, environment.get("SLURM_JOB_GPUS", ""), environment.get("SLURM_JOB_COMMENT", ""))
    except Exception as error:  # Nothing that a job or a vendor's library does may drain the node.
        job.skip(_reason(error))
        job.restore()
    if environment.get("SLURM_JOB_GPUS"):
        job.account(lambda: accounting.begin(owner, environment, job.sockets, job.shared, job.doubt))
    return job.skipped


def epilog(environment: Mapping[str, str]) -> list[str]:
    """Restore from the journal alone. A user can change the comment while the job runs."""
    if (owner := _owner(environment)) is None:
        return ["SLURM_JOB_ID is not set, so this is not an Epilog. Nothing was changed."]
    job = _Job(owner)
    job.account(lambda: accounting.finish(owner, environment, job.lease()))
    # A user's lease is restored with that user's rights, which end with the job.
    job.clear_up()
    job.end()
    return job.skipped


class _Job:
    def __init__(self, owner: Owner) -> None:
        self.skipped: list[str] = []
        self.sockets: list[str] = []
        """The GPUs that the job has all of."""
        self.shared: list[str] = []
        """Those of them that another job has too."""
        self.doubt: str | None = "Which GPUs it had is not known. `comppow site log` on its node says why."
        """Why the counters of `sockets` would not be the job's own."""
        self._owner = owner
        self._id = f"slurm-{owner.job_id}"
        self._journal = Journal()
        self._tenancy = Entry(id=self._id + _TENANCY, owner=owner, claims=[])

    def clear_up(self, sockets: Collection[str] = ()) -> None:
        """Undo what dead processes left, and what ended jobs left on `sockets`.

        Slurm kills a job's watchers together with their holders, and can miss an Epilog. Any user can write a
        process's entry, so one that cannot be restored does not drain the node.
        """
        try:
            failures = [each.message for each in clear_up(sockets) if each.state == "failed"]
        except (ComppowError, OSError) as error:
            failures = [str(error)]
        for failure in failures:
            if failure not in self.skipped:
                self.skip(failure)

    def cover(self, site: Site) -> None:
        """Standing limits come first: a GPU reset, or a missed start at boot, may have lifted them."""
        try:
            if policy := site.policy():
                enforce(node_devices(), site, policy, observe=site.observe_only)
        except ComppowError as error:
            self.skip(f"The standing limits are not in force. {error}")

    def start(self, site: Site, job_gpus: str, comment: str) -> None:
        if not job_gpus:
            return
        whole, partial = job_sockets(job_gpus, site.slurm.gpus, self._owner.slurm_conf)
        self.clear_up([*whole, *partial])
        self._tenancy.claims = [Claim(gpu=socket, spec=socket) for socket in whole]
        with self._journal.locked():
            self._journal.write(self._tenancy)
        shared = self._share()
        self.sockets, self.shared = whole, shared
        self.doubt = accounting.SHARED if partial or shared else None
        request = parse_request(comment)
        if request is None or request == Setting():
            return
        if partial or shared:
            self.skip(f"Shared with other jobs, and left alone: {', '.join([*partial, *shared])}.")
        own = set(whole) - set(shared)
        devices = [device for device in node_devices() if socket_of(device.gpu.pci or "") in own]
        if len(devices) < len(own):
            self.skip("The site file's slurm.gpus names an address where there is no GPU.")
        self._hold(devices, request, observe=site.observe_only)
        # Another job's Prolog may have run meanwhile, and found no lease of this one to end.
        if own & set(self._share()):
            self.restore()

    def account(self, step: Callable[[], None]) -> None:
        """Take one step of accounting, if the site wants it. Whatever goes wrong is only noted."""
        try:
            if Site.load_or_empty().accounting:
                step()
        except Exception as error:
            self.skip(f"The job is not accounted for. {_reason(error)}")

    def lease(self) -> Entry | None:
        return self._journal.own(self._id)

    def restore(self) -> None:
        self._end(self._id + BACKSTOP_SUFFIX)
        self._end(self._id)

    def end(self) -> None:
        self._end(self._tenancy.id)
        self.restore()

    def skip(self, reason: str) -> None:
        self.skipped.append(reason)
        self._log([Change(action="skipped", note=reason)])

    def _hold(self, devices: Sequence[Device], request: Setting, *, observe: bool) -> None:
        settings = [without_raising([each], clamped(each, request))[0][0] for each in devices]
        if changed := {str(setting) for setting in settings if setting != request}:
            self.skip(
                f"The request ({request}) is past the limits, and became: {'; '.join(sorted(changed))}."
            )
        lease = Lease(devices, self._owner, self._id)
        if observe:
            self._log(lease.preview(settings))
        else:
            lease.change_each(settings)

    def _share(self) -> list[str]:
        """This job's sockets that other living jobs use too. Their caps there end, not to slow this job."""
        shared: list[str] = []
        for other in filter(lambda entry: entry.owner.kind == "slurm-job", self._journal.current()):
            common = [claim.key for claim in self._tenancy.claims if other.claim_on(claim.key)]
            if common and other.id != self._tenancy.id:
                shared += common
                for suffix in (BACKSTOP_SUFFIX, ""):
                    lease = self._journal.own(other.id.removesuffix(_TENANCY) + suffix)
                    if lease and lease.is_on(common):
                        self._end(lease.id)
        return list(dict.fromkeys(shared))

    def _end(self, lease_id: str) -> None:
        if self._journal.own(lease_id):
            with self._journal.locked():
                if entry := self._journal.own(lease_id):
                    site = Site.load_or_empty()
                    undo(entry, finder(site, self._journal), site, self._journal)

    def _log(self, changes: Sequence[Change]) -> None:
        log(self._journal, Entry(id=self._id, owner=self._owner, claims=[]), changes)


def _reason(error: Exception) -> str:
    return str(error) if isinstance(error, ComppowError | OSError) else repr(error)


def _owner(environment: Mapping[str, str]) -> Owner | None:
    job_id = environment.get("SLURM_JOB_ID", "")
    if not re.fullmatch(r"[0-9]{1,20}", job_id):
        return None
    user = ascii(environment.get("SLURM_JOB_USER") or environment.get("SLURM_JOB_UID") or "unknown")[1:-1]
    return Owner(kind="slurm-job", user=user, job_id=job_id, slurm_conf=environment.get("SLURM_CONF"))
