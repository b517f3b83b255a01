"""Power caps that are moved between GPUs never add up to more than before, however the lease ends."""

import json
import subprocess
import sys

import pytest

from comppow.control.lease import hold
from comppow.core.errors import ControlError
from comppow.core.setting import Setting
from tests.rigs.holders import abandon
from tests.rigs.waiting import until

MOVED = [640, 560, 600]
# It notes the sum of the driver's files after each write, and fails for a GPU with a file named after the value.
COMMAND = """#!/bin/sh
device=%(sysfs)s/bus/pci/devices/$1
[ ! -e "$device/refuse-$2" ] || exit 1
for file in "$device"/hwmon/*/power1_cap; do echo "${2}000000" >"$file"; done
cat %(sysfs)s/bus/pci/devices/*/hwmon/*/power1_cap | awk '{ sum += $1 } END { print sum / 1e6 }' >>%(sums)s
"""
HOLDER = """
import json, sys
from comppow.control.lease import hold
from comppow.core.setting import Setting
from comppow.devices.factory import open_node
with hold(open_node("amd").devices, Setting()) as lease:
    lease.change_each([Setting(power_cap_w=watts) for watts in json.loads(sys.argv[1])])
    print("holding", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def sums_w(node):
    """Three GPUs at 600 W. Gives the sum of their caps after each write so far, by any process."""
    script, sums = node.folder / "set-cap", node.folder / "sums"
    script.write_text(COMMAND % {"sysfs": node.sysfs, "sums": sums})
    script.chmod(0o755)
    node.write_site(f'[commands.power_cap_w]\nset = ["{script}", "{{pci}}", "{{value}}"]')
    for index in range(3):
        node.preset(index, power_cap_w=600)
    return lambda: [float(line) for line in sums.read_text().split()]


def move(lease, caps_w):
    lease.change_each([Setting(power_cap_w=watts) for watts in caps_w])


def caps_w(node):
    return [node.power_cap_w(index) for index in range(3)]


def test_caps_fall_before_others_rise_in_each_move_and_in_the_restore(node, devices, sums_w):
    with hold(devices, Setting()) as lease:
        for wanted in (MOVED, [None, None, None], [560, 600, 640], [620, 600, 580], [560, 600, 640]):
            move(lease, wanted)
            assert caps_w(node) == [watts or 600 for watts in wanted]
    assert (caps_w(node), max(sums_w())) == ([600] * 3, 1800)


@pytest.mark.parametrize("watched", [True, False])
def test_a_killed_holders_caps_are_restored_in_that_order_too(node, cli, sums_w, watched):
    command = [sys.executable, "-c", HOLDER, json.dumps([560, 600, 640])]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"holding\n"
        if watched:
            process.kill()
        else:
            abandon(node, process)
            cli("restore")
    until(lambda: not node.entries())
    assert (caps_w(node), max(sums_w())) == ([600] * 3, 1800)


def test_a_move_that_fails_halfway_is_taken_back_within_the_sum(node, devices, sums_w):
    (node.device(2) / "refuse-620").touch()
    with hold(devices, Setting()) as lease:
        with pytest.raises(ControlError, match="GPU 2"):
            move(lease, [620, 560, 620])
        assert caps_w(node) == [600] * 3
    assert max(sums_w()) == 1800


def test_no_cap_goes_back_up_while_a_raised_one_cannot_come_down(node, devices, cli, sums_w):
    refusals = [node.device(2) / "refuse-620", node.device(1) / "refuse-600"]
    for path in refusals:
        path.touch()
    with pytest.raises(ControlError, match=r"GPU 0's power cap stays low"), hold(devices, Setting()) as lease:  # noqa: PT012
        with pytest.raises(ControlError, match="GPU 2"):
            move(lease, [560, 620, 620])
        assert caps_w(node) == [560, 620, 600]
    assert caps_w(node) == [560, 620, 600]
    refusals[1].unlink()
    cli("restore")
    assert (caps_w(node), max(sums_w()), node.entries()) == ([600] * 3, 1800, [])
