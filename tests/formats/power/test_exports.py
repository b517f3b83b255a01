"""Files of monitoring tools and energy meters, each written here the way that its tool's source writes it."""

import csv
import io
import json
import re
import shlex

import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from comppow.analysis.energy import energy_j
from comppow.operations.importing.files import import_files
from tests.rigs.importing import energies, warned
from tests.rigs.printed_reports import ROCM_TABLE, printed

START_S = 1_741_082_400


def by_gpu(reading):
    tracks = reading.content.tracks
    return {(each.gpu.host, each.gpu.id): pytest.approx(energy_j(each.samples, "total")) for each in tracks}


def as_csv(*rows):
    text = io.StringIO()
    csv.writer(text, quoting=csv.QUOTE_NONNUMERIC).writerows(rows)
    return text.getvalue()


def suggested(message):
    """The values of the `--map` options in a message, as a shell would pass them."""
    return [shlex.split(each)[0] for each in re.findall(r"--map ((?:'[^']*'|\"'\"|[\w=])+)", message)]


def omnistat(metrics, labels=("instance", "card")):
    """As `export_metrics` in omnistat/query.py builds it. `metrics` gives each one's value by its labels."""
    frames = []
    for metric, values in metrics.items():
        rows = [
            (pd.Timestamp(START_S + at, unit="s"), *key, float(value))
            for at in (0, 10, 20)
            for key, value in values.items()
        ]
        frame = pd.DataFrame(rows, columns=["timestamp", *labels, metric]).set_index(["timestamp", *labels])
        frame = frame.unstack(list(labels))
        frames.append(frame.set_axis(frame.columns.set_names("metric", level=0), axis=1))
    return pd.concat(frames, axis=1).to_csv()


CARDS = [("n1", "0"), ("n1", "1"), ("n2", "0")]
OMNISTAT = omnistat(
    {
        "rocm_utilization_percentage": dict.fromkeys(CARDS, 90),
        "rocm_average_socket_power_watts": dict(zip(CARDS, (500, 0, 400), strict=True)),
    }
)


@pytest.mark.parametrize("columns", [[], ["power=rocm_average_socket_power_watts"]])
@pytest.mark.parametrize("separator", ",;")
def test_omnistat_gives_each_hosts_cards_without_the_second_die(files, columns, separator):
    reading = files.read(OMNISTAT.replace(",", separator), *columns)
    assert by_gpu(reading) == {("n1", "0"): 10_000, ("n2", "0"): 8000}
    assert set(reading.content.tracks[0].samples["compute_activity_pct"]) == {90}


def test_omnistats_vendor_counters_are_read_and_its_other_files_are_named_by_their_metrics(files):
    vendor = omnistat(
        {"omnistat_vendor_accel_power_watts": {("n1", "2", "cray"): 450}}, ("instance", "accel", "vendor")
    )
    assert by_gpu(files.read(vendor)) == {("n1", "2"): 9000}
    assert "'rocm_xgmi_total_read_kilobytes'" in files.refusal(
        omnistat({"rocm_xgmi_total_read_kilobytes": {CARDS[0]: 5}})
    )


def test_grafanas_series_join_across_pods_and_keep_their_formatted_units(files):
    title = 'DCGM_FI_DEV_POWER_USAGE{{Hostname="{}", gpu="0", pod="{}"}}'.format
    text = as_csv(
        ["Time", title("a", "x"), title("a", "y"), title("b", "z")],
        ["2025-03-04 10:00:00", "300 W", "", "1.2 kW"],
        ["2025-03-04 10:00:30", "300 W", "", "1.2 kW"],
        ["2025-03-04 10:01:00", "", "300 W", "1.2 kW"],
    )
    for content in (text, ("sep=,\r\n" + text).encode("utf-16")):
        assert by_gpu(files.read(content)) == {("a", "0"): 18_000, ("b", "0"): 72_000}


@pytest.mark.parametrize(
    "titles",
    [
        ['nvidia_smi_power_draw_watts{uuid="a"}', 'nvidia_smi_power_draw_watts{uuid="b"}'],
        ['{Hostname="n", gpu="0"}', '{Hostname="n", gpu="1"}'],
        ['{instance="a"}', '{instance="b"}'],
        ["node-a GPU 0", "node-b GPU 0"],
        ["0", "1"],
        ["it's left", "a,b=x"],
    ],
)
def test_the_map_that_a_refusal_suggests_reads_every_gpu(files, titles):
    text = as_csv(["Time", *titles], *([(START_S + at) * 1000, "300 W", "200 W"] for at in range(4)))
    message = files.refusal(text)
    assert "column 2" not in message
    assert list(by_gpu(files.read(text, *suggested(message))).values()) == [900, 600]


