"""The sysfs files of an MI300X node, laid out from the driver's headers and not from comppow's reader."""

import os
import struct
from pathlib import Path

BUSES = (0x05, 0x26, 0x46, 0x65, 0x85, 0xA6, 0xC6, 0xE5)
MI300X, MI300X_VF = 0x74A1, 0x74B5
Q10, Q16 = 2**10, 2**16
HBM_PEAK_GB_S = 5325


def pci_address(index):
    return f"0000:{BUSES[index]:02x}:00.0"


def device_folder(root, index):
    return Path(root) / "devices/pci0000:00" / pci_address(index)


def hwmon_folder(root, index):
    return device_folder(root, index) / "hwmon" / f"hwmon{index}"


def clock_limits(low=500, high=2100):
    return f"OD_SCLK:\n0: {low}Mhz\n1: {high}Mhz\nOD_MCLK:\n0: 900Mhz\n1: 1300Mhz\n"


def make_tree(root, count=8, *, device_id=MI300X):
    """Everything but live values. On its own, this is a node whose tables never change."""
    root = Path(root)
    for folder in ("class/net", "class/scsi_host", "class/drm", "class/hwmon", "bus/pci/drivers/amdgpu"):
        (root / folder).mkdir(parents=True)
    _write(root / "module/amdgpu", {"initstate": "live", "version": "6.14.14"})
    _kfd_node(root, 0, 0, {"cpu_cores_count": 96, "simd_count": 0, "location_id": 0, "drm_render_minor": 0})
    for index in range(count):
        _make_gpu(root, index, device_id)
    return root


def _make_gpu(root, index, device_id):
    device, unique_id, minor = device_folder(root, index), 0x1122334455667700 + index, 128 + 8 * index
    files = {
        "vendor": "0x1002",
        "device": f"{device_id:#06x}",
        "subsystem_vendor": "0x1002",
        "subsystem_device": f"{device_id:#06x}",
        "revision": "0x00",
        "class": "0x120000",
        "uevent": f"DRIVER=amdgpu\nPCI_ID=1002:{device_id:04X}\nPCI_SLOT_NAME={pci_address(index)}",
        "unique_id": f"{unique_id:016x}",
        "product_name": "AMD Instinct MI300X OAM",
        "vbios_version": "113-M3000100-102",
        "gpu_busy_percent": "0",
        "pp_dpm_sclk": "0: 500Mhz\n1: 2100Mhz *",
        "pp_dpm_mclk": "0: 900Mhz\n1: 1100Mhz\n2: 1200Mhz\n3: 1300Mhz *",
        "pp_od_clk_voltage": clock_limits().rstrip(),
        "power_dpm_force_performance_level": "auto",
        "current_compute_partition": "SPX",
        "available_compute_partition": "SPX, DPX, QPX, CPX",
        "current_memory_partition": "NPS1",
    }
    _write(device, files)
    _write(device / "fw_version", {"smc_fw_version": "0x00557000"})
    caps = {"power1_cap": 750_000_000, "power1_cap_default": 750_000_000, "power1_cap_max": 750_000_000}
    sensors = {"name": "amdgpu", "power1_label": "PPT", "power1_input": 140_000_000, "power1_cap_min": 0}
    _write(hwmon_folder(root, index), sensors | caps)
    (device / "pm_metrics").write_bytes(pm_metrics())
    (device / "gpu_metrics").write_bytes(gpu_metrics())
    for name in (f"card{8 * index}", f"renderD{minor}"):
        (device / "drm" / name).mkdir(parents=True)
        _link(device / "drm" / name / "device", device)
        _link(root / "class/drm" / name, device / "drm" / name)
    _link(root / "class/hwmon" / f"hwmon{index}", hwmon_folder(root, index))
    _link(root / "bus/pci/devices" / pci_address(index), device)
    _link(root / "bus/pci/drivers/amdgpu" / pci_address(index), device)
    _link(device / "driver", root / "bus/pci/drivers/amdgpu")
    properties = {"cpu_cores_count": 0, "simd_count": 1216, "simd_per_cu": 4, "gfx_target_version": 90402}
    properties |= {"vendor_id": 0x1002, "device_id": device_id, "location_id": BUSES[index] << 8, "domain": 0}
    properties |= {
        "drm_render_minor": minor,
        "unique_id": unique_id,
        "hive_id": 0,
        "array_count": 32,
        "simd_arrays_per_engine": 1,
        "cu_per_simd_array": 10,
        "num_xcc": 8,
        "max_engine_clk_fcompute": 2100,
    }
    _kfd_node(root, index + 1, 28_851 + index, properties)
    if device_id == MI300X_VF:
        make_virtual(device)


def make_virtual(device, *, writable=()):
    """Turn a GPU into a guest's, whose driver takes writes only to the files named."""
    (device / "device").write_text(f"{MI300X_VF:#06x}\n")
    for file in (device / "pp_od_clk_voltage", *device.glob("hwmon/*/power1_cap")):
        file.chmod(0o644 if file.name in writable else 0o444)


