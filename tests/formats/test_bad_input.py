"""Input past the limits, and damaged input."""

import gzip
import os
import random

import pandas as pd
import pytest

from comppow.core.errors import InputError
from comppow.formats.files import MAX_BYTES
from comppow.operations.importing.files import import_files
from tests.rigs.printed_reports import AMD_METRIC, NVIDIA_SCREEN, ROCM_TABLE, printed

SEEDS = [
    "timestamp, index, power.draw [W], clocks_event_reasons.active\n"
    + "".join(f"2025/03/14 09:26:{at // 2:02}.250, {at % 2}, 1{at}.25 W, 0x04\n" for at in range(8)),
    "".join(f"2025/03/14 09:26:{at // 2:02}.00{at % 2}, {40 + at % 2 * 9}, 1{at}.25 W\n" for at in range(12)),
    "".join(f" 20250314, 09:26:0{at}, 0, 62, 36, 42, 0, 0, 0, -\n" for at in range(4)),
    "#Entity POWER TOTEC\nID W mJ\n" + "".join(f"GPU 0 100.5 {at}00000\n" for at in range(5)),
    "Timestamp,gpu,socket_power,gfx_0_clk,gpu,socket_power,gfx_0_clk\n1741944413,0,1,2,1,30,4\n1741944414,0,5,6,1,70,8\n",
    '[{"timestamp": 1741944413, "gpu": 0, "power": {"socket_power": {"value": 612, "unit": "W"}}}]\n' * 3,
    'Fri Mar 14 09:26:53 UTC 2025\n{"card0": {"Average Graphics Package Power (W)": "61.0"}}\n' * 3,
    'timestamp device\n1741944413.1 17.000\nM 0.1 "start"\n1741944413.3 19.000\nM 0.3 "end"\n',
    'name,host,gpu,stream,start_us,duration_us\n"a, b",n,0,7,1741944413000000,5.5\nc,n,1,7,1741944413000010,6\n',
    "model;batch_size;gpu;freq;time;power\na;8;A40;1400;0,5;300\na;8;A40;1000;0,6;200\na;16;A40;1000;1,2;210\n",
    "date,time,host,xcd_j,energy_j\n14.03.2025,09:26:53,n,1,100\n14.03.2025,09:26:54,n,90,300\n14.03.2025,09:26:55,n,5,10\n",
    "cap_w,duration_s,tok/s,avg_w\n300,60,100,290\n200,60,80,198\n150,61,50,149\n",
    "cap_w,tflops,avg_w,xcd_j\n300,100,290,5\n200,80,198,4\n",
    "".join(f"09:26:0{at} GPU 0: Power: 1{at}.5 W, Temp: 60 C\n" for at in range(5)),
    "name,walltime,gpu0_energy,gpu1_energy,tokens\na_300W,0:01:00,9000,9000,70\na_200W,0:01:00,6000,6000,50\n",
    '{"tune_params_keys": ["nvml_gr_clock"], "cache": {"9": {"nvml_gr_clock": 900, "time": 2, "ps_energy": 0.3}}}',
    "metric,rocm_average_socket_power_watts,rocm_energy_joules\ninstance,n,n\ncard,0,0\ntimestamp,,\n"
    + "".join(f"2025-03-14 09:26:0{at},300.0,{300 * at}\n" for at in range(5)),
    '"Wall Time","a - system/gpu.0.powerWatts"\n' + "".join(f"174194441{at}000,300\n" for at in range(4)),
    "start_time,window_name,elapsed_time,gpu0_energy\n1741944410,a,2.0,600\n1741944411,b,4.0,1200\n",
    "timestamp,run_id,duration,emissions,gpu_energy,energy_consumed,gpu_count,pue\n"
    "2025-03-14T09:26:53,a,60,0.1,0.01,0.02,2,1.0\n2025-03-14T10:26:53,b,60,0.1,0.01,0.02,1,1.0\n",
    "".join(
        f"0: 03-14-2025 09:26:0{at // 2} RAM 1/2MB (lfb 1x4MB) VDD_IN 5000mW/5000mW\n" for at in range(6)
    ),
    printed(AMD_METRIC),
    printed(NVIDIA_SCREEN),
    printed(ROCM_TABLE),
]
SPLINTERS = [
    *(bytes([each]) for each in b',;\t \n\r"#-.:0{}[]e\0\xff'),
    *(
        each.encode()
        for each in (
            "N/A",
            "1e999",
            "9" * 30,
            "1e-320",
            "nan",
            "²",
            "٣",
            "\\ud800",
            "gpu",
            "time",
            "µs",
            "99:99",
        )
    ),
]