@pytest.mark.parametrize(
    ("titles", "unit"), [(["gpu0", "gpu1", "gpu2"], ""), (["GPU 0", "GPU 1", "GPU 0"], " W")]
)
def test_no_gpu_of_an_unclear_legend_is_left_out(files, titles, unit):
    text = as_csv(
        ["Time", *titles], *([START_S + at, *(f"{w}{unit}" for w in (300, 200, 100))] for at in (0, 1))
    )
    energies_j = by_gpu(files.read(text, *suggested(files.refusal(text))))
    assert list(energies_j.values()) == [300, 200, 100]


def test_a_share_of_the_limit_is_not_offered_as_watts(files):
    text = as_csv(["Relative Time (Process)", "a - system/gpu.0.powerPercent"], [0, 50], [15, 50])
    assert "'powerPercent'. If one is power in watts, name it as in --map power=METRIC" in files.refusal(text)


def test_a_legend_of_gpus_with_formatted_watts_needs_no_map(files):
    text = as_csv(["Time", "GPU 0", "GPU 1"], *([(START_S + at) * 1000, "300 W", "200 W"] for at in range(4)))
    assert files.energies(text) == {"0": 900, "1": 600}


def test_bare_milliwatts_are_asked_about_for_every_gpu_at_once(files):
    lines = ["time_s,gpu0_power,gpu1_power,gpu1_clock_mhz", "0,2800,2500,900", "2,2800,2500,900"]
    message = files.refusal(lines)
    assert "milliwatts" in message
    reading = files.read(lines, *suggested(message))
    assert energies(reading) == {"0": 5.6, "1": 5}
    assert ["clock_mhz" in each.samples for each in reading.content.tracks] == [False, True]


@pytest.mark.parametrize("per_joule", [1e3, 1e6, 1 / 3600, 1 / 3.6e6])
def test_the_unit_that_is_suggested_for_bare_energy_gives_a_gpus_power(files, per_joule):
    lines = [
        "time_s,gpu0_energy,gpu1_energy",
        *(f"{at},{300 * at * per_joule},{at * 200 * per_joule}" for at in range(4)),
    ]
    assert files.energies(lines, *suggested(files.refusal(lines))) == {"0": 900, "1": 600}


def test_a_chart_of_wandb_runs_keeps_them_apart_and_skips_the_bands(files):
    titles = [
        f"{run} - system/gpu.0.powerWatts{band}" for run in ("a - 1", "b") for band in ("", "__MIN", "__MAX")
    ]
    rows = [
        [at, *(["300", "1", "999", "", "", ""] if at % 2 else ["", "", "", "200", "1", "999"])]
        for at in range(6)
    ]
    reading = files.read(as_csv(["Relative Time (Process)", *titles], *rows))
    assert by_gpu(reading) == {("a - 1", "0"): 1200, ("b", "0"): 800}
    assert "2 runs" in warned(reading)


def test_wandbs_events_count_a_gpu_once_and_are_no_sweep(files):
    values = {
        "0.powerWatts": 300,
        "process.0.powerWatts": 300,
        "0.enforcedPowerLimitWatts": 400,
        "1.powerWatts": 50,
    }
    events = [
        {"_runtime": at, "_timestamp": START_S + at}
        | {f"system.gpu.{key}": each for key, each in values.items()}
        for at in (0, 15, 30)
    ]
    for content in (pd.DataFrame(events).to_csv(), list(map(json.dumps, events))):
        reading = files.read(content)
        assert by_gpu(reading) == {(None, "0"): 9000, (None, "1"): 1500}
        assert set(reading.content.tracks[0].samples["power_limit_w"]) == {400}


def zeus(*windows):
    """Windows of a name, a start and a length, on GPUs 2 and 3 at 300 W and 200 W."""
    rows = (
        f"{START_S + start},{name},{length},{300 * length},{200 * length}" for name, start, length in windows
    )
    return ["start_time,window_name,elapsed_time,gpu2_energy,gpu3_energy", *rows]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(1, 30)), min_size=1, max_size=12))
