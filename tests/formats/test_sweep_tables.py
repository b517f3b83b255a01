import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from comppow.core.setting import Setting
from tests.rigs.importing import warned

TIDY = [
    "workload,clock_mhz,time_s,energy_j",
    "a,1400,0.5,150",
    "a,1000,0.6,120",
    "b,1400,2,500",
    "b,1000,2.1,420",
]


def points(reading):
    return [
        (
            point.workload,
            point.setting.clock_mhz or point.setting.power_cap_w,
            pytest.approx(point.measurement.time_s),
            pytest.approx(point.measurement.energy_j),
        )
        for point in reading.content.points
    ]


def test_a_tidy_table(files):
    reading = files.read(TIDY)
    assert points(reading) == [
        ("a", 1400, 0.5, 150),
        ("a", 1000, 0.6, 120),
        ("b", 1400, 2, 500),
        ("b", 1000, 2.1, 420),
    ]
    assert not warned(reading)


@pytest.mark.parametrize(
    "lines",
    [
        ["App,Frequency (GHz),Latency (ms),Avg Power (W)", "a,1.4,500,300", "a,1.0,600,200"],
        ["benchmark,sm_clock,runtime_us,energy_mJ", "a,1400,500000,150000", "a,1000,600000,120000"],
        ["model;freq;time;energy", "a;1400000000;0,5 s;0,15 kJ", "a;1000000000;600 ms;120 J"],
        [
            "timestamp,workload,clock_mhz,time_s,energy_j",
            "1741944413,a,1400,0.5,150",
            "1741944499,a,1000,0.6,120",
        ],
        '[{"workload": "a", "clock_mhz": 1400, "time_s": 0.5, "energy_j": 150},\n'
        '{"workload": "a", "clock_mhz": 1000, "time_s": 0.6, "energy_j": 120}]',
    ],
)
def test_authors_columns_and_units(files, lines):
    assert points(files.read(lines)) == [("a", 1400, 0.5, 150), ("a", 1000, 0.6, 120)]


def test_one_unnamed_workload_is_called_after_its_file(files):
    lines = ["clock_mhz,time_s,power_w", "1400,1.0,300", "1200,1.1,250", "1000,1.3,200"]
    assert points(files.read(files.write(lines, "resnet.csv")))[2] == ("resnet", 1000, 1.3, 260)


def test_parameters_part_workloads_and_repeats_do_not(files):
    rows = [
        f"net,{batch},{tile},{run},{clock},1.{run},200"
        for batch in (8, 16)
        for tile in (1, 2)
        for run in (1, 2)
        for clock in (900, 1400)
    ]
    lines = ["model,batch_size,tile,run,clock_mhz,time_s,energy_j", *rows]
    assert {row[0] for row in points(files.read(lines))} == {
        f"net-batchsize{batch}-tile{tile}" for batch in (8, 16) for tile in (1, 2)
    }
    assert {row[0] for row in points(files.read(lines, "workload=model"))} == {"net"}


def test_a_row_of_totals_and_a_slip_of_case_make_no_workloads(files):
    reading = files.read([*TIDY[:-1], TIDY[-1].upper(), "Total,4800,5.2,1190"])
    assert ([row[0] for row in points(reading)], reading.dropped_rows) == (["a", "a", "b", "b"], 1)


def test_repeats_that_cannot_be_repeats_are_reported(files):
    assert "differ widely" in warned(files.read([line.partition(",")[2] for line in TIDY]))


def test_gpu_models_are_kept_apart(files):
    rows = [f"a,{model},{cap},1,200" for model in ("A40", "V100") for cap in (150, 250)]
    sweep = files.read(["workload,gpu,power_limit,time_s,energy_j", *rows]).content
    assert [(point.workload, point.gpu) for point in sweep.points] == [("a", "A40")] * 2 + [("a", "V100")] * 2


def test_an_empty_setting_is_the_default_and_a_broken_one_is_dropped(files):
    reading = files.read([*TIDY[:3], "a,,0.5,160", "a,#REF!,0.5,160", "a,900,0,160", "a,900,0.7,n/a"])
    assert [point.setting for point in reading.content.points] == [
        Setting(clock_mhz=1400),
        Setting(clock_mhz=1000),
        Setting(),
    ]
    assert reading.dropped_rows == 3


def test_units_that_give_an_impossible_power_are_asked_for(files):
    lines = ["workload,clock,time,energy", "a,1400,500000,150", "a,1000,600000,120"]
    assert "--map time_us=" in files.refusal(lines)
    assert points(files.read(lines, "time_us=time"))[0] == ("a", 1400, 0.5, 150)


