"""The dashboard's routes, and the addresses that users have bookmarked, keep their meaning."""

import io
import json
import shutil
from pathlib import Path

import pytest
from werkzeug.test import Client

from comppow.web.server import application


@pytest.fixture
def client(store):
    shutil.copytree(Path(__file__).with_name("store-1"), store.path)
    return Client(application(store))


def page(client, address):
    """What the browser is sent for an address, as text."""
    (callback,) = [
        each for each in client.get("/_dash-dependencies").json if "page.children" in each["output"]
    ]
    outputs = [each.split(".") for each in callback["output"].strip(".").split("...")]
    request = {
        "output": callback["output"],
        "outputs": [{"id": name, "property": field} for name, field in outputs],
        "inputs": [each | {"value": address if each["id"] == "url" else None} for each in callback["inputs"]],
        "changedPropIds": ["url.search"],
    }
    return json.dumps(client.post("/_dash-update-component", json=request).json["response"]["page"])


@pytest.mark.parametrize(
    ("address", "shown"),
    [
        ("", "Overview"),
        ("?view=overview", "Overview"),
        ("?view=profile&id=stitched&kernel=1&units=normalised&state=sse", "ncclAllGather"),
        ("?view=jostling&id=profiled", "Jostling"),
        ("?view=timeline&id=job&gpus=0-0&from=1&to=2&iterations=find", "Timeline"),
        ("?view=recommendations&id=pick&workload=1&to=env", "all-gather"),
        ("?view=recommendations&id=table&slowdown=5&workload=0&to=shell&vendor=nvidia", "nvidia-smi"),
        ("?view=budget&id=rack&watts=5000&objective=worst-slowdown", "5,000 W"),
        ("?view=compare&a=job&b=job", "Compare"),
        ("?view=sweeps&plan=caps", "Sweeps"),
        ("?id=stitched", "gemm"),
        ("?id=staged", "Stage"),
        ("?id=offloaded", "Offload"),
        ("?id=tiled", "Tiles"),
    ],
)
def test_an_address_opens_its_page(client, address, shown):
    text = page(client, address)
    assert shown in text
    assert '"problem"' not in text


def test_the_routes_answer(client, store):
    assert "clock cap 1800 MHz" in client.get("/export?id=table&to=markdown&slowdown=5&workload=gemm").text
    assert "nvidia-smi" in client.get("/export?id=pick&to=shell&workload=gemm&vendor=nvidia").text
    assert client.get("/export?id=absent&to=csv").status_code == 400
    assert client.get("/timeline?id=job&from=1&to=2").mimetype == "application/json"
    sent = client.post("/upload", data={"files": (io.BytesIO(b"time_s,power_w\n0,100\n1,100\n"), "log.csv")})
    assert store.get(sent.json["id"]).document()["energy_j"]["total"] == pytest.approx(100)
    assert "error" in client.post("/upload", data={"files": (io.BytesIO(b""), "empty.csv")}).json
