"""A real two-node Slurm on loopback, with comppow's Prolog and Epilog over made-up GPUs.

With `users`, jobs can be submitted by the unprivileged USERS. With `database`, slurmdbd runs and sacct works.

`cluster.environment()` lets sbatch, and comppow, reach it. A job finds its node's GPUs through
COMPPOW_SYSFS, COMPPOW_JOURNAL, COMPPOW_SITE and ROCM_PATH, which a TaskProlog sets.
"""

import os
import shlex
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests import needs
from tests.rigs import emulated_job, fake_amdsmi
from tests.rigs.cappable_node import CappableNode
from tests.rigs.emulated_node import emulated_node
from tests.rigs.ports import free_ports
from tests.rigs.users import as_user, public_python
from tests.rigs.waiting import until

NAMES = ("n1", "n2")
USERS = ("daemon", "nobody")
"""Accounts that every Debian system has."""
_SHIPPED = Path(__file__).parents[2] / "dashboards"

# Clusters of parallel tests see each other's steps in /proc, so each numbers its jobs from its own port.
_CONFIGURATION = """\
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={ports[0]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
FirstJobId={ports[0]}000
AuthInfo=socket={root}/munge.socket
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/%n/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/%n/slurmd.pid
SlurmctldLogFile={root}/slurmctld.log
SlurmdLogFile={root}/%n/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
KillWait=2
MessageTimeout=60
BatchStartTimeout=120
GresTypes=gpu
PrologFlags=Alloc
Prolog={root}/prolog
Epilog={root}/epilog
TaskProlog={root}/task-prolog
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[1]} CPUs=8 Gres=gpu:mi300x:{gpus}
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port={ports[2]} CPUs=8 Gres=gpu:mi300x:{gpus}
PartitionName=gpu Nodes=n1,n2 Default=YES MaxTime=INFINITE State=UP
"""

_DATABASE_CONFIGURATION = """\
AuthInfo=socket={root}/munge.socket
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
DbdHost=localhost
DbdAddr=127.0.0.1
DbdPort={ports[0]}
SlurmUser=root
PidFile={root}/slurmdbd.pid
LogFile={root}/slurmdbd.log
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StoragePort={ports[1]}
StorageUser=root
"""
_USE_DATABASE = """\
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStoragePort={ports[0]}
AccountingStoragePass={root}/munge.socket
AccountingStorageTRES=gres/gpu
"""


class Cluster:
    def __init__(self, root, nodes):
        self.root = root
        self.nodes = nodes
        """A `CappableNode` by name. Its `write_site` changes the node's policy for the next job."""
        self.pids = []
        self.python = sys.executable
        """An interpreter with comppow, which every user of the cluster may run."""
        self.store = root / "store"

    def environment(self):
        return {"SLURM_CONF": str(self.root / "slurm.conf")}

    def run(self, *command, stdin=None, check=True, user=None):
        done = subprocess.run(
            list(map(str, command)),
            input=stdin,
            env=os.environ | self.environment(),
            cwd=self.root,
            capture_output=True,
            text=True,
            timeout=120,
            **as_user(user),
            check=False,
        )
        assert done.returncode == 0 or not check, done.stderr
        return done.stdout.strip()

    def submit(self, script, *flags, user=None):
        """Returns the job's ID. `script` is what follows the first line."""
        return self.run("sbatch", "--parsable", *flags, stdin=f"#!/bin/sh\n{script}", user=user)

    def job(self, *arguments):
        """A line of shell that works on the job's emulated GPUs; see `emulated_job`."""
        return shlex.join([self.python, emulated_job.__file__, *map(str, arguments)])

    def approve_caps(self, site=""):
        """Let USERS set caps through the shipped gpu-cap and the real sudo. `site` is added to the site files."""
        for name, node in self.nodes.items():
            node.write_site(f'sudo_command = "{self.root / name}/gpu-cap"\n{site}')

    def state(self, job):
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job}", "--format=%T")

    def wait(self, job):
        """The job's final state, once its Epilogs have run."""
        unfinished = ("PENDING", "CONFIGURING", "RUNNING", "COMPLETING")
        return until(lambda: (state := self.state(job)) not in unfinished and state, 150)

    def output(self, job):
        path = self.root / f"slurm-{job}.out"
        return path.read_text() if path.exists() else ""

    def node_states(self):
        return self.run("sinfo", "--noheader", "--Node", "--format=%T", check=False).split()

    def is_quiet(self):
        return not self.run("squeue", "--noheader", check=False)


@contextmanager
def slurm_cluster(gpus=4, *, live=False, users=False, database=False, gres=None):
    """With `live`, each node's GPUs are emulated in real time, and can run `emulated_job`.

    `gres` lists, for each line of gres.conf, the GPUs that it names. By default one line names them all.
    """
    needs.root()
    programs = {name: needs.program(name) for name in ("munged", "mungekey", "slurmctld", "slurmd")}
    with ExitStack() as stack:
        root = Path(
            stack.enter_context(tempfile.TemporaryDirectory(prefix="slurm-", ignore_cleanup_errors=True))
        )
        root.chmod(0o1777 if users else 0o755)
        for name in NAMES if live else ():
            stack.enter_context(emulated_node(root / name / "sys", gpus, prompt_jobs=False))
        cluster = Cluster(root, {name: CappableNode(root / name, gpus, live=live) for name in NAMES})
        if users:
            _admit_users(cluster)
        _configure(cluster, gres or [range(gpus)])
        cluster.run(programs["mungekey"], "--create", f"--keyfile={root}/munge.key")
        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        _start(stack, cluster, programs["munged"], "-F", "--force", f"--socket={root}/munge.socket", *files)
        until((root / "munge.socket").exists)
        if database:
            _start_database(stack, cluster)
        _start(stack, cluster, *_on_loopback(), programs["slurmctld"], "-D", "-c")
        for name in NAMES:
            _start(
                stack, cluster, *_on_loopback(), *_with_sudoers(cluster), programs["slurmd"], "-D", "-N", name
            )
        until(lambda: cluster.node_states() == ["idle", "idle"])
        try:
            yield cluster
        finally:
            cluster.run("scancel", "--partition=gpu", check=False)
            until(cluster.is_quiet)


