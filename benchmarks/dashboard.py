"""The dashboard in real Chromium: on 8 GPUs for an hour at 1 kHz, on 10,000 items, and under 20 users. Made-up data."""

import json
import os
import shutil
import statistics
import tempfile
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd

from comppow import Store
from comppow.core.gpu import Gpu
from comppow.core.recording import Recording, Track
from comppow.operations.record.storing import save_recording
from comppow.store.item import Meta
from comppow.store.location import new_id
from comppow.store.recordings import LazyTracks
from comppow.web.page import Request
from comppow.web.pages.timeline import chart_for
from tests.rigs.dashboard import chromium, serving
from tests.rigs.figures import lowest_panel

ROWS = 3_600_000
PEAK_AT_S, PEAK_W, GAP_S = 1234.567, 990, (2000, 2030)
ZOOM = """([from, to]) => new Promise(done => {
    const chart = document.querySelector("#timeline .js-plotly-plot"), start = performance.now(), old = chart.data;
    chart.on("plotly_afterplot", () => chart.data !== old && done(performance.now() - start));
    chart.emit("plotly_relayout", {"xaxis.range[0]": (chart.layout.xaxis.range[0] = from),
                                   "xaxis.range[1]": (chart.layout.xaxis.range[1] = to)});
})"""


def track(index):
    rng, ticks = np.random.default_rng(index), np.arange(ROWS)
    busy = ticks % 400 < 300
    watts = {"xcd": np.where(busy, 500.0, 80), "iod": np.where(busy, 170.0, 225), "hbm": np.full(ROWS, 80.0)}
    watts = {part: each + rng.normal(0, 2, ROWS) for part, each in watts.items()}
    watts["xcd"][round(PEAK_AT_S * 1000)] += PEAK_W - sum(
        each[round(PEAK_AT_S * 1000)] for each in watts.values()
    )
    columns = {
        f"{part}_j": np.cumsum(each) / 1000 for part, each in (watts | {"total": sum(watts.values())}).items()
    }
    columns |= {
        "clock_mhz": np.where(busy, 1207.0, 2100),
        "limited_s": np.cumsum(busy) / 1000,
        "power_limit_w": 750.0,
    }
    samples = pd.DataFrame(
        {"time_ns": 1_790_000_000 * 10**9 + ticks * 10**6, "device_ns": ticks * 10**6} | columns
    )
    return Track(gpu=Gpu(id=str(index)), samples=samples.drop(range(GAP_S[0] * 1000, GAP_S[1] * 1000)))


def ask_for_page(url, search):
    """What a browser sends to open a view. Gives the seconds taken, and whether the answer is sound."""
    outputs = [{"id": name, "property": "children"} for name in ("pages", "page")]
    inputs = [{"id": "url", "property": "search", "value": search}]
    body = {
        "output": "..pages.children...page.children..",
        "outputs": outputs,
        "inputs": inputs,
        "changedPropIds": [],
    }
    request = urllib.request.Request(
        f"{url}_dash-update-component", json.dumps(body).encode(), {"Content-Type": "application/json"}
    )
    start = time.perf_counter()
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=120) as answer:
        sound = b'"problem"' not in answer.read()
    return time.perf_counter() - start, sound


def cpu_s(process):
    """The CPU time that a process has used, which other work on the machine changes far less than the time taken."""
    user_ticks, system_ticks = Path(f"/proc/{process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def time_to(page, action, selector):
    start = time.perf_counter()
    action()
    page.wait_for_function("selector => document.querySelector(selector)", arg=selector, timeout=30_000)
    return time.perf_counter() - start


def timeline(browser, store):
    with serving(store.path) as (url, server):
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        first_s = time_to(page, lambda: page.goto(f"{url}?view=timeline"), "#timeline .xtick")
        again_s = time_to(page, lambda: page.goto(f"{url}?view=timeline"), "#timeline .xtick")
        print(
            f"First chart: {first_s:.2f} s with a new server and browser, then {again_s:.2f} s (target 2 s)"
        )
        figure = chart_for(Request(store, {"gpus": "7"})).figure
        highest = np.nanmax(lowest_panel(figure, "Highest and lowest")[1])
        gaps = np.isnan(lowest_panel(figure, "XCD")[0]).sum() - 1
        print(
            f"Over the whole hour: a 1 ms peak of {PEAK_W} W shows as {highest:.0f} W, and {gaps} of 1 gap shows"
        )
        spans = [
            (centre - width / 2, centre + width / 2)
            for centre in (PEAK_AT_S, 2500)
            for width in (1800, 300, 60, 15, 2, 0.1, 1e-4)
        ]
        before_s = cpu_s(server)
        zooms_ms = [page.evaluate(ZOOM, span) for span in spans]
        print(
            f"Zoom, the server's CPU time: {1000 * (cpu_s(server) - before_s) / len(spans):.0f} ms on average"
        )
        served_ms = [
            1000 * ask_for_page(url, f"?view=timeline&from={low}&to={high}")[0] for low, high in spans
        ]
        for name, times in (("Zoom, until drawn", zooms_ms), ("Zoom, the server's part", served_ms)):
            print(
                f"{name}: median {statistics.median(times):.0f} ms, worst {max(times):.0f} ms (target 300 ms)"
            )
        searches = [
            f"?view=timeline&from={25 * n}&to={25 * n + 3 ** (n % 7)}" if n % 3 else "" for n in range(100)
        ]
        with ThreadPoolExecutor(20) as users:
            answers = list(users.map(lambda search: ask_for_page(url, search), searches))
        errors, median_s = (
            sum(not sound for _, sound in answers),
            statistics.median(took for took, _ in answers),
        )
        print(f"20 users at once: {errors} errors in {len(answers)} views, median {median_s:.2f} s")
        status = Path(f"/proc/{server.pid}/status").read_text()
        print(
            f"The server's peak memory: {int(status.split('VmHWM:')[1].split()[0]) / 1024:.0f} MB (target 1 GB)"
        )
        page.close()


def overview(browser, store, item):
    for _ in range(9_999):
        (folder := store.path / new_id()).mkdir()
        shutil.copy(item.path / "meta.json", folder)
    with serving(store.path) as (url, _):
        page = browser.new_page(viewport={"width": 1280, "height": 800})
        cold_s = time_to(page, lambda: page.goto(url), ".ag-row")
        time_to(page, page.locator("nav").get_by_text("Budget").click, "pre")
        click_s = time_to(page, page.locator("nav").get_by_text("Overview").click, ".ag-row")
        print(
            f"Overview of 10,000 items: {click_s:.2f} s from the bar (target 1 s), {cold_s:.2f} s from cold"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, chromium(shutil.which("chromium")) as browser:
        store = Store(root)
        item = save_recording(
            store, Recording(tracks=LazyTracks(8, track)), Meta(kind="recording", origin="simulated")
        )
        timeline(browser, store)
        overview(browser, store, item)
