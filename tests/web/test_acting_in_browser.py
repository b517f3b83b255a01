"""What is copied is what is shown, and the dashboard is never silently stale or partial."""

import re
import shutil
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from playwright.sync_api import expect

import comppow
from comppow.operations.importing.files import import_files
from tests.rigs.dashboard import serving, visit

# 1 s and 100 J at the top clock. Each step down is 0.8% slower and saves 5 J.
SWEEP = "workload,clock_mhz,time_s,energy_j\n" + "".join(
    f"{name},{1400 - 100 * step},{1 + 0.008 * step},{100 - 5 * step}\n"
    for name in ("first", "second", "third")
    for step in range(6)
)
LOG = "time_s,power_w\n0,100\n1,100\n2,100\n"
RACK = """
[[nodes]]
name = "n[1-48]"
gpus = 1
min_cap_w = 300
max_cap_w = 750
host_w = 100
"""


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    (folder / "sweep.csv").write_text(SWEEP)
    (folder / "log.csv").write_text(LOG)
    return folder


@pytest.fixture(scope="module")
def url(shared_store, files):
    import_files(shared_store, [files / "sweep.csv"], name="table")
    with serving(shared_store.path) as (address, _):
        yield address


def type_into(page, label, text):
    """As a person does, and with no Enter."""
    page.get_by_role("spinbutton", name=label).click(click_count=3)
    page.keyboard.type(text)


def test_copy_and_download_take_what_was_just_typed(page, url):
    visit(page, f"{url}?id=table")
    expect(page.locator(".export pre")).to_contain_text("clock_mhz=1200")
    type_into(page, "Most slowdown", "1")
    page.get_by_role("button", name="Copy").click()
    expect(page.locator("button.done")).to_be_visible()
    assert "clock_mhz=1300" in page.evaluate("navigator.clipboard.readText()")
    type_into(page, "Most slowdown", "5")
    with page.expect_download() as download:
        page.get_by_text("Download").click()
    assert "clock_mhz=900" in Path(download.value.path()).read_text()
    expect(page.locator(".export pre")).to_contain_text("clock_mhz=900")


def test_dragging_the_slider_moves_its_box_and_the_pick(page, url):
    visit(page, f"{url}?id=table")
    box = page.get_by_role("slider", name="Most slowdown").bounding_box()
    page.mouse.move(box["x"] + 0.1 * box["width"], box["y"] + box["height"] / 2)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 50, box["y"], steps=5)
    page.mouse.up()
    expect(page.get_by_role("spinbutton", name="Most slowdown")).to_have_value("20")
    expect(page.locator(".export pre")).to_contain_text("clock_mhz=900")


def test_links_and_tabs_work_after_a_control_has_rewritten_the_address(page, url):
    def choose(workload):
        page.get_by_role("button", name="Workload: ").click()
        page.get_by_role("option", name=workload).click()
        expect(page.locator(".card > h2").first).to_have_text(workload)

    visit(page, f"{url}?view=recommendations")
    choose("third")
    page.locator("nav").get_by_text("Recommendations").click()
    expect(page.locator(".card > h2").first).to_have_text("first")
    for _ in range(2):
        page.get_by_role("link", name="second").click()
        expect(page.locator(".card > h2").first).to_have_text("second")
        choose("third")


def test_the_stored_goal_and_host_power_are_shown_and_kept_as_the_slider_moves(page, url, shared_store):
    advice = comppow.recommend("table", max_slowdown=0.03, host_power_w=700, store=shared_store)
    visit(page, f"{url}?id={advice.id}")
    expect(page.get_by_role("spinbutton", name="Most slowdown")).to_have_value("3")
    expect(page.locator("main")).to_contain_text("within 3% slowdown, counting 700 W for the host")
    # A step down saves the GPU 5 J, and costs the host 700 W x 8 ms = 5.6 J.
    type_into(page, "Most slowdown", "5")
    expect(page.locator("main")).to_contain_text("within 5% slowdown, counting 700 W for the host")
    expect(page.get_by_role("row").filter(has_text="third")).to_contain_text("change nothing")
    shutil.rmtree(advice.path)


def test_a_decimal_comma_is_not_dropped(page, url):
    visit(page, f"{url}?id=table")
    type_into(page, "Most slowdown", "1,5")
    expect(page.get_by_role("spinbutton", name="Most slowdown")).to_have_value("1.5")
    expect(page.locator(".export pre")).to_contain_text("clock_mhz=1300")


