import csv
import io
import json
import os
import subprocess
import tomllib
from pathlib import Path

import jsonschema
import pytest
import yaml
from hypothesis import example, given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from comppow.export import env, kubernetes, markdown, policy, shell, slurm
from comppow.export.handover import Handover
from comppow.operations.export.targets import TARGETS, targets_for
from comppow.store.draft import drafting
from comppow.store.item import Meta
from tests.rigs.cappable_node import CappableNode, recommendation, stored_advice

HOSTILE = "a\"b'c\n#SBATCH --nodes=9\r\n$(touch harm) `touch harm` <b>*x*</b> [l](u) | ```\u2028\x1b[2J\\"
texts = st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\0"), min_size=1, max_size=30)


def named(text):
    advice = recommendation(clock_mhz=1400, workload=text, device=text, reason=text, env={"NOTE": text})
    return Handover(item_id="0123", name=text, chosen=advice, recommendations=(advice, advice))


def live_lines(text):
    return [line for line in text.splitlines() if not line.startswith("# ") and line != "#"]


@given(texts)
@example(HOSTILE)
def test_names_stay_text_in_scripts(tmp_path, text):
    for script in (slurm.write(named(text)), env.write(named(text))):
        ran = subprocess.run(
            ["sh"], input=f'{script}printf %s "$NOTE"'.encode(), cwd=tmp_path, capture_output=True
        )
        assert (ran.stdout.decode(), ran.stderr) == (text, b"")
        directives = [line for line in script.split("\n") if line.startswith("#SBATCH")]
        assert directives in ([], ["#SBATCH --comment=comppow:v1:clock_mhz=1400"])
    for write in (shell.write, kubernetes.dockerfile):
        assert live_lines(write(named(text))) == live_lines(write(named("plain")))
    assert not (tmp_path / "harm").exists()


@given(texts)
@example(HOSTILE)
def test_names_stay_text_in_yaml_and_toml(text):
    for write in (kubernetes.daemon_set, kubernetes.job_patch):
        assert yaml.safe_load(write(named(text)))["metadata"]["annotations"]["comppow/workload"] == text
    table = policy.write(text, [policy.NodeBudget(text, (600.9, 500), 1101)], simulated=False)
    assert tomllib.loads(table) == {"nodes": {text: {"ceiling_w": 1101, "power_caps_w": [600, 500]}}}


@given(texts)
@example(HOSTILE)
@example("_a_ __b__ &amp; ~~c~~ ![i](u)")
def test_names_add_no_markup_to_the_page(text):
    def structure(name):
        tokens = (
            MarkdownIt("commonmark").enable(["table", "strikethrough"]).parse(markdown.write(named(name)))
        )
        return [
            each.type for token in tokens for each in (token, *(token.children or ())) if each.type != "text"
        ]

    assert structure(text) == structure("plain")


@pytest.mark.parametrize("target", sorted({*targets_for("recommendation")} - {"hints"}))
def test_simulated_advice_is_marked_in_every_export(cli, store, target):
    simulated = stored_advice(store, recommendation(clock_mhz=1400, origin="simulated"))
    measured = stored_advice(store, recommendation(clock_mhz=1400))
    assert "simulated" in cli("export", simulated, "--to", target).out
    assert "simulated" not in cli("export", measured, "--to", target).out.lower()


def test_json_meets_its_schema_and_keeps_names(cli, store):
    item = stored_advice(store, recommendation(clock_mhz=1400, comm_cus=32, workload=HOSTILE))
    document, schema = (json.loads(cli("export", item, "--to", each).out) for each in ("json", "json-schema"))
    jsonschema.validate(document, schema)
    assert (document["workload"], document["env"]["NCCL_MAX_NCHANNELS"]) == (HOSTILE, "32")
    assert document["setting"] == {"clock_mhz": 1400, "power_cap_w": None, "comm_cus": 32}
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(document | {"setting": {"clock_mhz": "fast"}}, schema)


def test_a_sites_own_flags_replace_the_comment(cli, store, tmp_path):
    item = stored_advice(store, recommendation(power_cap_w=500))
    flags = "--gpu-srange=500-{clock_mhz} --gpu-power-cap={power_cap_w} --exclusive"
    given_here = cli("export", item, "--to", "slurm", "--template", flags).out
    assert live_lines(given_here) == ["#SBATCH --gpu-power-cap=500", "#SBATCH --exclusive"]
    (tmp_path / "site.toml").write_text(f'slurm.flags = "{flags}"')
    assert cli("export", item, "--to", "slurm").out == given_here


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["--to", "slurm", "--template=--gpu-srange=500-{clock_mhz}"], "no flag with {power_cap_w}"),
        (["--to", "slurm", "--template=--cap={watts}"], "{watts}"),
        (["--to", "slurm", "--template=--cap={power_cap_w.real}"], "--name=value"),
        (["--to", "shell", "--image", "x"], "--to kubernetes"),
        (["--to", "perfetto"], "can be exported to: slurm"),
        (["--to", "pbs"], "slurm"),
        (["--to", "env", "--workload", "other"], "gemm:8192"),
        (["--to", "env", "--output", "/no/such/folder/file"], "Cannot write"),
    ],
)
def test_mistakes_are_named(cli, store, arguments, said):
    assert said in cli("export", stored_advice(store, recommendation(power_cap_w=500)), *arguments).error


