import pytest

from comppow.store.store import Store
from tests.needs import program
from tests.rigs.dashboard import TIMEOUT_MS, chromium

WINDOW = {"width": 1280, "height": 800}


@pytest.fixture(scope="module")
def module_tab():
    """One tab for a module's tests. A new one would spend three seconds compiling plotly.js and Dash again."""
    with chromium(program("chromium", "chromium-browser", "google-chrome")) as browser:
        context = browser.new_context(viewport=WINDOW, permissions=["clipboard-read", "clipboard-write"])
        context.set_default_timeout(TIMEOUT_MS)
        yield context.new_page()


@pytest.fixture
def tab(module_tab):
    """A blank tab, in which errors may be logged, as they are when a server is lost."""
    yield module_tab
    if module_tab.url.startswith("http"):
        module_tab.evaluate("localStorage.clear()")
    module_tab.goto("about:blank")
    module_tab.set_viewport_size(WINDOW)


@pytest.fixture
def page(tab):
    """A tab that fails its test on any console error, dialog, or request that leaves this machine."""
    faults = []
    local = ("http://127.0.0.1:", "data:", "blob:", "file:")
    listeners = {
        "console": lambda message: message.type == "error" and faults.append(message.text),
        "pageerror": lambda error: faults.append(str(error)),
        "dialog": lambda dialog: (faults.append(dialog.message), dialog.dismiss()),
        "request": lambda request: request.url.startswith(local) or faults.append(request.url),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert not faults


@pytest.fixture(scope="module")
def shared_store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("store"))
