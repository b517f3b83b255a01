"""Runs as each Python process of a recorded job starts. Any Python may run it, so it keeps to old syntax."""

import os
import sys


def _start():  # type: () -> None
    if sys.version_info[:2] >= (3, 10):  # noqa: UP036
        try:
            __import__("comppow_startup").install()
        except Exception as error:
            sys.stderr.write(
                "comppow: this process's steps and kernels cannot be seen: " + repr(error) + "\n"
            )


def _run_hidden():  # type: () -> None
    """Run the `sitecustomize` that this one hides, if the job has one."""
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError as error:
        if __name__ not in str(error):
            raise
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _start()
    _run_hidden()