def test_several_workloads_give_the_mildest_setting_unless_one_is_named(cli, store):
    item = stored_advice(
        store, *(recommendation(workload=f"w{mhz}", clock_mhz=mhz) for mhz in (1200, 1700, 900))
    )
    mildest = cli("export", item, "--to", "slurm")
    assert ("clock_mhz=1700" in mildest.out, "--workload" in mildest.err) == (True, True)
    assert "clock_mhz=900" in cli("export", item, "--to", "slurm", "--workload", "w900").out
    mixed = stored_advice(store, recommendation(workload="a", clock_mhz=900), recommendation(power_cap_w=500))
    assert "--workload" in cli("export", mixed, "--to", "slurm").error


def test_advice_to_change_nothing_exports_no_cap(cli, store):
    item = stored_advice(store, recommendation(clock_mhz=1410, change=False))
    for target in ("slurm", "shell", "kubernetes", "markdown"):
        assert "1410" not in cli("export", item, "--to", target).out


def test_a_sweep_is_recommended_on_first_and_nothing_is_stored(cli, store, tmp_path):
    rows = [(1410, 1.0, 300), (1200, 1.01, 250), (900, 1.4, 240)]
    lines = ["workload,device,clock_mhz,time_s,energy_j", *(f"w,A100,{a},{b},{c}" for a, b, c in rows)]
    (tmp_path / "sweep.csv").write_text("\n".join(lines))
    item = cli("import", tmp_path / "sweep.csv", "--json").json["id"]
    script = cli("export", item, "--to", "shell").out
    assert ("-lgc 0,1200" in script, "amd-smi" in script) == (True, False)
    table = list(csv.DictReader(io.StringIO(cli("export", item, "--to", "csv").out)))
    assert [(float(row["energy_j"]), row["origin"]) for row in table] == [
        (row[2], "measured") for row in rows
    ]
    assert len(store.items()) == 1


def test_advice_for_two_gpu_models_needs_one_named(cli, store):
    each = {"A100": 1200, "MI300X": 1700}
    item = stored_advice(
        store, *(recommendation(workload="w", device=k, clock_mhz=v) for k, v in each.items())
    )
    for options in ([], ["--workload", "w"]):
        assert "'w on A100', 'w on MI300X'" in cli("export", item, "--to", "slurm", *options).error
    for model, clock_mhz in each.items():
        assert (
            f"clock_mhz={clock_mhz}\n"
            in cli("export", item, "--to", "slurm", "--workload", f"w on {model}").out
        )


def test_a_profile_and_its_recording_export_their_data(cli, tmp_path):
    profile = cli("profile", "gemm:8192x8192x10240", "--device", "sim", "--duration", "1s", "--json").json
    assert json.loads(cli("export", profile["id"], "--to", "hints").out)["origin"] == "simulated"
    done = cli("export", "latest", "--to", "perfetto", "--output", tmp_path / "trace.json", "--json").json
    trace = (tmp_path / "trace.json").read_text()
    assert done["id"] == profile["sources"][0]
    assert (
        "simulated" in trace,
        {"X", "C"} <= {event["ph"] for event in json.loads(trace)["traceEvents"]},
    ) == (True, True)


def test_a_budget_becomes_the_nodes_standing_limits(cli, store, tmp_path, monkeypatch):
    nodes = [{"name": os.uname().nodename, "power_caps_w": [612.5, 500], "ceiling_w": 2000}]
    released = (Path(__file__).parents[1] / "released").glob("store-1/*/meta.json")
    metas = (json.loads(path.read_text()) for path in released)
    details = next(meta["details"] for meta in metas if meta["kind"] == "budget")
    with drafting(store.path) as draft:
        draft.finish(Meta(kind="budget", origin="simulated"), details | {"nodes": nodes})
    node = CappableNode(tmp_path, 2).install(monkeypatch)
    cli("export", "latest", "--to", "policy", "--output", node.site)
    assert "SIMULATED" in node.site.read_text()
    assert cli("site", "enforce").status == 0
    assert [node.power_cap_w(0), node.power_cap_w(1)] == [612, 500]


def test_help_lists_every_target(cli):
    shown = cli("export", "--help").out
    assert [name for name in TARGETS if f"  {name} " not in shown] == []