@pytest.mark.parametrize(
    ("row", "told"), [("500,150", "'time' as milliseconds"), ("0.5,150000", "'energy' as millijoules")]
)
def test_bare_thousandths_are_told_by_the_power_that_they_give(files, row, told):
    reading = files.read(["workload,clock,time,energy", f"a,1400,{row}", f"a,1000,{row}"])
    assert points(reading)[0] == ("a", 1400, 0.5, 150)
    assert told in warned(reading)


@pytest.mark.parametrize(
    ("column", "missing"), [(1, "clock or power cap"), (2, "its time"), (3, "energy or mean power")]
)
def test_a_missing_column_is_named(files, column, missing):
    lines = [",".join(cell for at, cell in enumerate(line.split(",")) if at != column) for line in TIDY]
    assert missing in files.refusal(lines)


@pytest.mark.parametrize(
    ("published", "tidy", "workloads", "names"),
    [
        ("perseus-gpt3-a100", "a100-llm-training", 16, ("stage7-forward", "gpt3-175b-stage7-forward")),
        ("dcgm-namd-a100", "a100-hpc", 1, ("NAMD", "NAMD")),
        (
            "zeus-a40",
            "a40-power-caps",
            53,
            ("cifar100-shufflenetv2-batchsize1024-adadelta", "cifar100-shufflenetv2-b1024-adadelta"),
        ),
    ],
)
def test_published_tables_agree_with_their_tidied_copies(files, reference, published, tidy, workloads, names):
    own = points(files.read(reference / f"sweeps/as-published/{published}.csv"))
    copy = files.read(reference / f"sweeps/{tidy}.csv").content.points
    assert len({row[0] for row in own}) == workloads
    expected = {
        point.setting.clock_mhz or point.setting.power_cap_w: (
            point.measurement.time_s,
            point.measurement.energy_j,
        )
        for point in copy
        if point.workload == names[1]
    }
    assert expected
    assert {row[1]: row[2:] for row in own if row[0] == names[0]} == expected


@pytest.mark.parametrize(
    "header",
    [
        "clock_target_mhz,runtime_s,energy_j",
        "clock_applied_mhz,measured_time,measured_energy",
        "locked_mhz,median_s,joules",
        "freq_gpu_set,sec_per_iter,energy_total_j",
    ],
)
def test_a_titles_words_may_come_in_any_order(files, header):
    reading = files.read([header, "1400,0.5,150", "1000,0.6,120"])
    assert points(reading) == [("log", 1400, 0.5, 150), ("log", 1000, 0.6, 120)]


def test_a_plain_clock_before_the_requested_one_is_the_achieved_one(files):
    lines = ["sm_clock,sm_app_clock,time_s,energy_j", "1395,1400,0.5,150", "998,1000,0.6,120"]
    first, _ = files.read(lines).content.points
    assert (first.setting.clock_mhz, first.measurement.achieved_clock_mhz) == (1400, 1395)


@pytest.mark.parametrize("title", ["tokens_per_s", "tok/s", "TFLOPS", "throughput"])
def test_a_throughput_stands_for_the_time(files, title):
    reading = files.read([f"cap_w,{title},avg_power_w", "300,100,290", "200,80,200"])
    assert points(reading) == [("log", 300, 0.01, 2.9), ("log", 200, 0.0125, 2.5)]


def test_runs_of_one_length_are_scaled_to_equal_work(files):
    reading = files.read(["power_limit,duration_s,tflops,energy_j", "300,60,100,17400", "200,60,80,12000"])
    assert points(reading) == [("log", 300, 60, 17400), ("log", 200, 75, 15000)]
    assert "equal work" in warned(reading)
    lines = ["power_limit,duration_s,tflops,energy_j", "300,60,100,17400", "200,60,80,12000", "100,60,,6000"]
    assert "some give none" in files.refusal(lines)


def test_runs_of_equal_work_are_left_alone(files):
    reading = files.read(["power_limit,duration_s,tflops,energy_j", "300,60,100,17400", "200,75,81,15000"])
    assert points(reading) == [("log", 300, 60, 17400), ("log", 200, 75, 15000)]


def test_a_column_that_parts_only_one_pair_of_workloads_still_parts_them(files):
    runs = [(name, "eager") for name in "abcde"] + [("e", "compiled")]
    rows = [
        f"{name},{mode},{clock},{2000 / clock},400" for name, mode in runs for clock in (1400, 1200, 1000)
    ]
    reading = files.read(["model,mode,clock_mhz,time_s,energy_j", *rows])
    assert len({point.workload for point in reading.content.points}) == 6