def test_zeus_windows_count_each_moment_once_however_they_nest(files, spans):
    covered = {second for start, length in spans for second in range(start, start + length)}
    reading = files.read(zeus(*(("step", *span) for span in spans)))
    samples = reading.content.tracks[0].samples
    assert energies(reading) == {"2": 300 * len(covered), "3": 200 * len(covered)}
    assert samples["unmeasured_s"].iloc[-1] == max(covered) + 1 - min(covered) - len(covered)


def test_zeus_windows_become_marks(files):
    marks = files.read(zeus(("train", 0, 10), ("eval", 10, 2))).content.marks
    assert list(zip(marks["name"], marks["end_ns"] - marks["start_ns"], strict=True)) == [
        ("train", 10**10),
        ("eval", 2 * 10**9),
    ]


def codecarbon(*runs):
    """Runs of an end, an ID, seconds, the GPUs' kWh, their number and the PUE."""
    header = "timestamp,project_name,run_id,duration,emissions,"
    header += "gpu_power,gpu_energy,energy_consumed,gpu_count,gpu_model,pue"
    row = "2025-03-04T{}:00,demo,{},{},0.01,123,{},2.5,{count},{count} x NVIDIA A40,{}".format
    return [header, *(row(*run[:4], run[5], count=run[4]) for run in runs)]


def test_a_codecarbon_row_is_a_run_and_a_flush_is_not(files):
    runs = [
        ("10:30", "a", 1800, 0.1, 1, 1),
        ("11:00", "a", 3600, 0.25, 1, 1),
        ("15:00", "b", 1800, 0.15, 1, 1.5),
    ]
    reading = files.read(codecarbon(*runs))
    (track,) = reading.content.tracks
    assert energies(reading) == {"0": 0.35 * 3.6e6}
    assert (track.gpu.model, track.samples["unmeasured_s"].iloc[-1]) == ("A40", 3.5 * 3600)


def test_the_time_between_two_codecarbon_files_gets_no_energy(files, store):
    paths = [files.write(codecarbon((f"{end}:00", "a", 3600, 0.25, 1, 1)), f"{end}.csv") for end in (11, 13)]
    (gpu,) = import_files(store, paths).document()["gpus"]
    assert (gpu["energy_j"]["total"], gpu["mean_power_w"]) == pytest.approx((1.8e6, 250))


def test_codecarbons_sum_is_shared_among_its_gpus_as_an_estimate(files):
    reading = files.read(codecarbon(("11:00", "a", 3600, 1, 4, 1)))
    assert energies(reading) == dict.fromkeys("0123", 900_000)
    assert reading.content.tracks[0].sensor.origin == "estimated"


def test_codecarbon_without_a_gpu_is_refused_and_map_names_another_energy(files):
    lines = codecarbon(("11:00", "a", 3600, 0.0, "", 1))
    assert "measured no GPU" in files.refusal(lines)
    assert files.energies(lines, "energy=energy_consumed") == {"0": 9e6}
    assert files.energies(lines, "power=gpu_power") == {"0": 123 * 3600}


def test_a_mapped_counter_outranks_the_power_beside_it(files):
    lines = ["time_s,power_w,used_j", *(f"{at},50,{300 * at}" for at in range(5))]
    assert files.energies(lines, "energy=used_j") == {"0": 1200}


JETSONS = {
    "AGX Orin": (
        "GR3D_FREQ 90%@[900,900] " + "cv0@-256C " * 40 + "gpu@50.5C VDD_GPU_SOC 12000mW/9000mW NC 0mW/0mW",
        {"VDD_GPU_SOC_w": 12, "clock_mhz": 900, "temperature_c": 50.5},
    ),
    "AGX Xavier": ("GR3D_FREQ 90% GPU@-256C GPU 4500/100 CV 0/0", {"GPU_w": 4.5, "CV_w": 0}),
    "Nano": (
        "IRAM 0/252kB(lfb 252kB) GR3D_FREQ 90%@76 POM_5V_IN 3100/3000 POM_5V_GPU 160/160",
        {"total_w": 3.1, "POM_5V_IN_w": 3.1, "POM_5V_GPU_w": 0.16, "clock_mhz": 76},
    ),
    "Thor": (
        "GR3D_FREQ 90% gpu@53C/60C VDD_GPU 23000mW/20000mW/30000mW",
        {"VDD_GPU_w": 23, "temperature_c": 53},
    ),
}
TEGRA_START = "RAM 2000/8000MB (lfb 4x4MB) SWAP 0/1978MB (cached 0MB) CPU [10%@1200,off] "


