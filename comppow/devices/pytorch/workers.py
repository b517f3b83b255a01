"""The worker processes, one for each GPU, from the runner's side."""

import json
import os
import selectors
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import comppow
from comppow.core.errors import DeviceError

# Loads this copy of comppow without putting the packages beside it in the way of the user's own.
_BOOTSTRAP = """
import sys
if sys.version_info < (3, 10):
    sys.exit("comppow's worker needs Python 3.10 or later.")
from importlib import util
spec = util.spec_from_file_location("comppow", sys.argv.pop(1))
sys.modules["comppow"] = package = util.module_from_spec(spec)
spec.loader.exec_module(package)
from comppow.devices.pytorch.worker import main
main()
"""


class Workers:
    """One process for each of `ranks`, each with a pipe for requests and one for replies."""

    def __init__(self, python: str, env: Mapping[str, str], ranks: Sequence[Mapping[str, Any]]) -> None:
        self._folder = Path(tempfile.mkdtemp(prefix="comppow-"))
        self._processes: list[subprocess.Popen[bytes]] = []
        self._requests: list[int] = []
        self._replies: list[int] = []
        try:
            for rank, options in enumerate(ranks):
                shared = {"rank": rank, "ranks": len(ranks), "rendezvous": str(self._folder / "rendezvous")}
                place = {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": len(ranks)}
                self._start(
                    python, {**env, **{name: str(n) for name, n in place.items()}}, {**options, **shared}
                )
        except OSError as error:
            self.close()
            raise DeviceError(f"Cannot run {python}: {error.strerror}. Check --python.") from error

    def ask(self, request: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Each rank's reply. The first failure is raised at once, since the others may wait for it for ever."""
        for descriptor in self._requests:
            with suppress(BrokenPipeError), open(descriptor, "w", closefd=False) as file:
                print(json.dumps(request), file=file)
        replies: dict[int, dict[str, Any]] = {}
        with selectors.DefaultSelector() as selector:
            for rank, descriptor in enumerate(self._replies):
                selector.register(descriptor, selectors.EVENT_READ, rank)
            while len(replies) < len(self._replies):
                for key, _ in selector.select():
                    replies[key.data] = self._reply(key.data)
                    selector.unregister(key.fd)
        return [replies[rank] for rank in sorted(replies)]

    def close(self) -> None:
        """End the processes, by force after 10 s."""
        for descriptor in self._requests + self._replies:
            os.close(descriptor)
        for process in self._processes:
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                os.killpg(process.pid, signal.SIGKILL)
        self._requests, self._replies, self._processes = [], [], []
        shutil.rmtree(self._folder, ignore_errors=True)

    def _start(self, python: str, env: Mapping[str, str], options: Mapping[str, Any]) -> None:
        (requests, ours), (theirs, replies) = os.pipe(), os.pipe()
        self._requests.append(ours)
        self._replies.append(theirs)
        argument = json.dumps({**options, "requests": requests, "replies": replies})
        try:
            # What a workload prints goes to stderr, since stdout may be carrying JSON.
            process = subprocess.Popen(
                [python, "-u", "-c", _BOOTSTRAP, comppow.__file__, argument],
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=2,
                pass_fds=(requests, replies),
                start_new_session=True,
            )
            self._processes.append(process)
        finally:
            os.close(requests)
            os.close(replies)

    def _reply(self, rank: int) -> dict[str, Any]:
        with open(self._replies[rank], closefd=False) as file:
            line = file.readline()
        if not line.endswith("\n"):
            status = self._processes[rank].wait()
            how = f"status {status}" if status >= 0 else f"signal {-status}"
            raise DeviceError(
                f"PyTorch's process for rank {rank} ended with {how}. Its last words are above."
            )
        reply: dict[str, Any] = json.loads(line)
        if "error" in reply:
            raise DeviceError(reply["error"])
        return reply
