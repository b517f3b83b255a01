"""Ending a process that we started, with its descendants."""

import os
import signal
import time
from contextlib import suppress
from typing import NamedTuple


class _Process(NamedTuple):
    pid: int
    started: int
    """With the ID, this names a process for good: IDs alone are used again."""


def end_tree(root: int, grace_s: float) -> None:
    """SIGTERM all, and SIGKILL what is left after `grace_s`. Launchers put ranks in groups of their own."""
    parents = _parents()
    tree = _grown({process for process in parents if process.pid == root}, parents)
    _signal(tree, signal.SIGTERM)
    _signal(tree, signal.SIGCONT)
    kill_s = time.monotonic() + grace_s
    # A process inside a hung driver outlives even SIGKILL.
    while (tree := _grown(tree, _parents())) and time.monotonic() < kill_s + 5:
        if time.monotonic() >= kill_s:
            _signal(tree, signal.SIGKILL)
        time.sleep(0.05)


def _grown(known: set[_Process], parents: dict[_Process, int]) -> set[_Process]:
    """Those of `known` that still run, and their descendants."""
    tree = new = known & parents.keys()
    while new:
        pids = {process.pid for process in new}
        new = {process for process, parent in parents.items() if parent in pids} - tree
        tree = tree | new
    return tree


def _parents() -> dict[_Process, int]:
    found = {}
    for name in filter(str.isdecimal, os.listdir("/proc")):
        with suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
            fields = file.read().rpartition(b")")[2].split()
            if fields[0] != b"Z":
                found[_Process(int(name), int(fields[19]))] = int(fields[1])
    return found


def _signal(processes: set[_Process], number: int) -> None:
    for process in processes:
        with suppress(OSError):
            os.kill(process.pid, number)
