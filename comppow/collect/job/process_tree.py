"""Ending a process that we started, with its descendants."""

import signal
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

from comppow.collect.job.srun import signal_tasks, sruns_among

_POLL_S = 0.05
_UNKILLABLE_S = 5.0
"""A process inside a hung driver outlives even SIGKILL."""


def end_trees(roots: Iterable[psutil.Process], grace_s: float) -> None:
    """SIGTERM all, and SIGKILL what is left after `grace_s`. Launchers put ranks in groups of their own.

    An srun's tasks get both signals in its place.
    """
    tree = _with_descendants(set(roots))
    sruns = sruns_among(tree)
    # A script hears first, or it would go on to its next line when its srun ends.
    _terminate(tree - _with_descendants(sruns))
    _terminate(_with_descendants(sruns - signal_tasks(sruns, signal.SIGTERM)))
    tree = _outliving(tree, grace_s)
    if sruns := sruns_among(tree):
        # SIGTERM makes srun kill its tasks, which SIGKILL would leave running.
        _signal(tree - _with_descendants(sruns), signal.SIGKILL)
        _terminate(sruns)
        tree = _outliving(tree, _UNKILLABLE_S)
    end_s = time.monotonic() + _UNKILLABLE_S
    while tree and time.monotonic() < end_s:
        _signal(tree, signal.SIGKILL)
        tree = _outliving(tree, _POLL_S)


def sruns_under(root: int) -> set[psutil.Process]:
    """The sruns among a process and its descendants."""
    with suppress(psutil.Error):
        return sruns_among(_with_descendants({psutil.Process(root)}))
    return set()


def _outliving(tree: set[psutil.Process], wait_s: float) -> set[psutil.Process]:
    """Not `psutil.wait_procs`, which would take the exit status that the caller waits for."""
    end_s = time.monotonic() + wait_s
    while tree and time.monotonic() < end_s:
        time.sleep(_POLL_S)
        tree = _with_descendants(tree)
    return tree


def _terminate(processes: set[psutil.Process]) -> None:
    _signal(processes, signal.SIGTERM)
    _signal(processes, signal.SIGCONT)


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
