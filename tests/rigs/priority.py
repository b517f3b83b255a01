"""Keeping real-time rigs punctual while parallel tests fill the CPUs. Where that is not allowed, nothing changes.

Linux shares the CPUs between sessions first, and niceness counts only within one. Slurm starts a session for each
step and hook, so a rig needs a session of its own, with a niceness of its own (see "autogroup" in sched(7)).
"""

import os
from contextlib import contextmanager, suppress
from pathlib import Path

_FAVOURED = -10


def favour(pid):
    """Put a process ahead of other tests' work, and its session too if it leads one."""
    _set_niceness(pid, _FAVOURED)


@contextmanager
def favoured():
    """The same for this process and for those that it starts meanwhile."""
    pid, before = os.getpid(), os.getpriority(os.PRIO_PROCESS, 0)
    _set_niceness(pid, min(before, _FAVOURED))
    try:
        yield
    finally:
        _set_niceness(pid, before)


def _set_niceness(pid, niceness):
    with suppress(OSError):
        os.setpriority(os.PRIO_PROCESS, pid, niceness)
        if os.getsid(pid) == pid:
            Path(f"/proc/{pid}/autogroup").write_text(str(niceness))
