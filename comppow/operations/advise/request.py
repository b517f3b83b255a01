"""What a user asks of `advise` for a job, and its checks."""

import math
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urlsplit

from comppow.collect.job.launch import check_command
from comppow.collect.sweep.job.serving import answers
from comppow.core.errors import InputError
from comppow.core.goal import Goal
from comppow.core.setting import Knob
from comppow.core.text import shortened
from comppow.formats.job_output import parse_metrics

DEFAULT_MAX_TIME_S = 1800.0
DEFAULT_WINDOW_S = 3.0

_SHELL_SYNTAX = re.compile(r"^\s*\w+=|[|&;<>$`~\n]")
_WORKLOAD_WIDTH = 60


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
    attach: bool = False
    """Whether the job is already running. There is then no command."""
    log: Path | None = None
    """Where an attached job's output goes."""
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

    @property
    def workload(self) -> str:
        """A short name for what is measured."""
        if self.attach:
            words = [f"the job behind {self.log.name}" if self.log else "the running job"]
        else:
            words = [word.rpartition("/")[2] or word for word in self.subject]
        return shortened(" ".join(" ".join(words).encode(errors="replace").decode().split()), _WORKLOAD_WIDTH)

    @property
    def identity(self) -> list[object]:
        """All that must be the same for an earlier run's readings to guide this one."""
        words = [*self.subject, "--", *self.command, "--", *self.metrics, "--", str(self.log)]
        return [[ascii(word) for word in words], self.knobs, self.window_s]

    def check(self) -> None:
        """Refuse what cannot work, before anything is launched."""
        if self.attach:
            self._check_attachment()
        elif self.log:
            raise InputError("--log is for a job that is already running, and goes with --attach.")
        else:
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

    def _check_attachment(self) -> None:
        if self.command or self.server or self.ready:
            raise InputError(
                "--attach tests a job that is already running, so it takes no command or --server."
            )
        if self.metrics and not self.log:
            raise InputError("--metric reads the job's output. With --attach, name its file with --log.")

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


def _is_web_address(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return (
            parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0 and url.isascii()
        )
    except ValueError:
        return False
