"""Measuring a server that stays up, by one whole run of a load for each reading."""

import itertools
import re
import urllib.request
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from http.client import HTTPException
from pathlib import Path

from comppow.analysis.pace import Load, cost_of_work
from comppow.collect.job.output import JobOutput
from comppow.collect.sweep.gpus import Meter
from comppow.collect.sweep.job.session import HaltError, LaunchError, Session
from comppow.core.measurement import Measurement
from comppow.core.sweep import Choice
from comppow.core.units import NS_PER_S
from comppow.formats import vllm
from comppow.formats.job_output import DURATION, STEPS, TOKENS

_SETTLING_S = 0.5
"""A real clock change can take this long."""
_ASK_EVERY_S = 0.25


def answers(url: str) -> bool:
    """Whether a GET succeeds. The server is on this node, so no proxy is asked."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with suppress(OSError, HTTPException), opener.open(url, timeout=2):
        return True
    return False


class LoadReport:
    """What one run of a command says of itself: in its output, and in a result file that it writes."""

    def __init__(self, command: Sequence[str]) -> None:
        self._command = command
        self._before = self._stamps()

    def figures(self, output: JobOutput) -> dict[str, float]:
        """The user's own metrics win."""
        written = [path for path, stamp in self._stamps().items() if self._before.get(path) != stamp]
        saved = next((vllm.read_result(path) for path in written if vllm.is_result(path)), {})
        counts = {unit: float(done[-1]) for unit, (_, done) in output.counts().items()}
        guessed, declared = ({}, counts) if output.declared else (counts, {})
        return guessed | output.summary | saved | declared | output.highest(0)

    def _stamps(self) -> dict[Path, tuple[int, int]]:
        found = {}
        for path in vllm.result_files(self._command):
            with suppress(OSError):
                status = path.stat()
                found[path] = status.st_mtime_ns, status.st_size
        return found


def cost_of_run(
    meter: Meter, figures: Mapping[str, float], output: JobOutput, start_ns: int, end_ns: int
) -> Measurement:
    """Where a load states its duration, the client's own start-up is left out."""
    if 0 < (length_ns := round(figures.get(DURATION, 0) * NS_PER_S)) < end_ns - start_ns:
        latest_ns = (output.summary_ns or end_ns) - length_ns
        start_ns = max(start_ns, min(output.main_run_ns or latest_ns, latest_ns))
        end_ns = start_ns + length_ns
    span_s = (end_ns - start_ns) / NS_PER_S
    step_s, token_s = (span_s / figures[unit] if figures.get(unit) else None for unit in (STEPS, TOKENS))
    metrics = {name: value for name, value in figures.items() if name not in (STEPS, TOKENS)}
    return cost_of_work(meter.loads([(start_ns, end_ns)]), step_s, token_s, metrics, span_s)


class LoadBench:
    """Each reading is one run of the load."""

    def __init__(
        self,
        session: Session,
        meter: Meter,
        server: Sequence[str],
        ready: str,
        load: Sequence[str],
        patterns: Mapping[str, re.Pattern[str]],
        limited: Collection[str],
    ) -> None:
        self.units: tuple[str, ...] = ()
        """What the load counts: steps, which are its requests, and tokens."""
        self.steady_since_ns = 0
        self.last_loads: Sequence[Load] = ()
        self._runs = itertools.count()
        self._session, self._meter, self._server, self._ready = session, meter, server, ready
        self._load, self._patterns, self._limited = load, patterns, limited

    def launch(self, choice: Choice) -> Measurement:
        """The first run of the load fills caches and compiles, and is not counted."""
        self._session.launch(self._server, choice, "server")
        try:
            while not answers(self._ready):
                self._session.pause(_ASK_EVERY_S)
        except (LaunchError, HaltError) as error:
            raise type(error)(f"{error} The server had not answered at {self._ready}.") from error
        reported = self.measure(choice).metrics
        if missing := [name for name in self._limited if name not in reported]:
            raise LaunchError(
                f"The load reported no metric {missing[0]}, so its limit cannot be held. Give it as "
                f"--metric {missing[0]}=REGEX. The load's metrics: {', '.join(sorted(reported)) or 'none'}."
            )
        return self.measure(choice)

    def measure(self, choice: Choice) -> Measurement:
        if choice != self._session.choice:
            self._session.hold(choice)
            self._session.pause(_SETTLING_S)
        output, report, start_ns = (
            JobOutput(self._patterns),
            LoadReport(self._load),
            self._session.clock.now_ns(),
        )
        load = vllm.uncached(self._load, self._server, next(self._runs))
        status = self._session.run_beside(load, output.add_line)
        end_ns = self._session.clock.now_ns()
        if status:
            self._session.ended("load", status)
        figures = report.figures(output)
        if figures.get(STEPS) == 0:
            raise LaunchError("The load completed no request. Check that it addresses this server.")
        self.units = tuple(unit for unit in (STEPS, TOKENS) if figures.get(unit))
        self.steady_since_ns = start_ns
        self.last_loads = self._meter.loads([(start_ns, end_ns)])
        return cost_of_run(self._meter, figures, output, start_ns, end_ns)
