"""The JSON types that commands and routes give. `python -m tests.released.shapes` adds today's to `shapes.json`."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from werkzeug.test import Client

from comppow import Store
from comppow.cli.main import main
from comppow.web.server import application
from tests.released import tour
from tests.rigs import fake_amdsmi
from tests.rigs.emulated_node import emulated_node
from tests.rigs.prometheus import prometheus

PINNED = Path(__file__).with_name("shapes.json")

_TYPES = {bool: "boolean", int: "integer", float: "number", str: "string", list: "array", dict: "object"}
_STAGED_JOB = """
import time
from comppow_marks import mark
for name in ["gemm", "all-gather"] * 3:
    with mark(name):
        time.sleep(0.1)
"""


def printed(*arguments, job=()):
    """The document that a command prints."""
    line = [*map(str, arguments), "--json", *(["--", *map(str, job)] if job else [])]
    with contextlib.redirect_stdout(io.StringIO()) as out:
        assert main(line) == 0, line
    return json.loads(out.getvalue().splitlines()[-1])


def tour_documents(folder):
    tour.write_inputs(folder)
    found = {}
    with contextlib.chdir(folder):
        for label, line in tour.COMMANDS.items():
            options, _, job = line.partition(" -- ")
            found[label] = printed(*options.split(), job=job.split())
        found["GET /timeline"] = Client(application(Store())).get("/timeline?id=job").json
        for _ in range(2):
            printed("record", "--device", "sim", "--group", "41", job=["sleep", "0.2"])
        found["show a job"] = printed("show", "job:41")
        found["show part of a job"] = printed("show", Store().get("latest").id)
        found["list with a job"] = printed("list", "--last", "1")
    return found


def demo_documents(folder):
    return {"demo": printed("demo", "--no-serve")}


def job_documents(folder):
    """Commands that run a job, on an emulated GPU."""
    tour.write_inputs(folder)
    with pytest.MonkeyPatch.context() as patch, emulated_node(folder / "sys", 1) as node:
        patch.setenv("COMPPOW_SYSFS", str(node.sysfs))
        fake_amdsmi.install(patch)

        def job(steps):
            return node.job("all-gather:4GB", "--steps", steps)

        brief = ["--duration", "0.3s", "--max-time", "25s", "--knobs", "clock", "--max-slowdown", "10%"]
        printed("import", folder / "sweep.csv", "--name", "table")
        printed("stages", "table", "--switch-time", "0s", "--max-slowdown", "2%", "--name", "staged")
        return {
            "advise a job": printed("advise", *brief, "--name", "advice", job=job(10**7)),
            "apply to a job": printed("apply", "advice", job=job(150)),
            "tune a job": printed("tune", job=job(200)),
            "stages on a job": printed("stages", "staged", job=[sys.executable, "-c", _STAGED_JOB]),
        }


def metrics_documents(folder):
    command = [
        sys.executable,
        "-m",
        "comppow",
        "metrics",
        "serve",
        "--device",
        "sim",
        "--port",
        "0",
        "--json",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        served = json.loads(process.stdout.readline())
        process.terminate()
    start_s = 1_740_830_400
    series = 'DCGM_FI_DEV_POWER_USAGE{gpu="0",modelName="NVIDIA H100",Hostname="node1"}'
    with prometheus(folder, history={series: [(start_s + at, 300) for at in range(0, 601, 30)]}) as server:
        imported = printed("metrics", "import", server.url, "--start", start_s, "--end", start_s + 600)
    return {"metrics serve": served, "metrics import": imported}


def shape(document):
    """The JSON types at each path. `a[]` is an element of the array `a`."""
    found = {}

    def visit(value, path):
        found.setdefault(path, set()).add(_TYPES.get(type(value), "null"))
        if isinstance(value, dict):
            for key, each in value.items():
                visit(each, f"{path}.{key}")
        elif isinstance(value, list):
            for each in value:
                visit(each, f"{path}[]")

    visit(document, "")
    return found


def breaks(pinned, document):
    """Each pinned key that the document lacks, or gives another type.

    Null and an empty array stand for missing data, so they pass, and excuse the keys beneath them.
    """
    today, found = shape(document), {}
    for path, names in pinned.items():
        allowed = set(names.split()) - {"null"}
        if "number" in allowed:
            allowed.add("integer")
        if path in today:
            if allowed and (other := today[path] - allowed - {"null"}):
                found[path] = f"was {names}, is {' '.join(other)}"
        elif not path.endswith("[]") and "object" in today.get(path.rpartition(".")[0], ()):
            found[path] = "is gone"
    return found


if __name__ == "__main__":
    merged = json.loads(PINNED.read_text()) if PINNED.exists() else {}
    for documents in (tour_documents, demo_documents, job_documents, metrics_documents):
        with tempfile.TemporaryDirectory() as folder:
            tour.isolate(folder)
            for label, document in documents(Path(folder)).items():
                today = {path: " ".join(sorted(names)) for path, names in shape(document).items()}
                merged[label] = today | merged.get(label, {})
    PINNED.write_text(json.dumps(merged, indent=1) + "\n")
