"""The dashboard in its own process, and real Chromium to drive it."""

import subprocess
import sys
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
TIMEOUT_MS = 60_000


@contextmanager
def serving(store_path, *options, env=None):
    """Gives the address that `comppow serve` prints, and its process."""
    command = [sys.executable, "-m", "comppow", "serve", "--port", "0", "--store", str(store_path), *options]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=env) as process:
        try:
            yield next(word for word in process.stdout.readline().split() if word.startswith("http")), process
        finally:
            process.terminate()


@contextmanager
def chromium(path):
    expect.set_options(timeout=TIMEOUT_MS)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=QUIET)
        yield browser
        browser.close()


def drawn(page):
    """Wait until the body and all its charts are there."""
    page.wait_for_selector("#body > *", timeout=TIMEOUT_MS)
    page.wait_for_function(
        """() => [...document.querySelectorAll('.dash-graph, #timeline')].every(each => each.querySelector('.xtick'))
            && !document.querySelector('[data-dash-is-loading]')""",
        timeout=TIMEOUT_MS,
    )


def visit(page, address):
    page.goto(address)
    drawn(page)
