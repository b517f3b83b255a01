"""Every page and control, on what `comppow demo` stores."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from comppow.cli.main import main
from tests.rigs.dashboard import drawn, serving, visit

PLAN = 'devices = "sim"\nworkloads = ["all-gather:160MB"]\nknobs = ["clock"]\nbudget.max_points = 3\n'
HOVERS_WITHOUT_UNITS = """() => [...document.querySelectorAll(".js-plotly-plot")].flatMap(chart => chart.data)
    .filter(trace => trace.hoverinfo !== "skip" && !(trace.hoverinfo ?? "").includes("text"))
    .filter(trace => !/} ?(W|J|MHz|%|[mµ]?s|kJ|CUs)/.test(trace.hovertemplate)).map(trace => trace.name)"""
SQUEEZED_CELLS = """() => [...document.querySelectorAll("td")]
    .filter(cell => cell.clientWidth < Math.min(150, 6 * cell.innerText.length)).map(cell => cell.innerText)"""
UNNAMED = re.compile(r"- (?:button|link|textbox|spinbutton|slider|radio|checkbox)(?! [\"/]).*")
FIGURE = re.compile(r"\d[\d,.]* ?(?:%|k?W\b|k?J\b|[mu]?s\b|MHz)")


@pytest.fixture(scope="module")
def url(shared_store, tmp_path_factory):
    plans = tmp_path_factory.mktemp("plans")
    for name in ("nightly", "weekly", "nightly"):
        plan = plans / f"{name}.toml"
        plan.write_text(PLAN)
        assert main(["sweep", str(plan), "--store", str(shared_store.path)]) == 0
    assert main(["demo", "--no-serve", "--store", str(shared_store.path)]) == 0
    with serving(shared_store.path, "--prefix", "/tools/comppow") as (address, _):
        yield address


def pick(page, label, option):
    page.get_by_role("group", name=label, exact=True).locator("button").first.click()
    page.get_by_role("option").filter(has_text=option).first.click()
    page.keyboard.press("Escape")
    expect(page.locator(".dash-dropdown-content")).to_have_count(0)


def enter(page, label, value):
    box = page.get_by_role("group", name=label).get_by_role("spinbutton")
    box.fill(str(value))
    box.press("Enter")


def stat(page, label):
    return page.locator(".stats > div", has=page.get_by_text(label, exact=True)).locator("dd")


def test_every_page_opens_from_the_bar_with_units_and_named_controls_and_fits_a_narrow_window(page, url):
    visit(page, url)
    for title in (
        "Profile",
        "Jostling",
        "Timeline",
        "Recommendations",
        "Budget",
        "Compare",
        "Sweeps",
        "Overview",
    ):
        page.locator("nav").get_by_text(title).press("Enter")
        expect(page.locator("h1")).to_have_text(title)
        drawn(page)
        assert page.locator(".problem").count() == 0, title
        assert page.locator(".badge.simulated").count() > 0, title
        assert page.evaluate("document.documentElement.scrollWidth") <= 1280
        assert page.evaluate(HOVERS_WITHOUT_UNITS) == [], title
        assert not UNNAMED.findall(page.locator("body").aria_snapshot()), title
        axes = page.locator(".js-plotly-plot :is(.xtitle, .ytitle)").all_text_contents()
        assert all(re.search(r"\(.+\)$", axis) or axis == "Job" for axis in axes), axes
        page.set_viewport_size({"width": 400, "height": 800})
        page.wait_for_function("() => document.documentElement.scrollWidth <= 400")
        assert page.evaluate(SQUEEZED_CELLS) == [], title
        page.set_viewport_size({"width": 1280, "height": 800})
    page.go_back()
    expect(page.locator("h1")).to_have_text("Sweeps")


@pytest.mark.parametrize("name", ["recording", "demo-pair", "demo-pair-advice", "demo-rack"])
def test_a_page_gives_every_figure_that_the_terminal_does(page, url, shared_store, cli, name):
    item = shared_store.get(shared_store.get("demo-pair").meta.sources[0] if name == "recording" else name)
    figures = FIGURE.findall(cli("show", item.id, "--store", shared_store.path).out)
    visit(page, f"{url}?id={item.id}")
    shown = page.locator("#body").inner_text()
    assert len(figures) > 10
    assert [each for each in [*figures, "MI300X"] if each not in shown] == []


def test_the_overview_leads_with_the_energy_and_its_table_filters_sorts_and_opens(page, url):
    visit(page, url)
    expect(page.locator(".card").first).to_contain_text(re.compile(r"\d+% to compute dies .* to memory"))
    expect(page.locator(".package svg[role=img]")).to_be_visible()
    expect(page.locator(".card", has_text="Best savings").locator("tbody tr").first).to_contain_text(
        "all-gather"
    )
    page.get_by_label("Kind Filter Input").fill("profile")
    expect(page.locator(".ag-row")).to_have_count(5)
    page.locator(".ag-header-cell-text", has_text="Result").click()
    expect(page.locator('.ag-row[row-index="0"]')).to_contain_text("all-gather:1.5GB:")
    page.locator('.ag-row[row-index="0"] [col-id="kind"]').click()
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Profile")


def test_a_profile_s_controls_live_in_its_url(page, url):
    visit(page, f"{url}?view=profile")
    pick(page, "Profile", "gemm:128x65536x16384")
    expect(page.locator("h2").first).to_have_text("gemm:128x65536x16384")
    for name in ("XCD", "IOD", "HBM", "95% interval", "Stitched readings", "SSE total", "Power limit"):
        expect(page.locator(".legendtext").get_by_text(name, exact=True)).to_be_visible()
    page.get_by_text("Normalised").click()
    expect(page.locator(".ytitle")).to_have_text("Power (% of peak)")
    page.get_by_text("Just warmed up").click()
    expect(page.locator(".legendtext", has_text="SSP total")).to_be_visible()
    page.locator("nav").get_by_text("Budget").click()
    expect(page.locator(".lead")).to_contain_text("uncapped")
    page.go_back()
    page.reload()
    expect(page.locator(".ytitle")).to_have_text("Power (% of peak)")
    expect(page.locator("h2").first).to_have_text("gemm:128x65536x16384")
    page.get_by_text("Open the recording").click()
    expect(page.locator("h1")).to_have_text("Timeline")


def test_jostling_shows_both_alone_and_together_and_states_the_finding(page, url):
    visit(page, f"{url}?view=jostling")
    expect(page.locator(".lead")).to_contain_text(re.compile(r"IOD draws \d+ W more.*get \d+ W less"))
    for text in ("GEMM alone", "Collective alone", "Both together", "overlap"):
        expect(page.locator(".annotation-text", has_text=text)).to_be_visible()
    expect(page.get_by_text("Correlation at the limit: -")).to_be_visible()
    pick(page, "Profile or recording", "demo-all-gather")
    expect(page.locator(".lead")).to_contain_text("No jostling")


def test_the_drawing_of_the_package_follows_the_cursor_and_plays(page, url):
    def watts(component):
        return float(page.locator(f".package .figure.{component}").text_content().split()[0])

    visit(page, f"{url}?id=demo-pair")
    assert [page.locator(f".package rect.{part}").count() for part in ("xcd", "iod", "hbm")] == [8, 4, 8]
    plot = page.locator(".nsewdrag")
    seen = []
    for share in (0.15, 0.7):  # The all-gather runs for the first third.
        before = page.locator(".package .caption").text_content()
        plot.hover(position={"x": share * plot.bounding_box()["width"], "y": 200})
        expect(page.locator(".package .caption")).not_to_have_text(before)
        seen.append((watts("xcd"), watts("iod")))
    (overlap_xcd, overlap_iod), (alone_xcd, alone_iod) = seen
    assert (overlap_xcd < alone_xcd - 40, overlap_iod > alone_iod + 80) == (True, True)
    page.get_by_role("button", name="Play through the overlap").click()
    expect(page.locator(".cursor")).to_be_visible()
    expect(page.locator(".package .caption")).to_contain_text(" ms")


def test_the_timeline_zooms_down_to_microseconds_and_back(page, url):
    visit(page, f"{url}?view=timeline")
    read = "document.querySelector('#timeline .js-plotly-plot').layout.xaxis.range"
    start, end = page.evaluate(read)
    page.locator("#timeline").scroll_into_view_if_needed()
    box = page.locator("#timeline .nsewdrag").first.bounding_box()
    page.mouse.move(box["x"] + 300, box["y"] + 30)
    page.mouse.down()
    page.mouse.move(box["x"] + 400, box["y"] + 30, steps=4)
    with page.expect_response(re.compile("/timeline")):
        page.mouse.up()
    expect(page).to_have_url(re.compile("from=.*to="))
    for button in ("Zoom in", "Later", "Earlier", "Zoom out"):
        before = page.evaluate(read)
        page.get_by_role("button", name=button, exact=True).and_(page.locator(".move")).press("Enter")
        page.wait_for_function(f"before => Math.abs({read}[0] - before[0]) > 1e-4", arg=before)
    visit(page, re.sub("from=.*", "from=1&to=1.00005", page.url))
    assert page.evaluate(read) == pytest.approx([1, 1.00005])
    page.get_by_text("Whole recording").click()
    page.wait_for_function(f"span => {read}[1] == span[1] && {read}[0] == span[0]", arg=[start, end])
    for text in ("Perfetto trace", "CSV"):
        with page.expect_download() as download:
            page.get_by_text(text, exact=True).click()
        assert Path(download.value.path()).stat().st_size > 10_000


def test_the_slider_moves_the_pick_and_every_export_follows_it(page, url):
    visit(page, f"{url}?id=demo-all-gather-advice")
    clock = re.search(r"clock cap (\d+)", stat(page, "The pick").inner_text())[1]
    expect(page.locator("pre")).to_contain_text(f"clock_mhz={clock}")
    page.get_by_text("Copy").click()
    expect(page.locator("button.done")).to_be_visible()
    assert f"clock_mhz={clock}" in page.evaluate("navigator.clipboard.readText()")
    page.get_by_role("slider").press("Home")
    expect(stat(page, "Goal")).to_contain_text("within 0% slowdown")
    expect(page.locator(".lead")).not_to_contain_text(f"Run with clock cap {clock}")
    expect(page.locator("pre")).not_to_contain_text(f"clock_mhz={clock}")
    enter(page, "Most slowdown", 5)
    expect(page.locator(".annotation-text")).to_have_text("5% budget")
    for target in (
        "kubernetes",
        "kubernetes-patch",
        "dockerfile",
        "shell",
        "env",
        "json",
        "markdown",
        "hints",
    ):
        pick(page, "Export to", re.compile(f"^{target}$"))
        expect(page.get_by_text("Download")).to_have_attribute("href", re.compile(f"to={target}&"))
        with page.expect_download() as download:
            page.get_by_text("Download").click()
        assert Path(download.value.path()).read_text() == page.locator("pre").text_content()


def test_a_pair_has_its_partition_curve_and_no_solid_point_beats_its_pick(page, url):
    visit(page, f"{url}?id=demo-pair-advice")
    expect(page.locator(".xtitle", has_text="Compute units")).to_be_visible()
    traces = page.evaluate("document.querySelector('.js-plotly-plot').data")
    (picked,) = next(trace["hovertext"] for trace in traces if trace["name"] == "The pick")
    solid = [
        (saving, setting)
        for trace in traces
        if trace["name"].endswith("measured")
        for saving, setting, symbol in zip(
            trace["y"], trace["hovertext"], trace["marker"]["symbol"], strict=True
        )
        if not symbol.endswith("-open")
    ]
    assert picked == f"The pick: {max(solid)[1]}"


def test_moving_the_budget_moves_the_caps(page, url):
    visit(page, f"{url}?view=budget")
    page.get_by_role("slider").press("End")
    expect(page.locator(".lead")).to_contain_text("keep 100.0%")
    enter(page, "Budget", 15000)
    expect(stat(page, "Budget")).to_have_text("15 kW")
    before = page.locator("table").inner_text()
    page.get_by_text("Least worst slowdown").click()
    expect(page.locator("table")).not_to_have_text(before, use_inner_text=True)


def test_two_profiles_are_compared_with_intervals(page, url):
    visit(page, f"{url}?view=compare&b=demo-pair")
    pick(page, "A, the baseline", "demo-gemm")
    expect(page.locator(".summary").first).to_contain_text("demo-gemm")
    # Under one power limit, XCD gives up what the all-gather's IOD takes.
    for name, sign, verdict in (("XCD", "-", "lower"), ("IOD", r"\+", "higher")):
        row = page.get_by_role("row").filter(has_text=f"{name} power")
        expect(row).to_contain_text(re.compile(rf"{sign}[\d.]+% to {sign}[\d.]+%{verdict}"))


def test_sweeps_show_their_history_and_drift(page, url):
    visit(page, f"{url}?view=sweeps")
    expect(page.locator(".card", has_text="History").locator("tbody tr")).to_have_count(3)
    for plan, runs in (("weekly", 1), ("nightly", 2)):
        pick(page, "Drift of plan", plan)
        expect(page.locator(".js-plotly-plot").first.locator(".scatterlayer .point")).to_have_count(runs)


def test_the_theme_switches_and_is_remembered(page, url):
    visit(page, url)
    page.get_by_text("Light / dark").click()
    visit(page, url)
    expect(page.locator("body")).to_have_css("background-color", "rgb(17, 20, 26)")


@pytest.mark.parametrize("name", ["demo-pair", "demo-gemm-advice", "demo-rack"])
def test_a_report_draws_its_charts_with_no_server(page, url, shared_store, cli, tmp_path, name):
    assert cli("report", name, "--output", tmp_path / "report.html", "--store", shared_store.path).status == 0
    page.goto((tmp_path / "report.html").as_uri())
    expect(page.locator(".xtitle").first).to_be_visible()
    expect(page.locator(".badge.simulated").first).to_be_visible()