def test_a_name_that_starts_with_a_digit_stays_a_name(files):
    rows = [f"2MM,{size},{clock},{size * 2000 / clock},400" for size in (1, 2) for clock in (1400, 1000)]
    assert points(files.read(["app,size,clock_mhz,time_s,energy_j", *rows]))[0][0] == "2MM-size1"


def test_runs_with_no_setting_are_told_how_to_name_one(files):
    assert "--map clock_mhz=" in files.refusal(["level,runtime_s,energy_j", "1400,0.5,150", "1000,0.6,120"])


def test_a_table_of_many_workloads_is_listed_in_part(files, cli):
    rows = [f"shape{at},{clock},1,200" for at in range(130) for clock in (1400, 1000)]
    printed = cli("import", files.write([TIDY[0], *rows])).out
    assert (printed.count("shape"), "And 30 more" in printed) == (100, True)


@pytest.mark.parametrize(
    ("titles", "fast", "slow"),
    [
        ("total_time_s,time_per_iter_ms,energy_per_iter_j,total_energy_j", "2,20,6,600", "3,30,4.5,450"),
        ("avg_latency_ms,total_energy_j,total_time_s", "400,600,2", "600,450,3"),
        ("latency_p50_ms,energy_per_token_mj,actual_power_w", "2000,3000,300", "3000,2250,150"),
        ("iters,time_ms_mean,time_ms_std,energy_j_mean", "100,2000,5,600", "70,3000,5,450"),
        ("walltime,energy_j", "0:00:02,600", "0-00:00:03,450"),
        ("time_s,gpu0_energy_j,gpu1_energy_j", "2,400,200", "3,300,150"),
        ("time_s,gpu0_energy_j,gpu1_energy_j,total_energy_j", "2,400,200,600", "3,300,150,450"),
        # Runs that a timer stops, at 300 W and 150 W, where the slow one does two thirds of the work.
        ("duration_s,tokens,energy_j", "2,900,600", "2,600,300"),
        ("latency_ms,energy_j,duration_s", "10,600,2", "15,300,2"),
        ("tok_s,joules_per_token", "0.5,600", "0.33333333,450"),
    ],
)
def test_time_and_energy_are_of_the_same_work(files, titles, fast, slow):
    reading = files.read([f"workload,power_limit,{titles}", f"a,300,{fast}", f"a,150,{slow}"])
    assert points(reading) == [("a", 300, 2, 600), ("a", 150, 3, 450)]


@pytest.mark.parametrize(
    ("name", "workload", "knob"),
    [
        ("gpt2_b8_freq{0}_iter{0}1.csv", "gpt2_b8", "clock_mhz"),
        ("bert-{0}MHz-fp16", "bert-fp16", "clock_mhz"),
        ("resnet50 {0}W", "resnet50", "power_cap_w"),
        ("__GlobalPowerLimitOptimizer_{0}", "log", "power_cap_w"),
    ],
)
def test_a_setting_is_read_from_names_where_no_column_has_one(files, name, workload, knob):
    reading = files.read(["name,time_s,energy_j", f"{name.format(600)},2,600", f"{name.format(450)},3,700"])
    assert points(reading) == [(workload, 600, 2, 600), (workload, 450, 3, 700)]
    assert reading.content.points[0].setting == Setting(**{knob: 600})
    assert "was read from 'name'" in warned(reading)


def test_a_log_whose_rows_are_labelled_with_settings_stays_a_log(files):
    rows = [f"{at + 1},cap_{300 if at < 3 else 200}W,{at * 200}" for at in range(6)]
    assert files.energies(["time_s,label,energy_j", *rows]) == {"0": 1000}


@pytest.mark.parametrize("end", ["}}", ","])
def test_a_kernel_tuner_cache_closed_or_still_open(files, end):
    runs = [
        '"1400,64": {"nvml_gr_clock": 1400, "block": 64, "time": 20, "nvml_power": 300}',
        '"1000,64": {"nvml_gr_clock": 1000, "block": 64, "time": 25, "nvml_power": 200}',
        '"1400,32": {"nvml_gr_clock": 1400, "block": 32, "time": 40, "nvml_power": 250}',
        '"1000,32": {"nvml_gr_clock": 1000, "block": 32, "time": "RuntimeFailedConfig"}',
    ]
    head = '{"kernel_name": "k", "tune_params_keys": ["nvml_gr_clock", "block"], "cache": {'
    assert points(files.read(head + ",\n".join(runs) + end)) == [
        ("k block=64", 1400, 0.02, 6),
        ("k block=64", 1000, 0.025, 5),
        ("k block=32", 1400, 0.04, 10),
    ]