def damaged(content, rng):
    data = bytearray(content)
    for _ in range(rng.choice([1, 1, 2, 4, 10])):
        at, length = rng.randrange(len(data) + 1), rng.choice([0, 1, 1, 3, 20])
        other = rng.randrange(len(data) + 1)
        data[at : at + length] = rng.choice(
            [b"", rng.choice(SPLINTERS), rng.choice(SPLINTERS), data[other : other + 30]]
        )
    return bytes(data[: rng.randrange(len(data) + 1)] if rng.random() < 0.1 else data)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("seed", range(len(SEEDS) + 2))
def test_damaged_files_give_an_item_or_a_message(files, store, seed):
    parquet = pd.DataFrame({"time_s": [0.0, 1.0], "power_w": [100, 200]}).to_parquet()
    content = [*map(str.encode, SEEDS), gzip.compress(SEEDS[0].encode(), mtime=0), parquet][seed]
    rng = random.Random(seed)
    for attempt in range(int(os.environ.get("COMPPOW_FUZZ_CASES", "15"))):
        path = files.write(damaged(content, rng) if attempt else content)
        try:
            item = import_files(store, [path], interval_s=1 if seed == 3 else None)
        except InputError as error:
            outcome = attempt and str(path) in str(error)
        else:
            outcome = item.tables
        assert outcome, path.read_bytes()


@pytest.mark.parametrize("filler", [b"\0", b"\n", b"1", b"1,100\n", b" "])
@pytest.mark.parametrize("start", [b"time_s,power_w\n0,100\n", b'[{"time_s": 0, "power_w": 100},'])
def test_a_gzip_that_expands_without_end_is_refused(files, start, filler):
    endless = gzip.compress(start) + gzip.compress(filler * 2**22) * 2000
    assert "limit" in files.refusal(endless)


def test_a_file_over_the_size_limit_is_refused_unread(files):
    path = files.write("time_s,power_w\n")
    os.truncate(path, MAX_BYTES + 1)
    assert "16 GiB" in files.refusal(path)


def test_a_cut_gzip_keeps_its_whole_lines(files):
    lines = "time_s,power_w\n" + "".join(f"{at},100\n" for at in range(5000))
    reading = files.read(gzip.compress(lines.encode())[:-2000])
    samples = reading.content.tracks[0].samples
    assert 2000 < len(samples) < 5000
    assert set(samples["total_w"]) == {100}
    assert "gzip ends early" in reading.content.warnings[0]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (b"\n\n", "empty"),
        (b"time_s,power_w\n", "no rows"),
        (b"Dear reader,\nthis is a letter.\n", "not a power log"),
        (bytes(range(256)) * 8, "binary"),
        (b"PK\x03\x04" + bytes(30), "damaged archive or workbook"),
        (b"city,people\nOslo,700000\n", "no power or energy column"),
        (
            b"timestamp, power.draw [W]\n2025/03/14 09:26:53.000, [N/A]\n2025/03/14 09:26:54.000, [N/A]\n",
            "[N/A]",
        ),
        (b'{"a":' * 5000, "JSON"),
    ],
    ids=range(9),
)
def test_an_empty_or_unrelated_file_gets_one_message(files, content, cause):
    assert cause in files.refusal(content)


def test_a_pipe_is_refused_without_waiting_for_it(files):
    os.mkfifo(files.folder / "pipe")
    assert "not a regular file" in files.refusal(files.folder / "pipe")
