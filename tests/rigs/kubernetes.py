"""A real API server, scheduler and controller manager on loopback. Nodes are only objects: no pod runs."""

import json
import secrets
import subprocess
from contextlib import ExitStack, contextmanager

from tests import needs
from tests.rigs.ports import free_ports
from tests.rigs.waiting import until


class Cluster:
    def __init__(self, folder):
        self.folder = folder
        self.pids = []

    def attempt(self, *arguments, stdin=None):
        own = [f"--kubeconfig={self.folder}/kubeconfig", f"--cache-dir={self.folder}/cache"]
        command = [needs.program("kubectl"), *own, *map(str, arguments)]
        return subprocess.run(command, input=stdin, capture_output=True, text=True, timeout=120, check=False)

    def kubectl(self, *arguments, stdin=None):
        done = self.attempt(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *arguments):
        return json.loads(self.kubectl("get", *arguments, "--output=json"))

    def add_node(self, name):
        capacity = {"cpu": "64", "memory": "512Gi", "pods": "110", "amd.com/gpu": "8"}
        status = {"capacity": capacity, "allocatable": capacity}
        node = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}, "status": status}
        self.kubectl("create", "--filename=-", stdin=json.dumps(node))


@contextmanager
def kubernetes_cluster(folder):
    names = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "openssl")
    programs = {name: needs.program(name) for name in names}
    client_port, peer_port, port = free_ports(3)
    client, peer = (f"http://127.0.0.1:{each}" for each in (client_port, peer_port))
    _write_credentials(folder, port, programs["openssl"])
    cluster = Cluster(folder)
    with ExitStack() as stack:

        def start(name, flags):
            command = [programs[name], *(f"--{flag}={value}" for flag, value in flags.items())]
            with open(folder / f"{name}.log", "wb") as log:
                process = subprocess.Popen(
                    command, cwd=folder, stdin=subprocess.DEVNULL, stdout=log, stderr=log
                )
            cluster.pids.append(process.pid)
            stack.callback(process.wait)
            stack.callback(process.kill)

        etcd = {"listen-client-urls": client, "advertise-client-urls": client, "listen-peer-urls": peer}
        start("etcd", etcd | {"initial-advertise-peer-urls": peer, "initial-cluster": f"default={peer}"})
        server = {
            "etcd-servers": client,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "secure-port": port,
            "endpoint-reconciler-type": "none",
            "cert-dir": "certificates",
            "service-account-key-file": "accounts.key",
            "service-account-signing-key-file": "accounts.key",
            "service-account-issuer": f"https://127.0.0.1:{port}",
            "token-auth-file": "tokens.csv",
            "authorization-mode": "RBAC",
            "service-cluster-ip-range": "127.1.0.0/24",
            "allow-privileged": "true",
            "disable-admission-plugins": "ServiceAccount,TaintNodesByCondition",
        }
        start("kube-apiserver", server)
        # The server answers well before it is healthy, and the controller manager waits only 10 s for that.
        until(lambda: cluster.attempt("get", "--raw=/readyz").returncode == 0, 180)
        until(lambda: cluster.attempt("get", "namespace", "default").returncode == 0)
        component = {
            "kubeconfig": "kubeconfig",
            "secure-port": 0,
            "bind-address": "127.0.0.1",
            "leader-elect": "false",
        }
        start("kube-scheduler", component)
        start("kube-controller-manager", component | {"controllers": "job,daemonset"})
        yield cluster


def _write_credentials(folder, port, openssl):
    token = secrets.token_hex(16)
    subprocess.run(
        [openssl, "genrsa", "-out", folder / "accounts.key", "2048"], capture_output=True, check=True
    )
    (folder / "tokens.csv").write_text(f"{token},admin,1,system:masters\n")
    server = {"server": f"https://127.0.0.1:{port}", "certificate-authority": "certificates/apiserver.crt"}
    configuration = {
        "apiVersion": "v1",
        "kind": "Config",
        "clusters": [{"name": "test", "cluster": server}],
        "users": [{"name": "admin", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}],
        "current-context": "test",
    }
    (folder / "kubeconfig").write_text(json.dumps(configuration))