@pytest.mark.parametrize("board", JETSONS)
def test_tegrastats_keeps_each_rail_under_its_name_with_and_without_times(files, board):
    line, expected = JETSONS[board]
    assert "--interval" in files.refusal([TEGRA_START + line] * 3)
    bare = files.samples([TEGRA_START + line] * 3, interval_s=1)
    stamped = files.samples([f"03-04-2025 10:00:0{at} {TEGRA_START}{line}" for at in range(3)])
    assert list(stamped.pop("time_ns") - bare.pop("time_ns")) == [START_S * 10**9] * 3
    for samples in (bare, stamped):
        assert samples.iloc[0].to_dict() == pytest.approx(expected | {"compute_activity_pct": 90})


def test_a_rail_keeps_its_name_from_the_log_to_the_exports(files, cli):
    path = files.write([f"03-04-2025 10:00:0{at} {TEGRA_START}VDD_GPU_SOC 12000mW/1mW" for at in range(3)])
    energies_j = cli("import", path, "--json").json["energy_j"]
    assert (energies_j["VDD_GPU_SOC"], energies_j["total"]) == (24, None)
    for target in ("csv", "perfetto"):
        cli("export", path.name, "--to", target, "--output", files.folder / target)
        assert "VDD_GPU_SOC_w" in (files.folder / target).read_text()


def test_tegrastats_rows_within_a_second_are_spread_over_it(files):
    lines = [f"03-04-2025 10:00:0{at // 4} {TEGRA_START}VDD_IN 5000mW/5000mW" for at in range(3, 14)]
    assert list(files.samples(lines)["time_ns"]) == [
        START_S * 10**9 + at * 250_000_000 for at in range(3, 14)
    ]


def test_sruns_labels_are_taken_off_and_tell_nodes_apart(files):
    lines = printed(ROCM_TABLE).splitlines()
    plain = by_gpu(files.read(lines))
    assert by_gpu(files.read([f"0: {line}" for line in lines])) == plain
    both = files.read(["starting", *(f"{task:2}: {line}" for line in lines for task in (0, 10)), " 3: hello"])
    assert by_gpu(both) == {
        (f"task {task}", gpu): joules for task in (0, 10) for (_, gpu), joules in plain.items()
    }


def test_rocm_smis_node_id_is_no_host(files):
    lines = ["device,Average Graphics Package Power (W),Node ID", "card0,200.0,1", "card1,300.0,2"]
    assert by_gpu(files.read(lines * 2, interval_s=1)) == {(None, "0"): 200, (None, "1"): 300}


def test_one_runs_total_is_no_log(files):
    assert "one run of a sweep" in files.refusal('{"energy": 3000.0, "step": 20}')


def test_a_column_of_many_gpus_is_told_from_one_that_numbers_the_rows(files):
    rows = [f"{at + gpu / 1000},{gpu},300" for at in (0, 2) for gpu in range(256)]
    assert files.energies(["time_s,gpu,power_w", *rows]) == {str(gpu): 600 for gpu in range(256)}
    assert files.energies(["time_s,index,power.draw [W]", *(f"{at},{at},300" for at in range(256))]) == {
        "0": 76_500
    }


def test_4096_gpus_named_by_uuid_are_read_and_one_more_is_refused(files):
    def log(count):
        rows = (f"{START_S + at},n{gpu // 8},GPU-{gpu:08x}-0,300" for at in (0, 10) for gpu in range(count))
        return ["timestamp,hostname,uuid,power.draw [W]", *rows]

    tracks = files.read(log(4096)).content.tracks
    assert len({each.gpu.id for each in tracks}) == len(tracks) == 4096
    assert "more than 4,096 GPUs" in files.refusal(log(4097))


