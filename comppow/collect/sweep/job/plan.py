"""What a job's sweep may try on this node, and what it will do to the job."""

import os
import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import product
from math import prod

from comppow.allocate.experiment.trial import LEAST_PAIRS
from comppow.collect.nodes.leader import Allocation
from comppow.collect.sweep.candidates import candidates
from comppow.collect.sweep.job.session import DEFAULT
from comppow.core.errors import InputError
from comppow.core.setting import CAPS, Cap, Knob
from comppow.core.sweep import Choice

MOST_VARIANTS = 32
CONFIRMING_LAUNCHES = 2 * LEAST_PAIRS

Environment = tuple[tuple[str, str], ...]


@dataclass(frozen=True, kw_only=True)
class Plan:
    caps: tuple[Cap, ...]
    blocked: tuple[str, ...]
    """Why a wanted cap cannot be tested."""
    variants: tuple[Choice, ...]
    """The environments to try, each by a launch of its own."""
    partitions_offered: bool
    """Whether `comm_cus` stands in for caps unasked. It is then dropped unless several GPUs work."""

    @property
    def most_relaunches(self) -> int:
        return len(self.variants) + CONFIRMING_LAUNCHES if self.variants else 0


def parse_environments(texts: Iterable[str]) -> list[Environment]:
    """Every combination of `--env NAME=a,b`. A comma inside a value is written `\\,`."""
    options: dict[str, dict[str, None]] = {}
    for text in texts:
        name, _, values = text.partition("=")
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or not values:
            raise InputError(
                f"Cannot read --env {text!r}. Give a name and its values, as in NCCL_ALGO=Ring,Tree."
            )
        words = (word.replace("\\,", ",").strip() for word in re.split(r"(?<!\\),", values))
        options.setdefault(name, {}).update(dict.fromkeys(filter(None, words)))
    _check_count(prod(map(len, options.values())))
    combinations = product(*([(name, value) for value in options[name]] for name in sorted(options)))
    return [each for each in combinations if any(os.environ.get(name) != value for name, value in each)]


def plan_for(
    nodes: Allocation, knobs: Collection[Knob] | None, environments: Sequence[Environment], *, relaunch: bool
) -> Plan:
    node = nodes.share.node
    if node.origin == "simulated":
        cause = "The simulated GPU cannot see a real job, so no setting is tested on it."
        return Plan(caps=(), blocked=(cause,), variants=(), partitions_offered=False)
    causes = {cap: nodes.obstacles(cap) for cap in CAPS if knobs is None or cap in knobs}
    caps = tuple(cap for cap, found in causes.items() if not found)
    offered = relaunch and knobs is None and not caps and not environments and len(nodes.gpus) > 1
    partitioned = offered or "comm_cus" in (knobs or ())
    # Each costs a launch, so every other one is tried.
    settings = candidates(node.devices, ["comm_cus"])[::2] if partitioned else [DEFAULT.setting]
    variants = [Choice(setting, env) for env in ((), *environments) for setting in settings][1:]
    _check_count(len(variants))
    if variants and not relaunch:
        raise InputError(
            "--keep-running or --attach never restarts the job, and --env and the knob `cus` must. Drop one."
        )
    blocked = tuple(found[0] for found in causes.values() if found)
    return Plan(caps=caps, blocked=blocked, variants=tuple(variants), partitions_offered=offered)


def _check_count(variants: int) -> None:
    if variants > MOST_VARIANTS:
        raise InputError(
            f"That makes {variants:,} environments, each a launch of the job, and the limit is {MOST_VARIANTS}. "
            "Give --env fewer values."
        )