def test_a_row_of_totals_is_told_by_a_column_that_is_not_otherwise_read(files):
    reading = files.read(
        ["date,clock_mhz,time_s,energy_j", "Monday,1400,2,600", "Monday,1000,3,450", "Total,2400,5,1050"]
    )
    assert points(reading) == [("log", 1400, 2, 600), ("log", 1000, 3, 450)]


@pytest.mark.parametrize(
    ("titles", "fast", "slow"),
    [
        # The slow run takes 1.5 times as long for each token, and was stopped after 800 of them.
        ("TimeTaken(s),TotalEnergy(J),TotalTokens,EnergyPerToken", "2,600,1000,0.6", "2.4,360,800,0.45"),
        ("time_s,energy_per_token_j,tokens", "2,0.6,1000", "2.4,0.45,800"),
        ("runtime_s,avg_power_w,steps,tokens", "2,300,50,1000", "2.4,150,50,800"),
        ("time_s,energy_j,tokens_per_s", "2,600,500", "2.4,360,333.333333"),
        ("time_s,energy_j,steps", "2,600,1000", "2.4,360,800"),
        # A time that is already for one step is not divided again.
        ("step_time_s,avg_power_w,steps", "2,300,100", "3,150,40"),
        ("time_s,energy_j,iterations", "2,600,30", "3,450,20"),
    ],
)
def test_runs_of_unequal_work_are_compared_per_unit_of_it(files, titles, fast, slow):
    reading = files.read([f"workload,PowerCap(W),{titles}", f"a,300,{fast}", f"a,150,{slow}"])
    assert points(reading) == [("a", 300, 2, 600), ("a", 150, 3, 450)]


@given(st.lists(st.integers(500, 2000), min_size=3, max_size=3))
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_the_amount_of_work_never_moves_a_slowdown(files, tokens):
    per_token_s = {400: 0.010, 300: 0.011, 200: 0.015}
    rows = [
        f"{cap},{count * each},{count * each * cap},{count}"
        for (cap, each), count in zip(per_token_s.items(), tokens, strict=True)
    ]
    found = files.read(["power_cap_w,duration_s,energy_j,tokens", *rows]).content.points
    times = [point.measurement.time_s for point in found]
    assert [each / times[0] for each in times] == pytest.approx([1, 1.1, 1.5])


@pytest.mark.parametrize(
    "word", ["stock", "Stock", "no cap", "uncapped", "off", "unlimited", "default (1410)"]
)
def test_the_usual_words_for_no_cap_are_the_default(files, word):
    reading = files.read([TIDY[0], f"a,{word},100,55000", "a,1300,105,47000", "a,1200,107,44500"])
    assert (reading.content.points[0].setting, warned(reading)) == (Setting(), "")


@pytest.mark.parametrize("lost", ["a,as shipped,100,55000", "a,default,100,n/a", "a,1410,,55000"])
def test_a_baseline_that_may_have_been_dropped_is_said(files, lost):
    rest = ["a,1300,105,47000", "a,1200,107,44500"]
    assert "line 2 may be the baseline" in warned(files.read([TIDY[0], lost, *rest]))
    assert "baseline" not in warned(files.read([TIDY[0], lost, "a,default,99,56000", *rest]))


def test_a_lower_cap_that_failed_is_no_lost_baseline(files):
    assert "baseline" not in warned(files.read([*TIDY, "a,600,,"]))


def test_a_folder_with_a_file_for_each_run_is_a_sweep(files, cli):
    for clock, time_s, energy_j in ((1400, 20.0, 5000), (1100, 20.2, 4000), (900, 23, 3900)):
        files.write(f'{{"energy": {energy_j}, "time": {time_s}}}', f"runs/gpt2_freq{clock}_pl300.json")
    (advice,) = cli("advise", files.folder / "runs", "--json").json["recommendations"]
    assert (advice["workload"], advice["setting"]["clock_mhz"]) == ("gpt2", 1100)
    assert advice["energy_saving_pct"] == pytest.approx(20)


def test_runs_whose_files_hold_their_settings_are_one_workload(files, cli):
    for number, (cap, energy_j) in enumerate(((300, 5000), (250, 4500))):
        files.write(
            f'{{"power_limit": {cap}, "energy_j": {energy_j}, "time_s": 20}}', f"runs/result_{number}.json"
        )
    (advice,) = cli("advise", files.folder / "runs", "--json").json["recommendations"]
    assert (advice["setting"]["power_cap_w"], advice["energy_saving_pct"]) == (250, pytest.approx(10))


def test_a_run_whose_setting_is_bare_numbers_is_refused_and_is_no_recording(files):
    path = files.write('{"energy": 3600.0, "time": 20.1}', "energy-time-1100-200.json")
    assert "1100MHz" in files.refusal(path)