def pm_metrics(*, ticks=5_000_000, parts_j=(6e5, 2.5e5, 1.5e5), socket_j=None, ip=(13, 0, 6), **gauges):
    """The firmware's table in the MI300X's layout. `parts_j` is XCD, IOD and HBM."""
    now = _gauges(gauges)
    table = bytearray(2316)
    struct.pack_into(
        "<HHIII", table, 0, len(table), 0, ip[0] << 24 | ip[1] << 16 | ip[2] << 8, 0x557000, 0x11
    )
    temperatures = (round((now["temperature_c"] - below) * Q10) for below in (0, 8, 10))
    struct.pack_into("<4I", table, 16, ticks % 2**32, *temperatures)
    struct.pack_into(
        "<3I", table, 56, round(now["power_cap_w"] * Q10), 750 * Q10, round(now["power_w"] * Q10)
    )
    energies = (sum(parts_j) if socket_j is None else socket_j, 0, *parts_j)
    struct.pack_into("<6Q", table, 68, ticks * 100_000, *(round(joules * Q16) for joules in energies))
    struct.pack_into("<3I", table, 120, 2100 * Q10, 1800 * Q10, 1300 * Q10)
    struct.pack_into("<8Q", table, 196, *[round(now["clock_sum_mhz"] * Q10)] * 8)
    # Accumulators add their gauge once a tick: percent, GB/s and percent.
    memory_gb_s = now["hbm_bytes"] / 1e6
    struct.pack_into(
        "<IIQQIQ",
        table,
        1296,
        round(now["busy_pct"] * Q10),
        round(now["memory_pct"] * Q10),
        round(now["busy_s"] * 1e5 * Q10),
        round(memory_gb_s * Q10),
        HBM_PEAK_GB_S * Q10,
        round(100 * memory_gb_s / HBM_PEAK_GB_S * Q10),
    )
    struct.pack_into("<I", table, 1368, now["limited_ticks"] % 2**32)
    struct.pack_into("<I", table, 1372, round(now["hot_ticks"]) % 2**32)
    struct.pack_into("<8I", table, 1388, *[round(now["clock_mhz"] * Q10)] * 8)
    link_kb = [0, *[round(now["link_bytes"] / 7 / 1024 * Q10)] * 7]
    struct.pack_into("<16Q", table, 1612, *link_kb, *link_kb)
    return table


def published(table):
    """A simulated GPU's table as keywords for the two files. Their power and clock are the lagging spot ones."""
    names = ("power_cap_w", "temperature_c", "busy_pct", "memory_pct", "clock_sum_mhz")
    values = {
        name: getattr(table, name) for name in (*names, "busy_s", "hbm_bytes", "link_bytes", "limited_ticks")
    }
    return values | {"power_w": table.spot_power_w, "clock_mhz": table.spot_clock_mhz}


def gpu_metrics(*, ticks=5_000_000, socket_j=1e6, boot_ns=0, **gauges):
    """The driver's table, version 1.7."""
    now = _gauges(gauges)
    table = bytearray(b"\xff" * 2208)
    temperatures = (round(now["temperature_c"] - below) for below in (0, 10, 8))
    levels = (round(now[name]) for name in ("power_w", "busy_pct", "memory_pct"))
    struct.pack_into("<HBB6H", table, 0, len(table), 1, 7, *temperatures, *levels)
    counters = (round(socket_j * Q16), boot_ns, ticks % 2**32, 0, now["limited_ticks"] % 2**32)
    struct.pack_into("<3Q3I", table, 16, HBM_PEAK_GB_S, *counters)
    struct.pack_into("<Q8H", table, 288, ticks * 100_000, *[round(now["clock_mhz"])] * 8)
    struct.pack_into("<H", table, 336, 1300)
    return table


_IDLE = {
    "power_w": 140,
    "power_cap_w": 750,
    "clock_mhz": 132,
    "temperature_c": 40,
    "clock_sum_mhz": 0,
    "hot_ticks": 0,
}
_IDLE |= dict.fromkeys(["busy_pct", "memory_pct", "busy_s", "hbm_bytes", "link_bytes", "limited_ticks"], 0)


def _gauges(given):
    return _IDLE | given


def _kfd_node(root, number, gpu_id, properties):
    node = root / "class/kfd/kfd/topology/nodes" / str(number)
    text = "\n".join(f"{name} {value}" for name, value in properties.items())
    _write(node, {"gpu_id": gpu_id, "name": "ip discovery" if gpu_id else "", "properties": text})
    (node / "io_links").mkdir()
    if gpu_id:
        link = {"type": 2, "node_from": number, "node_to": 0, "weight": 20, "flags": 1}
        link |= {"min_bandwidth": 0, "max_bandwidth": 64000}
        _write(
            node / "io_links/0", {"properties": "\n".join(f"{name} {value}" for name, value in link.items())}
        )


def _write(folder, files):
    folder.mkdir(parents=True, exist_ok=True)
    for name, value in files.items():
        (folder / name).write_text(f"{value}\n")


def _link(path, target):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(target, path.parent))
