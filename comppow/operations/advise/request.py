"""What a user asks of `advise` for a job: its checks, and what the user is told beforehand."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from comppow.collect.job.launch import check_command
from comppow.collect.sweep.job.plan import Plan
from comppow.collect.sweep.job.procedure import MAX_POINTS, expected_readings
from comppow.collect.sweep.job.serving import answers
from comppow.collect.sweep.job.windows import SETTLING_SHARE
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.setting import Knob
from comppow.core.text import counted
from comppow.core.units import format_seconds
from comppow.devices.factory import Node
from comppow.formats.job_output import parse_metrics

DEFAULT_MAX_TIME_S = 1800.0
DEFAULT_WINDOW_S = 3.0

_SHELL_SYNTAX = re.compile(r"^\s*\w+=|[|&;<>$`~\n]")
_CAP_NAMES = {"clock_mhz": "clock", "power_cap_w": "power"}


@dataclass(frozen=True, kw_only=True)
class JobRequest:
    command: Sequence[str]
    """The job; or with a `server`, its load."""
    goal: Goal = field(default_factory=Goal)
    metrics: Sequence[str] = ()
    env: Sequence[str] = ()
    knobs: Sequence[Knob] | None = None
    server: str | None = None
    ready: str | None = None
    window_s: float = DEFAULT_WINDOW_S
    max_time_s: float = DEFAULT_MAX_TIME_S
    keep_running: bool = False
    typed: Sequence[str] = ()
    """The arguments as the user gave them, for a line that repeats the measurement."""

    @property
    def subject(self) -> Sequence[str]:
        """The command that uses the GPUs."""
        if self.server is None:
            return self.command
        try:
            words = shlex.split(self.server)
        except ValueError as error:
            raise InputError(f"Cannot read --server {self.server!r}: {str(error).lower()}.") from error
        return ["sh", "-c", self.server] if _SHELL_SYNTAX.search(self.server) else words

    def check(self) -> None:
        """Refuse what cannot work, before anything is launched."""
        check_command(self.command)
        if not (0 < self.window_s < math.inf and 0 < self.max_time_s < math.inf):
            raise InputError("--duration and --max-time must be longer than zero.")
        names = parse_metrics(self.metrics)
        if self.server is not None or self.ready is not None:
            self._check_server()
        elif unknown := [name for name in self.goal.limits if name not in names]:
            raise InputError(
                f"--limit names {unknown[0]!r}, which nothing measures. Add --metric {unknown[0]}=REGEX, "
                "or for a server use --server CMD --ready URL -- LOAD."
            )

    def _check_server(self) -> None:
        if not self.server or not self.ready:
            raise InputError(
                "--server and --ready go together, as in --server 'vllm serve MODEL' "
                "--ready http://localhost:8000/health -- LOAD."
            )
        check_command(self.subject)
        if self.keep_running:
            raise InputError("--keep-running is for a job. A server is stopped once it has been measured.")
        if not _is_web_address(self.ready):
            raise InputError(
                f"Cannot read --ready {self.ready!r}. Give a URL such as http://localhost:8000/health."
            )
        if answers(self.ready):
            raise InputError(
                f"Something already answers at {self.ready}, and the load would measure that. "
                "Stop it, or give the server another port."
            )


def forewarning(request: JobRequest, plan: Plan, node: Node) -> list[str]:
    noun = "server" if request.server else "job"
    lines = list(plan.blocked)
    gpus = f"GPU{'s' * (len(node.gpus) > 1)} {', '.join(gpu.id for gpu in node.gpus)}"
    if plan.caps:
        caps = " and ".join(_CAP_NAMES[cap] for cap in plan.caps)
        lines.append(
            f"The {noun} is launched once for {caps} caps, which change on {gpus} as it runs, and are restored."
        )
    else:
        lines.append(f"The {noun} is launched and measured on {gpus}. No cap changes.")
    if plan.variants:
        condition = "If several GPUs work, it" if plan.partitions_offered else "It"
        lines.append(
            f"{condition} is then STOPPED AND RELAUNCHED up to {counted(plan.most_relaunches, 'time')}, for what "
            f"lives in its environment: {'; '.join(map(str, plan.variants))}."
        )
    readings = (
        expected_readings(MAX_POINTS if plan.caps else 1, not request.server) + 4 * plan.most_relaunches
    )
    if request.server:
        expected = f"{readings + 1} runs of the load"
    else:
        expected = format_seconds(round(readings * request.window_s * (1 + SETTLING_SHARE)))
    lines.append(
        f"Expect about {expected}, plus loading, and at most {format_seconds(request.max_time_s)} (--max-time)."
    )
    if request.keep_running:
        return [*lines, "Afterwards the job runs on to its end, at the default setting."]
    otherwise = "" if request.server or plan.variants else " With --keep-running it runs on instead."
    return [*lines, f"Afterwards the {noun} is STOPPED, with SIGTERM.{otherwise}"]


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isascii()
        )
    except ValueError:
        return False
