"""The dashboard on real files with total power only, on awkward names, and on a running recording."""

import os
import re
import shutil
import subprocess
import sys
import time
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

from comppow.core.job_usage import JobUsage
from comppow.operations.importing.files import import_files
from comppow.store import accounts
from comppow.store.ledger import Booking, Ledger
from comppow.store.spool.folders import live_spools
from comppow.store.store import Store
from tests.rigs.dashboard import drawn, serving, visit
from tests.rigs.spools import append_steady, open_spool

MARKUP = "<img src=x onerror=alert(1)><a href=//x>b</a></script>"
LOG = "time_s,power_w\n0,100\n1,100\n2,100\n"


@pytest.fixture(scope="module")
def url(shared_store):
    with serving(shared_store.path) as (address, _):
        yield address


@pytest.fixture(autouse=True)
def store(isolated, shared_store, monkeypatch):
    """The server's store, which each test finds empty."""
    shutil.rmtree(shared_store.path)
    shared_store.path.mkdir()
    monkeypatch.setenv("COMPPOW_STORE", str(shared_store.path))
    return Store()


def upload(page, *paths):
    with page.expect_file_chooser() as chooser:
        page.get_by_text("Import files").click()
    chooser.value.set_files(paths)


def drop(page, *paths):
    """A drag from outside the browser, to the foot of the window."""
    session = page.context.new_cdp_session(page)
    data = {"items": [], "files": [str(path) for path in paths], "dragOperationsMask": 1}
    for kind in ("dragEnter", "dragOver", "drop"):
        session.send("Input.dispatchDragEvent", {"type": kind, "x": 600, "y": 780, "data": data})


def test_an_empty_store_says_what_to_do_and_takes_a_dropped_log(page, url):
    page.goto(url)
    for view in (
        "sweeps",
        "compare",
        "budget",
        "recommendations",
        "timeline",
        "jostling",
        "profile",
        "overview",
    ):
        page.locator("nav").get_by_text(view).click()
        expect(page.locator("h1")).to_have_text(view, ignore_case=True)
        expect(page.locator("pre")).to_contain_text("comppow ")
    dropped_as_a_path = """text => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([text], "../../log.csv"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true, cancelable: true}));
    }"""
    page.evaluate(dropped_as_a_path, "dear diary")
    expect(page.locator("#notice.problem")).to_contain_text("log.csv")
    page.evaluate(dropped_as_a_path, LOG)
    expect(page.locator(".lead")).to_contain_text("200 J")


def test_a_folder_dropped_below_the_card_of_an_empty_store_is_imported(page, url, tmp_path):
    folder = tmp_path / "run 7"
    folder.mkdir()
    for gpu in (0, 1):
        (folder / f"gpu{gpu}.csv").write_text(LOG)
    (tmp_path / "diary.txt").write_text("dear diary")
    visit(page, url)
    drop(page, folder)
    expect(page.locator("main")).to_contain_text("400 J")
    drawn(page)
    page.mouse.wheel(0, 2000)
    page.wait_for_function("() => scrollY > 100")
    drop(page, tmp_path / "diary.txt")
    expect(page.locator("#notice.problem")).to_contain_text("diary.txt")
    expect(page.locator("#notice")).to_be_in_viewport()


