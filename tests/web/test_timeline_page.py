import pytest

from comppow.core.errors import StoreError
from comppow.store.spool.folders import live_spools
from comppow.web.page import Request
from comppow.web.pages import timeline
from tests.rigs.spools import append_steady, open_spool


def test_a_recording_that_dies_while_its_page_opens_is_shown_and_only_a_writable_page_stores_it(store):
    writer = open_spool(store.path, name="killed")
    append_steady(writer, 0, 0, 1001)
    writer.flush()
    (spool,) = live_spools(store.path)
    request = Request(store, {"id": spool.id}, read_only=False)
    assert "Running: killed" in str(timeline.PAGE.controls(request))
    writer.close()

    with pytest.raises(StoreError):
        timeline.PAGE.body(Request(store, {"id": spool.id}, read_only=True))
    assert store.items() == []
    body = str(timeline.PAGE.body(request))
    assert ("partial" in body, "500 J" in body) == (True, True)
