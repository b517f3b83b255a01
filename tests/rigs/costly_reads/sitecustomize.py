"""On PYTHONPATH, this makes each read of a firmware table wait as a real one does: 115 to 160 us on an MI355X."""

import os
import time

_pread = os.pread


def pread(descriptor, size, offset):
    if os.readlink(f"/proc/self/fd/{descriptor}").endswith("_metrics"):
        until_s = time.perf_counter() + 150e-6
        while time.perf_counter() < until_s:  # The driver polls for the firmware's answer.
            pass
    return _pread(descriptor, size, offset)


if __name__ == "sitecustomize":
    os.pread = pread