def test_real_files_with_total_power_only(page, url, store, reference):
    page.goto(url)
    upload(page, *(reference / f"meter/a100-pulses.{name}.csv" for name in ("nvidia-smi", "kernels")))
    expect(page.locator("h1")).to_have_text("Profile")
    page.get_by_text("Open the recording").click()
    expect(page.locator(".lead")).to_contain_text("1,309 J")
    page.get_by_text("Find them").click()
    expect(page.locator("#timeline .ytick", has_text="Iteration")).to_be_visible()
    page.locator("nav").get_by_text("Profile").click()
    expect(page.locator(".legendtext", has_text="Stitched")).to_be_visible()
    expect(page.locator(".legendtext").first).to_have_text("Total")
    assert float(page.locator(".stats dd").first.inner_text().split()[0]) == pytest.approx(192.5, rel=0.08)
    assert "XCD" not in page.locator(".js-plotly-plot").text_content()
    page.locator("nav").get_by_text("Jostling").click()
    expect(page.locator(".lead")).to_contain_text("no XCD and IOD")

    upload(page, reference / "power/mi300x-8gpu-vllm.custom.csv")
    expect(page.locator("#timeline .annotation-text", has_text="power")).to_have_count(8)
    expect(page.locator(".card", has_text="Findings")).to_contain_text("76%")
    page.get_by_role("group", name="GPUs").locator("button").click()
    page.get_by_role("option", name="GPU 3").click()
    expect(page.locator("#timeline .annotation-text", has_text="power")).to_have_text(["GPU 3power (W)"])
    page.locator("nav").get_by_text("Compare").click()
    expect(page.locator("table")).to_contain_text("J")

    upload(page, reference / "traces/rank0.kineto.json.gz", reference / "traces/rank1.kineto.json.gz")
    expect(page.locator(".card", has_text="Top kernels")).to_contain_text("ncclKernel")
    drawn(page)

    upload(page, reference / "sweeps/a100-llm-training.csv")
    page.get_by_role("spinbutton").fill("5")
    page.keyboard.press("Enter")
    expect(page.get_by_text("mean saving 11.65%")).to_be_visible()
    page.get_by_role("group", name="Workload").locator("button").click()
    page.get_by_role("option", name="bloom-stage0-forward").click()
    expect(page.locator("h2").first).to_have_text("bloom-stage0-forward")
    expect(page.get_by_text("Download")).not_to_have_attribute("href", re.compile("vendor="))
    page.get_by_role("button", name="Export to: ").click()
    page.get_by_role("option", name="shell").click()
    expect(page.locator(".export pre")).to_contain_text("nvidia-smi")
    page.get_by_text("NVIDIA", exact=True).click()
    expect(page.get_by_text("Download")).to_have_attribute("href", re.compile("vendor=nvidia"))


def test_markup_in_names_stays_text(page, url, store, cli, tmp_path):
    rows = "".join(f"{at / 100},{200 if 50 <= at % 200 < 150 else 100}\n" for at in range(800))
    (tmp_path / "power.csv").write_text(f"time_s,power_w\n{rows}")
    kernels = "".join(f"{MARKUP}{at % 4},{at + 0.5},{at + 1.5}\n" for at in range(0, 8, 2))
    (tmp_path / "kernels.csv").write_text(f"name,start_s,end_s\n{kernels}")
    (tmp_path / "sweep.csv").write_text(
        f"workload,clock_mhz,time_s,energy_j\n{MARKUP},900,1,1\n{MARKUP},1000,1,2\n"
    )
    recording = import_files(
        store, [tmp_path / "power.csv", tmp_path / "kernels.csv"], name=MARKUP, offset_s=0
    )
    profile = cli("stitch", recording.id, "--name", MARKUP, "--json").json["id"]
    sweep = import_files(store, [tmp_path / "sweep.csv"], name=MARKUP)
    pages, reports = [url], []
    for item_id in (recording.id, profile, sweep.id):
        cli("report", item_id, "--output", tmp_path / f"{item_id}.html")
        pages.append(f"{url}?id={item_id}")
        reports.append((tmp_path / f"{item_id}.html").as_uri())
    page.goto(f"{url}?id={profile}")
    page.get_by_role("group", name="Kernel").locator("button").click()
    page.get_by_role("option", name="GPU 0").last.click()
    expect(page).to_have_url(re.compile("kernel=1"))
    for address in pages + reports:
        page.goto(address)
        expect(page.locator("main")).to_contain_text(MARKUP[:28])
        if address != url:
            expect(page.locator(".xtitle").first).to_be_visible()
        assert page.locator("main img, main svg a").count() == 0


def test_a_damaged_item_shows_its_own_error(page, url, store, tmp_path):
    (tmp_path / "power.csv").write_text("time_s,power_w\n0,100\n1,100\n")
    good, cut, lost = (import_files(store, [tmp_path / "power.csv"]) for _ in range(3))
    next(cut.path.glob("samples.parquet/*")).write_bytes(b"PAR1")
    (lost.path / "meta.json").write_text("{")
    page.goto(url)
    expect(page.locator(".problem")).to_contain_text(lost.id)
    page.get_by_text(cut.id).click()
    expect(page.locator(".problem")).to_contain_text(f"{cut.id} is damaged")
    page.get_by_role("group", name="Recording").locator("button").click()
    page.get_by_role("option").filter(has_text=good.id[:6]).click()
    expect(page.locator(".lead")).to_contain_text("100 J")


