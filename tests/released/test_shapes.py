"""Programs that read a release's JSON keep working: no key in `shapes.json` may go or change its type."""

import json

import pytest

from tests.released import shapes

PINNED = json.loads(shapes.PINNED.read_text())


@pytest.mark.parametrize(
    "documents",
    [shapes.tour_documents, shapes.demo_documents, shapes.job_documents, shapes.metrics_documents],
)
def test_every_pinned_key_keeps_its_type(documents, tmp_path):
    broken = {label: shapes.breaks(PINNED[label], each) for label, each in documents(tmp_path).items()}
    assert {label: found for label, found in broken.items() if found} == {}


def test_a_lost_key_and_a_changed_type_are_noticed():
    pinned = {"": "object", ".gpus": "array", ".gpus[]": "object", ".gpus[].id": "string", ".n": "integer"}
    assert shapes.breaks(pinned, {"gpus": [{}], "n": 1.0}) == {
        ".gpus[].id": "is gone",
        ".n": "was integer, is number",
    }
    assert shapes.breaks(pinned, {"gpus": [], "n": None, "new": 1}) == {}