def test_nested_zeus_windows_keep_their_marks_and_their_own_energy(files, store):
    windows = [(2, "forward", 1, 600), (2, "step", 4, 1800), (10, "step", 4, 2200), (0, "epoch", 20, 5200)]
    rows = (f"{START_S + start},{name},{length},{joules}" for start, name, length, joules in windows)
    path = files.write(["start_time,window_name,elapsed_time,gpu0_energy", *rows])
    document = import_files(store, [path]).document()
    assert document["energy_j"]["total"] == pytest.approx(5200)
    assert {each["name"]: (each["count"], round(each["energy_j"])) for each in document["marks"]} == {
        "epoch": (1, 5200),
        "step": (2, 4000),
        "forward": (1, 600),
    }


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(1, 10), st.integers(0, 5000)), max_size=12))
def test_the_outermost_zeus_window_gives_the_total_whatever_those_within_it_read(files, inner):
    rows = (f"{START_S + start},step,{min(length, 10 - start)},{joules}" for start, length, joules in inner)
    lines = ["start_time,window_name,elapsed_time,gpu0_energy", f"{START_S},epoch,10,3000", *rows]
    assert files.energies(lines) == {"0": 3000}


def runs_on_machines(*runs):
    """Runs of an end in minutes, a length in minutes, watts and a model."""
    rows = (
        f"{pd.Timestamp(START_S + 60 * end, unit='s').isoformat()},run{at},{60 * length},0.1,"
        f"{watts * length / 60_000},9,1,1 x NVIDIA {model}"
        for at, (end, length, watts, model) in enumerate(runs)
    )
    return ["timestamp,run_id,duration,emissions,gpu_energy,energy_consumed,gpu_count,gpu_model", *rows]


def test_codecarbon_runs_of_other_models_or_at_one_time_are_on_other_machines(files, store):
    runs = [(60, 60, 350, "H100"), (70, 60, 350, "H100"), (80, 20, 60, "H100"), (90, 90, 30, "T4")]
    path = files.write(runs_on_machines(*runs, (140, 60, 350, "H100")))
    document = import_files(store, [path]).document()
    gpus = document["gpus"]
    assert [gpu["model"] for gpu in gpus] == ["H100", "H100", "T4"]
    assert [gpu["energy_j"]["total"] for gpu in gpus] == pytest.approx(
        [350 * 3600 + 60 * 1200, 2 * 350 * 3600, 30 * 5400]
    )
    assert document["findings"] == []
    assert "overlap" in document["warnings"][0]


@pytest.mark.parametrize(
    "runs",
    [
        [(60, 60, 700, "H100"), (120, 60, 90, "H100"), (180, 60, 700, "H100")],
        [(60, 60, 500, "H100"), (60, 59, 90, "H100")],
    ],
    ids=["in turn", "at once"],
)
def test_the_mean_power_of_runs_shows_no_stall_no_limit_and_no_idle_gpu(files, store, runs):
    assert import_files(store, [files.write(runs_on_machines(*runs))]).document()["findings"] == []


def test_files_of_different_gpu_models_are_not_joined(files, store):
    paths = [
        files.write(runs_on_machines((end, 60, 100, model)), f"{model}.csv")
        for end, model in ((60, "T4"), (130, "A40"))
    ]
    assert {gpu["model"] for gpu in import_files(store, paths).document()["gpus"]} == {"T4", "A40"}


def test_codecarbons_dates_may_be_a_spreadsheets_serials(files):
    lines = codecarbon(("12:00", "a", 3600, 0.25, 1, 1), ("18:00", "b", 3600, 0.25, 1, 1))
    saved = (
        "\n".join([*lines, ""])
        .replace("2025-03-04T12:00:00", "45720.5")
        .replace("2025-03-04T18:00:00", "45720.75")
    )
    pd.testing.assert_frame_equal(files.samples(saved), files.samples(lines))


def emptied(text, column, first_row):
    rows = [line.split(",") for line in text.splitlines()]
    return [
        ",".join("" if at == column and n >= first_row else cell for at, cell in enumerate(row))
        for n, row in enumerate(rows)
    ]


def test_omnistat_without_its_first_column_is_refused_for_that(files):
    assert "`timestamp` in its first column" in files.refusal(emptied(OMNISTAT, 0, 1))


@pytest.mark.parametrize("first_row", [0, 1, 4])
def test_an_empty_column_of_omnistats_costs_only_its_own_series(files, first_row):
    assert by_gpu(files.read(emptied(OMNISTAT, 1, first_row))) == {("n1", "0"): 10_000, ("n2", "0"): 8000}
