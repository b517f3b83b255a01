"""One page that asks an administrator for a setting."""

from collections.abc import Iterable, Sequence

from comppow.core.recommendation import Recommendation
from comppow.export.handover import SIMULATED, Handover, effect
from comppow.export.quoting import markdown_code, markdown_text, shell_exports
from comppow.export.slurm import sbatch_flags

MAX_LISTED = 20
_BASES = {
    "tested": "this very setting was run",
    "predicted": "a model's estimate; this setting itself was not run",
}


def write(handover: Handover) -> str:
    advice = handover.chosen
    changes = bool(handover.caps or handover.env)
    parts = [f"# GPU setting for {markdown_text(handover.name or advice.workload)}\n"]
    if handover.simulated:
        parts.append(f"> **{SIMULATED}**\n")
    request = f"**{advice.setting}**, for {effect(advice)}" if changes else f"**{effect(advice)}**"
    parts += [f"Request: {request}.\n", f"Reason: {markdown_text(advice.explanation)}\n"]
    parts += ["## Evidence\n", _table(["Fact", "Value"], _evidence(handover))]
    if changes:
        parts.append("The figures are for this workload alone, against the GPU's default setting.\n")
    if handover.caps:
        parts += _how_to_cap(handover)
    if handover.env:
        parts += ["## In the job's environment\n", "These need no privilege.\n"]
        parts.append(markdown_code(shell_exports(handover.env), "sh"))
    if len(handover.recommendations) > 1:
        parts += _all_workloads(handover.recommendations)
    return "\n".join(parts)


def _evidence(handover: Handover) -> list[tuple[str, str]]:
    advice, gpu = handover.chosen, handover.gpu
    rows = {
        "Workload": advice.workload,
        "GPU": advice.device,
        "Driver": gpu.driver if gpu else None,
        "Firmware": gpu.firmware if gpu else None,
        "Energy saved": _percent(advice.energy_saving_pct, advice.saving_interval_pct),
        "Slowdown": _percent(advice.slowdown_pct, advice.slowdown_interval_pct),
        "Basis": f"{advice.basis}: {_BASES[advice.basis]}",
        "Data": f"{advice.origin}, at {advice.points_measured} settings",
        "comppow item": handover.item_id,
    }
    return [(title, value) for title, value in rows.items() if value]


def _how_to_cap(handover: Handover) -> list[str]:
    item, flag = handover.item_id, sbatch_flags(handover.chosen.setting)[0]
    return [
        "## Ways to set it\n",
        "A cap is a ceiling: the GPU still slows down when it is idle. Setting one needs root on the host.\n",
        _table(
            ["Where", "How", "What undoes it"],
            [
                ("One job", f"comppow apply {item} -- COMMAND", "Its end, even by SIGKILL"),
                ("Slurm, with comppow's hooks", f"sbatch {flag}", "The Epilog"),
                ("Kubernetes", f"comppow export {item} --to kubernetes", "Removing the node's label"),
                ("A node without comppow", f"comppow export {item} --to shell", "The script's undo"),
            ],
        ),
        "Each puts back the earlier values. `comppow site log` lists every change that comppow made.\n",
    ]


def _all_workloads(recommendations: Sequence[Recommendation]) -> list[str]:
    rows = [(each.workload, str(each.setting), effect(each), each.basis) for each in recommendations]
    parts = [
        "## Each workload's own best\n",
        _table(["Workload", "Setting", "Effect", "Basis"], rows[:MAX_LISTED]),
    ]
    if len(rows) > MAX_LISTED:
        parts.append(f"`comppow show` lists the other {len(rows) - MAX_LISTED:,}.\n")
    return parts


def _percent(value: float, interval: tuple[float, float] | None) -> str:
    spread = f"95% interval {interval[0]:.1f}% to {interval[1]:.1f}%" if interval else "spread unknown"
    return f"{value:.1f}% ({spread})"


def _table(titles: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [titles, ["---"] * len(titles), *([markdown_text(cell) for cell in row] for row in rows)]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
