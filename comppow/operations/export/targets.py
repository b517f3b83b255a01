"""Writing an item for a scheduler, an administrator or another tool."""

import io
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from comppow.control.site import Site
from comppow.core.atomic import replacing
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.results.budget import BudgetPlan
from comppow.devices.factory import VENDORS
from comppow.export import document, env, markdown, policy, shell, slurm
from comppow.export.handover import SIMULATED, Handover
from comppow.operations.export import data
from comppow.operations.recommend import applicable
from comppow.operations.recommend.applicable import ADVISING
from comppow.store.item import Item
from comppow.store.results import get_result
from comppow.store.store import Store


class Target(NamedTuple):
    kinds: tuple[str, ...]
    """The kinds of item that it takes. None are listed where it takes any, or needs no item."""
    suffix: str
    summary: str


TARGETS = {
    "slurm": Target(ADVISING, ".sbatch", "Lines for a batch script"),
    "kubernetes": Target(ADVISING, ".daemonset.yaml", "A DaemonSet that holds the caps on labelled nodes"),
    "kubernetes-patch": Target(ADVISING, ".patch.yaml", "A patch that sends a Job to those nodes"),
    "dockerfile": Target(ADVISING, ".Dockerfile", "The DaemonSet's image"),
    "shell": Target(ADVISING, ".sh", "amd-smi or nvidia-smi commands, with their undo"),
    "env": Target(ADVISING, ".env", "The variables, which need no privilege"),
    "json": Target(ADVISING, ".json", "The advice, for other programs"),
    "json-schema": Target((), ".schema.json", "The schema of that JSON"),
    "markdown": Target(ADVISING, ".md", "One page for the administrator"),
    "policy": Target(("budget",), ".toml", "A budget as standing limits, for the site file"),
    "hints": Target(("profile", *ADVISING), ".hints.json", "Affinity and criticality, for a power manager"),
    "perfetto": Target(("recording",), ".trace.json", "Power over kernels, for Perfetto"),
    "csv": Target((), ".csv", "One of the item's tables"),
}


@dataclass(frozen=True, kw_only=True)
class Options:
    workload: str | None = None
    goal: Goal | None = None
    """For a sweep, which is recommended on first."""
    vendor: str | None = None
    template: str | None = None
    image: str | None = None
    container: str | None = None
    table: str | None = None


@dataclass(frozen=True)
class Export:
    id: str | None
    filename: str
    write: data.Write
    """Tables and traces are streamed, since they can be larger than memory."""
    warnings: tuple[str, ...] = ()

    def text(self) -> str:
        file = io.StringIO(newline="")
        self.write(file)
        return file.getvalue()

    def save(self, path: Path) -> None:
        """Write it to a file. One that is already there is replaced whole, or not at all."""
        try:
            if path.exists() and not path.is_file():  # A pipe or a device, such as /dev/stdout.
                self._write_to(path)
                return
            with replacing(Path(os.path.realpath(path)), durable=False) as draft:
                self._write_to(draft)
        except OSError as error:
            raise InputError(
                f"Cannot write {path}: {error.strerror}. Name another file with --output."
            ) from error

    def _write_to(self, path: Path) -> None:
        with open(path, "w", encoding="utf-8", newline="") as file:
            self.write(file)


def targets_for(kind: str) -> list[str]:
    """Those that are made for this kind of item."""
    return [name for name, target in TARGETS.items() if kind in target.kinds]


def export_item(store: Store, reference: str, target: str, options: Options | None = None) -> Export:
    """Nothing is stored, so this works on a read-only store."""
    options = options or Options()
    _check(target, options)
    if target == "json-schema":
        return _text(None, target, document.schema())
    item = _find(store, reference, target)
    if target == "policy":
        return _policy(item)
    measured: dict[str, Callable[[Item], data.Write]] = {
        "perfetto": data.perfetto,
        "csv": lambda item: data.csv(item, options.table),
        "hints": data.hints,
    }
    if target in measured:
        return Export(item.id, _filename(item.id, target), measured[target](item), tuple(_marked(item)))
    handover, warnings = _handover(item, options)
    if target == "env" and handover.caps:
        warnings.append("No variable sets a cap, so this export leaves the caps out.")
    if target == "kubernetes" and not handover.caps:
        warnings.append("This advice has no cap, so it needs no DaemonSet.")
    return _text(item.id, target, _advice_text(handover, target, options), *_marked(item), *warnings)


def _check(target: str, options: Options) -> None:
    if target not in TARGETS:
        raise InputError(f"{target!r} is not a target. Use one of: {', '.join(TARGETS)}.")
    if options.vendor not in (None, *VENDORS):
        raise InputError(f"{options.vendor!r} is not a vendor. Use {' or '.join(VENDORS)}.")
    homes = {"template": "slurm", "image": "kubernetes", "container": "kubernetes-patch", "table": "csv"}
    for option, home in homes.items():
        if getattr(options, option) is not None and target != home:
            raise InputError(f"--{option} goes with `--to {home}`, not with `--to {target}`.")


def _find(store: Store, reference: str, target: str) -> Item:
    kinds = TARGETS[target].kinds
    item = store.get(reference)
    if not kinds or item.kind in kinds:
        return item
    if reference in ("latest", item.name) and store.items(*kinds):
        return store.get(reference, *kinds)
    offered = [*targets_for(item.kind), *(["csv"] if item.tables else [])]
    raise InputError(
        f"{item.kind.capitalize()} {item.id} cannot be exported to {target}, which takes a {' or '.join(kinds)}. "
        + (f"It can be exported to: {', '.join(offered)}." if offered else "`comppow show --json` prints it.")
    )


def _handover(item: Item, options: Options) -> tuple[Handover, list[str]]:
    found = applicable.recommendations_in(item, options.goal)
    chosen, warnings = applicable.choose(found, options.workload)
    handover = Handover(
        item_id=item.id,
        name=item.name,
        chosen=chosen,
        recommendations=tuple(found),
        vendor=options.vendor or applicable.vendor_of(chosen, item.meta.devices),
        gpu=applicable.measured_on(chosen, item.meta.devices),
    )
    return handover, warnings


def _advice_text(handover: Handover, target: str, options: Options) -> str:
    from comppow.export import kubernetes

    writers: dict[str, Callable[[Handover], str]] = {
        "slurm": lambda advice: slurm.write(advice, options.template or Site.load_or_empty().slurm.flags),
        "kubernetes": lambda advice: kubernetes.daemon_set(advice, options.image),
        "kubernetes-patch": lambda advice: kubernetes.job_patch(advice, options.container),
        "dockerfile": kubernetes.dockerfile,
        "shell": shell.write,
        "env": env.write,
        "json": document.write,
        "markdown": markdown.write,
    }
    return writers[target](handover)


def _policy(item: Item) -> Export:
    text = policy.write(
        item.id, get_result(item, BudgetPlan).nodes, simulated=item.meta.origin == "simulated"
    )
    return _text(item.id, "policy", text, *_marked(item))


def _marked(item: Item) -> list[str]:
    return [SIMULATED] if item.meta.origin == "simulated" else []


def _text(item_id: str | None, target: str, text: str, *warnings: str) -> Export:
    return Export(item_id, _filename(item_id, target), lambda file: file.write(text), warnings)


def _filename(item_id: str | None, target: str) -> str:
    return "comppow" + (f"-{item_id}" if item_id else "") + TARGETS[target].suffix
