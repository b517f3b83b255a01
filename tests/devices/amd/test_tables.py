import re
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.core.errors import DeviceError
from comppow.devices.amd import gpu_metrics
from comppow.devices.amd.pm_metrics import layout, trust

# File offsets in layouts A, B and C, by `offsetof` on the kernel's headers.
OFFSETS = {
    "temperature": ("I", 20, 24, 24),
    "memory_temperature": ("I", 28, 32, 32),
    "power_limit": ("I", 56, 60, 60),
    "power": ("I", 64, 68, 64),
    "stamp": ("Q", 68, 72, 68),
    "socket": ("Q", 76, 80, 76),
    "ccd": ("Q", 84, 88, None),
    "xcd": ("Q", 92, 96, 84),
    "iod": ("Q", 100, 104, 92),
    "hbm": ("Q", 108, 112, 100),
    "memory_clock": ("I", 128, 128, 116),
    "busy": ("Q", 1304, 524, 400),
    "bandwidth": ("Q", 1312, 532, 408),
    "memory_busy": ("Q", 1324, 544, 420),
    "limited_ticks": ("I", 1368, 588, 464),
    "hot_ticks": ("I", 1372, 592, 468),
}
CLOCK_SUMS = (196, 196, 184)
CLOCKS, LINKS = (1388, 608, 484), (1612, 736, 516)
VERSIONS = [
    ((13, 0, 6), 0x557000, 0),
    ((13, 0, 14), 0x5551000, 0),
    ((13, 0, 12), 0x561DFF, 1),
    ((13, 0, 12), 0x561E00, 2),
]


def blank_table(ip, firmware):
    return bytearray(
        struct.pack("<HHIII", 2316, 0, ip[0] << 24 | ip[1] << 16 | ip[2] << 8, firmware, 17) + bytes(2300)
    )


def parse(data):
    return layout.choose_layout(bytes(data)).parse(bytes(data))


@pytest.mark.parametrize(("ip", "firmware", "column"), VERSIONS)
@given(values=st.lists(st.integers(1, 2**32 - 1), min_size=47, max_size=47))
def test_each_layout_is_chosen_as_the_driver_does_and_read_at_its_offsets(ip, firmware, column, values):
    data, expected = blank_table(ip, firmware), {"ccd": 0}
    for value, (field, (code, *offsets)) in zip(values, OFFSETS.items(), strict=False):
        if offsets[column]:
            expected[field] = value << 20 if code == "Q" else value
            struct.pack_into(f"<{code}", data, offsets[column], expected[field])
    struct.pack_into("<8I", data, CLOCKS[column], *values[15:23])
    struct.pack_into("<16Q", data, LINKS[column], *values[23:39])
    struct.pack_into("<8Q", data, CLOCK_SUMS[column], *values[39:])
    expected |= {
        "ticks": 0,
        "clocks": tuple(values[15:23]),
        "link": sum(values[23:39]),
        "clock_sums": tuple(values[39:]),
    }
    assert parse(data)._asdict() == expected


def test_the_reference_table_gives_its_stated_energies(reference):
    table = parse((reference / "amd/made-up/pm_metrics_mi300x.bin").read_bytes())
    joules = [counts * layout.JOULES_PER_COUNT for counts in (table.socket, table.xcd, table.iod, table.hbm)]
    assert joules == [1_000_000, 600_000, 250_000, 150_000]


def test_a_real_mi300a_table_passes_the_checks_only_with_its_cpu_dies(reference):
    text = (reference / "amd/mi300a-firmware-table.txt").read_text()
    counts = {
        field: round(float(re.search(rf"MTBL_{name}_ENERGY_ACC: (\S+) kJ", text)[1]) * 1000 * 2**16)
        for field, name in {
            "socket": "SOCKET",
            "ccd": "CCD",
            "xcd": "XCD",
            "iod": "AID",
            "hbm": "HBM",
        }.items()
    }
    boot = parse(blank_table((13, 0, 6), 0))
    now = boot._replace(stamp=int(re.search(r"TIMESTAMP_RAW: (\d+)", text)[1]), **counts)
    assert (trust.check_step(boot, now), trust.check_span(boot, now, layout.LAYOUT_A.parts)) == (None, None)
    assert trust.mean_power_w(boot, now) == pytest.approx(57.5, abs=0.1)
    assert "sum to 114%" in trust.check_span(boot, now._replace(ccd=8 * now.ccd), layout.LAYOUT_A.parts)


@given(st.binary(max_size=40), st.booleans(), st.integers(0, 2400))
def test_any_bytes_give_a_table_or_a_reason(noise, with_header, length):
    data = (bytes(blank_table((13, 0, 12), 0)[:16]) * with_header + noise * 2400)[:length]
    with suppress(DeviceError):
        assert len(parse(data).clocks) == 8
    counts = gpu_metrics.energy_counts(b"\0\0\1\x09" * with_header + noise)
    assert counts is None or 0 < counts < 2**64 - 1


@pytest.mark.parametrize("version", ["1.7", "1.8"])
def test_gpu_metrics_gives_the_socket_energy(reference, version):
    data = (reference / f"amd/made-up/gpu_metrics_v{version}.bin").read_bytes()
    assert (gpu_metrics.version(data), gpu_metrics.energy_counts(data)) == (version, 1_000_000 * 2**16)


@pytest.mark.parametrize(("minor", "offset"), [(4, 24), (5, 88), (6, 16)])
def test_older_gpu_metrics_keep_the_energy_elsewhere(minor, offset):
    data = bytearray(bytes([0, 0, 1, minor]) + b"\xff" * 284)
    assert gpu_metrics.energy_counts(data) is None
    struct.pack_into("<Q", data, offset, 12345)
    assert gpu_metrics.energy_counts(data) == 12345


def test_self_describing_gpu_metrics_is_walked_to_its_energy():
    def attribute(kind, number, code, *values):
        return struct.pack(
            f"<Q{len(values)}{code}", 3 << 24 | kind << 20 | number << 10 | len(values), *values
        )

    attributes = [attribute(2, 3, "H", 612), attribute(4, 40, "I", *range(8)), attribute(0, 50, "B", 1, 2, 3)]
    data = struct.pack("<HBBi", 0, 1, 9, 4) + b"".join(attributes) + attribute(6, 7, "Q", 987654321)
    assert gpu_metrics.energy_counts(data) == 987654321
    assert gpu_metrics.energy_counts(data[:-1]) is None