def _admit_users(cluster):
    cluster.python = public_python(cluster.root / "venv")
    for folder in (cluster.store, *(node.journal for node in cluster.nodes.values())):
        folder.mkdir()
        folder.chmod(0o1777)
    for mailboxes in cluster.root.glob("*/sys/emulator"):
        mailboxes.chmod(0o777)
    needs.program("sudo")
    (cluster.root / "sudoers.d").mkdir()
    library = shlex.join(f"{name}={value}" for name, value in fake_amdsmi.environment().items())
    for name, node in cluster.nodes.items():
        # The shipped files, with this node's paths in place of the usual ones.
        command = node.folder / "gpu-cap"
        script = (
            (_SHIPPED / "gpu-cap")
            .read_text()
            .replace("/opt/comppow/bin/python", f"{library} {cluster.python}")
        )
        command.write_text(script.replace("site cap --", f"site cap --site {node.site} --"))
        command.chmod(0o755)
        rules = (_SHIPPED / "gpu-cap.sudoers").read_text().replace("/usr/local/sbin/gpu-cap", str(command))
        (cluster.root / "sudoers.d" / name).write_text(rules.replace("%gpu-users", "%daemon,%nogroup"))
        (cluster.root / "sudoers.d" / name).chmod(0o440)


def _with_sudoers(cluster):
    """Only a node's jobs see the cluster's rules for sudo. The machine's own stay as they are."""
    rules = cluster.root / "sudoers.d"
    if not rules.exists():
        return []
    return ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/sudoers.d && exec "$@"', str(rules)]


def _configure(cluster, gres):
    root = cluster.root
    count = sum(map(len, gres))
    (root / "slurm.conf").write_text(_CONFIGURATION.format(root=root, ports=free_ports(3), gpus=count))
    lines = []
    for indices in gres:
        minors = [str(128 + 8 * index) for index in indices]
        # Slurm tells a job its GPUs only if they are character devices.
        for minor in minors:
            (root / f"renderD{minor}").symlink_to(os.devnull)
        lines.append(f"NodeName=n[1-2] Name=gpu Type=mi300x File={root}/renderD[{','.join(minors)}]\n")
    (root / "gres.conf").write_text("".join(lines))
    library = shlex.join(f"{name}={value}" for name, value in fake_amdsmi.environment().items())
    node = f"{root}/$SLURMD_NODENAME"
    for hook in ("prolog", "epilog"):
        command = f"{shlex.quote(cluster.python)} -m comppow site {hook} --site {node}/site.toml"
        _script(root / hook, f"exec /usr/bin/env {library} {command} >>{node}/hooks.log 2>&1")
    paths = {"COMPPOW_SYSFS": "sys", "COMPPOW_JOURNAL": "journal", "COMPPOW_SITE": "site.toml"}
    variables = fake_amdsmi.environment() | {name: f"{node}/{path}" for name, path in paths.items()}
    _script(
        root / "task-prolog", "\n".join(f'echo "export {name}={value}"' for name, value in variables.items())
    )
    for each in cluster.nodes.values():
        each.write_site()


def _start_database(stack, cluster):
    """MariaDB on an empty folder, and slurmdbd before it."""
    root, ports = cluster.root, free_ports(2)
    (root / "slurmdbd.conf").write_text(_DATABASE_CONFIGURATION.format(root=root, ports=ports))
    (root / "slurmdbd.conf").chmod(0o600)
    with open(root / "slurm.conf", "a") as file:
        file.write(_USE_DATABASE.format(root=root, ports=ports))
    (root / "database").mkdir()
    files = [
        f"--datadir={root}/database",
        f"--socket={root}/database.socket",
        f"--pid-file={root}/database.pid",
    ]
    access = ["--user=root", "--skip-grant-tables", "--bind-address=127.0.0.1", f"--port={ports[1]}"]
    quick = ["--innodb-log-file-size=8M", "--innodb-flush-log-at-trx-commit=0"]
    _start(stack, cluster, needs.program("mariadbd"), "--no-defaults", *files, *access, *quick)
    until((root / "database.socket").exists)
    _start(stack, cluster, *_on_loopback(), needs.program("slurmdbd"), "-D")
    until(lambda: cluster.run("sacctmgr", "--noheader", "list", "tres", check=False), 120)


def _script(path, body):
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


def _on_loopback():
    """Slurm's daemons listen on the address of the host's name, so they may need a name of their own."""
    if socket.gethostbyname(socket.gethostname()).startswith("127."):
        return []
    return ["unshare", "--uts", "sh", "-c", 'hostname localhost && exec "$@"', "sh"]


def _start(stack, cluster, *command):
    with open(cluster.root / "daemons.log", "ab") as log:
        process = subprocess.Popen(
            command, env=os.environ | cluster.environment(), stdin=subprocess.DEVNULL, stdout=log, stderr=log
        )
    cluster.pids.append(process.pid)
    stack.callback(process.wait)
    stack.callback(process.kill)
