"""Makes the pictures in docs/images from the demo: `python -m benchmarks.screenshots`. Not part of `make bench`."""

import shutil
import tempfile
from pathlib import Path

from comppow import Store
from comppow.operations.demo import run_demo
from tests.rigs.dashboard import chromium, serving, visit

IMAGES = Path(__file__).parents[1] / "docs/images"
WIDTH = 1280
MARGIN = 11
"""Just under the gap between two cards."""


def photograph(page, path, card_text, *, from_top):
    """The page down to the end of one card, from its top or from that card's."""
    box = page.locator(".card", has_text=card_text).first.bounding_box()
    top = 0 if from_top else box["y"] - MARGIN
    clip = {"x": 0, "y": top, "width": WIDTH, "height": box["y"] + box["height"] + MARGIN - top}
    page.screenshot(path=path, clip=clip, full_page=True)


with tempfile.TemporaryDirectory() as root, chromium(shutil.which("chromium")) as browser:
    store = Store(root)
    run_demo(store)
    recording = store.get("demo-pair").meta.sources[0]
    views = {
        "overview": ("view=overview", "light", "Where the energy went", True),
        "jostling": ("view=jostling", "light", "Alone and together", True),
        "timeline": (f"id={recording}&from=0.5&to=0.66", "dark", "Over time", False),
        "recommendations": ("id=demo-all-gather-advice", "light", "Up and to the left", True),
    }
    with serving(root) as (url, _):
        page = browser.new_page(viewport={"width": WIDTH, "height": 800})
        for name, (query, theme, card_text, from_top) in views.items():
            page.emulate_media(color_scheme=theme)
            visit(page, f"{url}?{query}")
            photograph(page, IMAGES / f"{name}.png", card_text, from_top=from_top)
