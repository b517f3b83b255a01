import errno
import json
import math
import os
from array import array

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.core.errors import StoreError
from comppow.core.gpu import SensorInfo
from comppow.store.spool import writer as spool_writer
from comppow.store.spool.folders import Spool, live_spools
from comppow.store.spool.reader import read_spool
from comppow.store.spool.writer import SpoolWriter
from tests.rigs.spools import START_NS, append_steady, open_spool


def samples(writer, track=0, **options):
    return read_spool(writer.folder, **options).tracks[track].samples


def test_tracks_come_back_by_index_with_their_notes(tmp_path):
    writer = open_spool(tmp_path, ["10", "2"])
    for track in writer.state.tracks:
        track.sensor = SensorInfo(source="hwmon", notes=("No counters.",))
    append_steady(writer, 0, 0, 50, power_w=700)
    append_steady(writer, 1, 0, 50, power_w=140)
    writer.flush()

    recording = read_spool(writer.folder)
    assert [track.gpu.id for track in recording.tracks] == ["2", "10"]
    assert [track.samples["total_j"].iloc[-1] for track in recording.tracks] == pytest.approx([6.86, 34.3])
    assert recording.warnings == ("GPUs 2, 10: No counters.",)


def test_a_signal_is_missing_where_a_block_lacks_it(tmp_path):
    writer = open_spool(tmp_path)
    writer.append(
        0, {"time_ns": array("q", [1, 2]), "device_ns": array("q", [11, 12]), "xcd_j": array("d", [5, 6])}
    )
    writer.append(0, {"time_ns": array("q", [3])})
    writer.append(
        0, {"time_ns": array("q", [4]), "device_ns": array("q", [14]), "clock_mhz": array("f", [900])}
    )
    writer.flush()

    frame = samples(writer)
    assert frame["device_ns"].tolist() == [11, 12, 13, 14]
    np.testing.assert_array_equal(frame["xcd_j"], [5, 6, math.nan, math.nan])
    np.testing.assert_array_equal(frame["clock_mhz"], [math.nan, math.nan, math.nan, 900])


def test_time_still_rises_when_the_hosts_clock_is_set_back(tmp_path):
    writer = open_spool(tmp_path)
    writer.append(0, {"time_ns": array("q", [10, 20, 15, 18, 25]), "total_j": array("d", [0, 1, 2, 3, 4])})
    writer.flush()
    assert samples(writer).to_dict("list") == {"time_ns": [10, 20, 25], "total_j": [0, 1, 4]}


@given(st.lists(st.integers(1, 40), min_size=1, max_size=12), st.integers(0, 200), st.integers(2, 60))
def test_a_tail_or_a_thinned_read_is_part_of_the_whole(tmp_path, sizes, since_ms, max_rows):
    writer = open_spool(tmp_path, ["0", "1"])
    for first, size in zip(np.cumsum([0, *sizes]), sizes, strict=False):
        append_steady(writer, 1, first, size)
        append_steady(writer, 0, first, size)
    writer.flush()
    every = [START_NS + row * 10**6 for row in range(sum(sizes))]

    tail = samples(writer, since_ns=START_NS + since_ms * 10**6)
    assert ([] if tail is None else tail["time_ns"].tolist()) == every[since_ms:]
    thin = samples(writer, max_rows=max_rows)["time_ns"].tolist()
    assert (len(thin), thin[0], thin[-1]) == (min(max_rows, len(every)), every[0], every[-1])
    assert set(thin) <= set(every)
    writer.close()


def test_a_tail_reads_none_of_what_came_before(tmp_path, monkeypatch):
    writer = open_spool(tmp_path)
    for block in range(2000):
        append_steady(writer, 0, 10 * block, 10)
    writer.flush()
    read, sizes = os.pread, []
    monkeypatch.setattr(os, "pread", lambda *arguments: sizes.append(arguments[1]) or read(*arguments))

    assert len(samples(writer, since_ns=START_NS + 19_980 * 10**6)) == 20
    assert sum(sizes) < (writer.folder / "samples").stat().st_size / 200