def test_stages_offloading_and_tiles_have_pages(page, url, cli, tmp_path):
    rows = [f"{MARKUP},{mhz},{100 / mhz},{20 + mhz / 200}" for mhz in (1000, 1250, 1600, 2000)]
    rows += [f"wait,{mhz},0.05,{mhz / 100}" for mhz in (1000, 1250, 1600, 2000)]
    (tmp_path / "sweep.csv").write_text("\n".join(["workload,clock_mhz,time_s,energy_j", *rows]))
    cli("import", tmp_path / "sweep.csv", "--name", "table")

    def open_result(*command):
        page.goto(f"{url}?id={cli(*command, '--json').json['id']}")
        drawn(page)

    open_result("stages", "table", "--switch-time", "10us")
    expect(page.locator(".bars .point")).to_have_count(2)
    expect(page.get_by_role("row").filter(has_text="wait")).to_contain_text("1000 MHz")
    expect(page.locator("main")).to_contain_text("with comppow_marks.mark(")
    open_result("offload", "table", "--deadline", "1s")
    expect(page.get_by_role("row").filter(has_text="From the sweeps")).to_contain_text("150 ms35 J")
    open_result("tiles", "ik,kj->ij")
    expect(page.locator(".card", has_text="Shortlist")).to_contain_text("(16, 384, 16)")


def test_the_timeline_follows_a_running_recording_to_its_end(page, url, emulate):
    emulate(1, period_s=0.005).work("gemm:8192x8192x10240")
    command = [sys.executable, "-m", "comppow", "record", "--name", "training", "--", "sh", "-c", "echo; cat"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as job:
        job.stdout.readline()
        page.goto(url)
        page.get_by_text("training").click()
        expect(page.locator(".legendtext", has_text="XCD")).to_be_visible()
        end = "document.querySelector('#timeline .js-plotly-plot').layout.xaxis.range[1]"
        page.wait_for_function(f"before => {end} > before + 1", arg=page.evaluate(end))
        job.communicate()
    expect(page.get_by_text("Where the energy went")).to_be_visible()


def test_a_live_view_says_when_the_server_is_lost_and_a_killed_recording_is_recovered(tab, tmp_path):
    store = Store(tmp_path / "store")
    writer = open_spool(store.path, name="killed")
    append_steady(writer, 0, 0, 1001)
    writer.flush()
    (spool,) = live_spools(store.path)
    with serving(store.path) as (address, _):
        tab.goto(f"{address}?view=timeline&id={spool.id}")
        drawn(tab)
    expect(tab.locator("#notice")).to_contain_text("not answering")
    with serving(store.path, "--port", str(urlsplit(address).port)):
        expect(tab.locator("#notice")).to_be_hidden()
        expect(tab.locator(".summary")).to_contain_text("running")
        writer.close()  # As when its process dies.
        expect(tab.locator(".summary")).to_contain_text("partial")
        expect(tab.locator(".lead")).to_contain_text("500 J")


def test_many_gpus_get_a_heat_map_that_opens_into_lanes_and_a_report_draws_them_all(
    page, url, store, cli, tmp_path
):
    rows = "".join(f"{at},{gpu},{100 + 10 * gpu}\n" for at in range(20) for gpu in range(16))
    (tmp_path / "power.csv").write_text(f"time_s,gpu,power_w\n{rows}")
    item = import_files(store, [tmp_path / "power.csv"])
    page.goto(f"{url}?id={item.id}")
    drawn(page)
    box = page.locator("#heat-map .nsewdrag").bounding_box()
    page.mouse.move(box["x"] + 200, box["y"] + box["height"] * 12.5 / 16)
    expect(page.locator(".hovertext")).to_contain_text(re.compile("GPU 12.* s, 220 W"))
    page.mouse.down()
    page.mouse.up()
    expect(page.locator("#timeline .annotation-text").first).to_have_text("GPU 8power (W)")
    cli("report", item.id, "--output", tmp_path / "report.html")
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".annotation-text", has_text="power")).to_have_count(16)


def test_compare_keeps_a_kernel_with_a_very_long_name(page, url, store, tmp_path):
    name = "gemm<" + "Tile128, " * 70 + "Last>"
    for duration_s in (0.5, 0.6):
        kernels = "".join(f'"{name}",{at},{at + duration_s + at % 3 / 100}\n' for at in range(30))
        (tmp_path / "kernels.csv").write_text(f"name,start_s,end_s\n{kernels}")
        import_files(store, [tmp_path / "kernels.csv"])
    page.goto(f"{url}?view=compare")
    expect(page.get_by_role("row").filter(has_text=name)).to_contain_text("+19.6%")


