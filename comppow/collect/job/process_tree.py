"""Ending a process that we started, with its descendants."""

import signal
import time
from contextlib import suppress

import psutil

_UNKILLABLE_S = 5.0
"""A process inside a hung driver outlives even SIGKILL."""


def end_tree(root: int, grace_s: float) -> None:
    """SIGTERM all, and SIGKILL what is left after `grace_s`. Launchers put ranks in groups of their own."""
    tree = _with_descendants({psutil.Process(root)})
    _signal(tree, signal.SIGTERM)
    _signal(tree, signal.SIGCONT)
    kill_s = time.monotonic() + grace_s
    # Not `psutil.wait_procs`, which would take the exit status that the caller waits for.
    while tree and time.monotonic() < kill_s + _UNKILLABLE_S:
        if time.monotonic() >= kill_s:
            _signal(tree, signal.SIGKILL)
        time.sleep(0.05)
        tree = _with_descendants(tree)


def _with_descendants(known: set[psutil.Process]) -> set[psutil.Process]:
    """Those of `known` that still run, and their descendants."""
    tree: set[psutil.Process] = set()
    for process in known:
        with suppress(psutil.Error):
            if process not in tree and process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                tree |= {process, *process.children(recursive=True)}
    return tree


def _signal(processes: set[psutil.Process], number: int) -> None:
    for process in processes:
        with suppress(psutil.Error):
            process.send_signal(number)