@given(st.sampled_from(["samples", "index"]), st.floats(0, 1))
def test_a_spool_cut_anywhere_gives_its_whole_blocks(tmp_path, name, share):
    writer = open_spool(tmp_path)
    for block in range(8):
        append_steady(writer, 0, 5 * block, 5)
    writer.flush()
    size = (writer.folder / name).stat().st_size
    os.truncate(writer.folder / name, int(size * share))

    frame = samples(writer)
    rows = int(size * share) // (size // 8) * 5
    assert ([] if frame is None else frame["total_j"].tolist()) == pytest.approx(
        [0.5 * n for n in range(rows)]
    )
    writer.close()


@given(st.sampled_from(["samples", "index"]), st.floats(0, 0.999), st.integers(1, 255))
def test_a_damaged_byte_costs_a_block_at_most_and_never_gives_a_false_sample(tmp_path, name, share, flip):
    writer = open_spool(tmp_path)
    for block in range(4):
        append_steady(writer, 0, 5 * block, 5)
    writer.flush()
    content = bytearray((writer.folder / name).read_bytes())
    content[int(len(content) * share)] ^= flip
    (writer.folder / name).write_bytes(content)

    frame = samples(writer)
    assert len(frame) >= 15
    assert frame["total_j"].tolist() == pytest.approx((frame["time_ns"] - START_NS) / 2e6)
    writer.close()


@pytest.mark.parametrize(("base_j", "energy_j", "warned"), [(0, 54.5, False), (-50, 9, True), (1e6, 9, True)])
def test_counters_join_across_a_restart(tmp_path, base_j, energy_j, warned):
    first = open_spool(tmp_path)
    append_steady(first, 0, 0, 10)
    first.flush()
    second = SpoolWriter(first.folder)
    second.state.restarts += 1
    append_steady(second, 0, 100, 10, base_j=base_j)
    second.flush()

    track = read_spool(first.folder).tracks[0]
    assert track.samples["total_j"].iloc[-1] == pytest.approx(energy_j)
    assert bool(track.sensor.notes) == warned


@pytest.mark.parametrize("room", [10**6, 2000])
def test_a_full_disk_delays_samples_and_in_time_thins_them(tmp_path, monkeypatch, room):
    writer = open_spool(tmp_path)
    write = os.pwrite

    def refuse(descriptor, content, offset):
        write(descriptor, content[:7], offset)
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(spool_writer, "MAX_PENDING_BYTES", room)
    with monkeypatch.context() as full:
        full.setattr(os, "pwrite", refuse)
        for block in range(100):
            append_steady(writer, 0, 10 * block, 10)
            writer.flush()
        assert (writer.failure, samples(writer)) == ("No space left on device", None)
    writer.flush()

    frame = samples(writer)
    assert frame["total_j"].iloc[[0, -1]].tolist() == [0, 499.5]
    assert len(frame) == 1000 if room > 2000 else len(frame) <= 130
    assert bool(read_spool(writer.folder).warnings) == (room == 2000)


def test_a_spool_is_live_until_its_last_holder_lets_go(tmp_path):
    writer = open_spool(tmp_path, name="night run")
    assert [spool.name for spool in live_spools(tmp_path)] == ["night run"]
    writer.close()
    assert live_spools(tmp_path) == []


def test_a_newer_a_damaged_and_a_finished_spool_each_say_so(tmp_path):
    writer = open_spool(tmp_path)
    spool = Spool(writer.folder)
    (spool.path / "state.json").write_text("{")
    with pytest.raises(StoreError, match="damaged"):
        read_spool(spool.path)
    (spool.path / "header.json").write_text(json.dumps({"spool_version": 2}))
    with pytest.raises(StoreError, match="format 2"):
        read_spool(spool.path)
    spool.remove()
    with pytest.raises(StoreError, match="no longer running"):
        read_spool(spool.path)


def test_a_devices_own_integers_are_scaled_as_they_are_read(tmp_path):
    writer = open_spool(tmp_path, ["0"])
    columns = {
        "time_ns": array("q", [1]),
        "total_j": array("Q", [2**50 + 1]),
        "clock_mhz": array("I", [2150400]),
    }
    writer.append(0, columns, {"total_j": 2**-16, "clock_mhz": 1 / 1024})
    writer.flush()
    samples = read_spool(writer.folder).tracks[0].samples
    assert (samples["total_j"].item(), samples["clock_mhz"].item()) == (2**34 + 2**-16, 2100)


def test_a_shared_stores_spool_folder_is_open_to_its_group(tmp_path):
    tmp_path.chmod(0o2770)
    assert open_spool(tmp_path).folder.parent.stat().st_mode & 0o7777 == 0o2770