def test_compare_keeps_rows_past_200(page, url, store, tmp_path):
    for last_j in (100, 101):
        rows = "".join(f"w{number:03},900,1,{last_j if number == 109 else 100}\n" for number in range(110))
        (tmp_path / "sweep.csv").write_text(f"workload,clock_mhz,time_s,energy_j\n{rows}")
        import_files(store, [tmp_path / "sweep.csv"])
    visit(page, f"{url}?view=compare")
    expect(page.locator("main")).to_contain_text("40 of the table's 220 rows are drawn")
    page.get_by_label("Figure Filter Input").fill("w108: energy")
    expect(page.locator(".ag-row")).to_have_count(1)
    expect(page.locator(".ag-row")).to_contain_text("100 J100 J+0.0%")


def test_time_at_the_limit_is_given_for_each_gpu_and_is_not_invented(page, url, store, tmp_path):
    rows = "".join(f"{at},0,700,700\n{at},1,{300 + at % 7 * 20},\n" for at in range(60))
    (tmp_path / "power.csv").write_text(f"time_s,gpu,power_w,power_limit_w\n{rows}")
    visit(page, f"{url}?id={import_files(store, [tmp_path / 'power.csv']).id}")
    table = page.get_by_role("table").filter(has_text="Power-limited")
    expect(table.locator("td:nth-last-child(2)")).to_have_text([re.compile(r"^100\.0%"), "-"])


def test_sweeps_tell_a_stopped_scheduler_from_a_running_one_and_keep_a_failure(
    page, url, store, cli, tmp_path
):
    plan, host = tmp_path / "nightly.toml", os.uname().nodename
    for device in ("amd:0", "sim"):
        plan.write_text(
            f'devices = "{device}"\nworkloads = ["all-gather:160MB"]\nsettings = [{{clock_mhz = 900}}]\n'
            'budget.duration = "0.1s"'
        )
        cli("sweep", plan)
    when = {"cron": "0 2 * * *", "time_zone": "UTC", "since_ns": 0}
    for name in ("nightly", "weekly"):
        Ledger.of(store.path, name, host).book(
            Booking(name=name, path=str(plan), host=host, executor="local", **when)
        )
    with Ledger.of(store.path, "weekly", host).lock("scheduler", ""):
        visit(page, f"{url}?view=sweeps")
    schedule, history = page.get_by_role("table").all()
    expect(schedule.locator("td:last-child")).to_have_text(["not running", "running"])
    expect(history.locator("tbody tr")).to_contain_text(
        re.compile("done.*Attempt 1 failed: There is no amd:0")
    )


def test_jobs_lead_from_a_user_to_a_job(page, url, store):
    end_ns = time.time_ns()
    hour = {"node": "n1", "gpus": 4, "start_ns": end_ns - 3600 * 10**9, "end_ns": end_ns, "wasted_j": 0.0}
    rows = [
        JobUsage(job_id=job, user=user, name=MARKUP, total_j=job * 3.6e6, **hour)
        for job, user in ((1, "u1"), (2, "u2"), (3, "u2"))
    ]
    accounts.add(store.path, accounts.to_table(rows), time.time())
    visit(page, f"{url}?view=jobs")
    expect(page.locator(".lead")).to_contain_text("3 GPU jobs used 6 kWh")
    page.get_by_text("Users", exact=True).click()
    page.get_by_role("link", name="u2").click()
    expect(page.locator(".lead")).to_contain_text("2 GPU jobs used 5 kWh")
    page.get_by_role("link", name="3", exact=True).click()
    expect(page.locator(".card", has_text="Job 3")).to_contain_text(MARKUP)


def test_a_study_is_one_page_whose_bars_carry_their_kernels_names(page, url, cli, tmp_path):
    gemm, gather = "gemm:8192x8192x10240", "all-gather:1.5GB"
    names = [gemm, gather, f"{gemm}+{gather}"]
    plan = f'workloads = {names}\ndevices = "sim"\nbudget = {{ duration = "0.1s", max_points = 4 }}'
    (tmp_path / "operators.toml").write_text(plan)
    study = cli("profile", tmp_path / "operators.toml", "--duration", "0.5s", "--json").json
    visit(page, f"{url}?id={study['id']}")
    expect(page.locator(".card", has_text="Component power against").locator(".ytick")).to_have_text(names)
    for title, chart_text in (
        ("Clock cap against power cap", "Best"),
        ("XCD power against arithmetic", "TFLOP/s"),
        ("through each operator", "Clock (MHz)"),
        ("Alone and together", "overlap"),
        ("library's own number of CUs", "Ends after"),
    ):
        expect(page.locator(".card", has_text=title).locator(".js-plotly-plot")).to_contain_text(chart_text)