def test_a_number_that_cannot_be_used_is_reported(page, url, cli, shared_store, tmp_path):
    visit(page, f"{url}?id=table")
    type_into(page, "Most slowdown", "-3")
    expect(page.get_by_role("alert")).to_contain_text("-3 is not a number from 0")
    jobs = "".join(f'[[jobs]]\nname = "job{number}"\nnodes = "n{number}"\n' for number in range(1, 49))
    (tmp_path / "rack.toml").write_text(RACK + jobs)
    plan = cli(
        "budget", tmp_path / "rack.toml", "--watts", "30kW", "--store", shared_store.path, "--json"
    ).json
    visit(page, f"{url}?id={plan['id']}")
    expect(page.locator(".bars .point")).to_have_count(48)
    type_into(page, "Budget", "10000")
    expect(page.get_by_role("alert")).to_contain_text(
        "10,000 W cannot be met: the least feasible is 19,200 W"
    )
    type_into(page, "Budget", "25000")
    page.get_by_text("Least worst slowdown").click()
    expect(page.locator("code")).to_contain_text("--watts 25000 --objective worst-slowdown")


def test_a_lost_server_is_reported_and_the_page_resumes(tab, url, shared_store):
    with serving(shared_store.path) as (address, _):
        visit(tab, f"{address}?id=table")
    type_into(tab, "Most slowdown", "5")
    expect(tab.locator("#notice")).to_contain_text("not answering")
    expect(tab.locator("#body")).to_have_css("opacity", "0.4")
    with serving(shared_store.path, "--port", str(urlsplit(address).port)):
        expect(tab.locator(".export pre")).to_contain_text("clock_mhz=900")
        expect(tab.locator("#notice")).to_be_hidden()


def test_an_item_is_renamed_and_removed_unless_read_only(page, url, shared_store, files):
    item = import_files(shared_store, [files / "log.csv"], name="before")
    with serving(shared_store.path, "--read-only") as (address, _):
        visit(page, f"{address}?id={item.id}")
        expect(page.get_by_role("button", name="Remove")).to_have_count(0)
        assert page.request.post(f"{address}remove", form={"id": item.id}).status == 403
        page.goto("about:blank")
    name = "<b>after</b> " + "long " * 40 + "end"
    visit(page, f"{url}?id={item.id}")
    page.get_by_role("button", name="Rename").click()
    page.get_by_label("New name").fill(name)
    page.keyboard.press("Enter")
    expect(page.locator(".summary")).to_contain_text(name)
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.locator("h1")).to_have_text("Overview")
    assert not item.path.exists()


def test_an_item_is_removed_with_what_was_made_from_it(page, url, shared_store, files):
    item = import_files(shared_store, [files / "log.csv"])
    advice = comppow.advise(item, name="its advice")
    visit(page, f"{url}?id={item.id}")
    page.get_by_role("button", name="Remove").click()
    page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    expect(page.get_by_role("dialog")).to_contain_text("its advice")
    assert item.path.exists()
    page.get_by_role("button", name="Remove all 2").click()
    expect(page.locator("h1")).to_have_text("Overview")
    assert (item.path.exists(), advice.path.exists()) == (False, False)


def test_pickers_and_the_overview_find_items_beyond_the_newest_300(page, url, shared_store, files):
    comppow.recommend("table", store=shared_store)
    oldest = import_files(shared_store, [files / "log.csv"], name="the oldest run")
    meta = (oldest.path / "meta.json").read_text()
    for number in range(310):
        copy = shared_store.path / f"{number:012x}"
        copy.mkdir()
        (copy / "samples.parquet").symlink_to(oldest.path / "samples.parquet")
        later = meta.replace(str(oldest.meta.created_ns), str(oldest.meta.created_ns + 1 + number))
        (copy / "meta.json").write_text(later.replace("the oldest run", f"run {number}"))
    visit(page, f"{url}?view=timeline")
    page.get_by_role("button", name="Recording: ").click()
    page.keyboard.type("oldest")
    page.get_by_role("option", name="the oldest run").click()
    expect(page).to_have_url(re.compile(oldest.id))
    expect(page.locator(".summary")).to_contain_text("the oldest run")
    visit(page, url)
    assert "None yet" not in page.locator(".card", has_text="Best savings").inner_text()


def test_a_long_table_keeps_every_row_on_the_page_and_in_a_report(page, url, shared_store, cli, tmp_path):
    rows = "".join(f"w{number:03},{mhz},1,{mhz}\n" for number in range(230) for mhz in (900, 1000))
    (tmp_path / "many.csv").write_text(f"workload,clock_mhz,time_s,energy_j\n{rows}")
    item = import_files(shared_store, [tmp_path / "many.csv"])
    visit(page, f"{url}?id={item.id}")
    page.get_by_label("Workload Filter Input").fill("w229")
    page.get_by_role("link", name="w229").click()
    expect(page.locator(".card > h2").first).to_have_text("w229")
    cli("report", item.id, "--output", tmp_path / "report.html", "--store", shared_store.path)
    assert "<td>w229</td>" in (tmp_path / "report.html").read_text()
