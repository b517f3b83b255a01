"""Leases on made-up MI300Xs: 200 seeded killings, and what a change costs beside the bare write."""

import os
import sys
import tempfile
import time
from statistics import median

from comppow.control.lease import hold
from comppow.control.registration import LOGGED_IN_FULL
from comppow.core.setting import Setting
from comppow.devices.factory import open_node
from tests.rigs.cappable_node import CappableNode
from tests.rigs.killings import VICTIMS, kill_one, prepare

RUNS = 200
CLOCKS_MHZ = (1200, 1600) * 250


def killings(runs):
    results = []
    for seed in range(runs):
        with tempfile.TemporaryDirectory() as folder:
            node = CappableNode(folder, 3)
            prepare(node)
            results.append(kill_one(node, seed))
    for victim in VICTIMS:
        own = [each for each in results if each.victim == victim]
        delays_s = [each.unaided_s for each in own if each.unaided_s is not None]
        how = f"unaided, in {max(delays_s):.2f} s at most (limit 2 s)" if delays_s else "by `comppow restore`"
        print(
            f"{victim:>8}: {sum(each.restored for each in own)} of {len(own)} restored {how}; "
            f"{sum(each.was_changed for each in own)} were hit with caps changed"
        )
    return all(each.restored for each in results)


def median_s(write):
    times_s = []
    for clock_mhz in CLOCKS_MHZ:
        start = time.perf_counter()
        write(clock_mhz)
        times_s.append(time.perf_counter() - start)
    return median(times_s)


def cost_of_a_change():
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(CappableNode(folder, 8).environment())
        devices = open_node("amd").devices
        controls = [device.open_control() for device in devices]
        with hold(devices, Setting(clock_mhz=1600)) as lease:
            for clock_mhz in CLOCKS_MHZ[:LOGGED_IN_FULL]:
                lease.change(Setting(clock_mhz=clock_mhz))
            bare_s = median_s(lambda mhz: [control.set("clock_mhz", mhz) for control in controls])
            leased_s = median_s(lambda mhz: lease.change(Setting(clock_mhz=mhz)))
    print(f"A clock change on 8 GPUs: {leased_s / bare_s:.2f} times the bare writes ({bare_s * 1e3:.1f} ms)")


if __name__ == "__main__":
    print("Emulated driver files and a stand-in for amdsmi; no real GPU.")
    clean = killings(int(sys.argv[1]) if sys.argv[1:] else RUNS)
    cost_of_a_change()
    sys.exit(0 if clean else "Some settings were not restored.")
