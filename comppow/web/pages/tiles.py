"""A shortlist of tile sizes."""

from comppow.core.results.tiles import TileShortlist
from comppow.present import present
from comppow.store.results import get_result
from comppow.web import blocks
from comppow.web.page import Page, Parts, Request


def _body(request: Request) -> Parts:
    item = request.item("tiles")
    return [*blocks.summary(item), *blocks.render(present(get_result(item, TileShortlist)))]


PAGE = Page(title="Tiles", about="Tile sizes for a loop nest, from a model.", kinds=("tiles",), body=_body)
