"""The results of vLLM's benchmarks: the JSON that they save, and the summary that they print."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from comppow.core.errors import InputError
from comppow.formats.files import read_bytes, read_head
from comppow.formats.job_output import DURATION, STEPS, TOKENS

FAILED = "failed"
MAIN_RUN = "Starting main benchmark run"
"""Printed once the client has loaded its tokenizer and made its prompts."""
MAX_BYTES = 2**28

# First `vllm bench serve`'s key, then `vllm bench throughput`'s, whose tokens include the prompts'.
_KEYS = {
    DURATION: ("duration", "elapsed_time"),
    STEPS: ("completed", "num_requests"),
    TOKENS: ("total_output_tokens", "total_num_tokens"),
    FAILED: ("failed",),
}
_TITLES = {
    "benchmark duration (s)": DURATION,
    "successful requests": STEPS,
    "total generated tokens": TOKENS,
    "total num output tokens": TOKENS,
    "failed requests": FAILED,
}
_LATENCY_KEY = re.compile(r"(mean|median|p[\d.]+)_\w+_ms")
_LATENCY_TITLE = re.compile(r"(mean|median|p[\d.]+) (\w+) \(ms\)")
_SUMMARY_LINE = re.compile(r"([A-Z][\w .()]{1,40}): +(\d{1,15}(?:\.\d+)?)\s*")
_THROUGHPUT_LINE = re.compile(r"Throughput: .{1,80}, (\d{1,15}\.\d+) output tokens/s\s*")
_SIGNATURE = re.compile(rb'"(total_(input|output|num)_tokens|p99_ttft_ms)"\s*:')
_TOKEN_RATE = "output_tokens_per_s"
_SGLANG_WARM = "Warmup completed with"
_BENCHMARK = re.compile(
    r"(?P<sglang>\bsglang\.bench(_serving|mark\.serving)\b)|\bbench serve\b|\bbenchmark_serving\.py\b"
)
_CACHE_OFF = re.compile(r"--no[-_]enable[-_]prefix[-_]caching|--disable-radix-cache")
_SEED = re.compile(r"--seed[= ](\d{1,9})\b")


def main_run_delay_s(line: str) -> float | None:
    """How long after this line the timed run starts, if it announces that. SGLang's benchmark sleeps first."""
    if MAIN_RUN not in line:
        return None
    return 1.0 if _SGLANG_WARM in line else 0.0


def uncached(load: Sequence[str], server: Sequence[str], run: int) -> list[str]:
    """The load's command for its run number `run`, such that the server cannot answer from an earlier run's prefixes.

    Both servers cache prefixes by default, and both benchmarks have a fixed seed, so a plain repeat skips the prefill.
    SGLang's benchmark can flush the cache. vLLM's is given another seed.
    """
    benchmark = _benchmark(load, server)
    if benchmark is None or _in_shell(load):
        return list(load)
    if benchmark["sglang"]:
        return [*load, "--flush-cache"]
    *_, seed = 0, *map(int, _SEED.findall(" ".join(load)))
    return [*load, "--seed", str(seed + run)]


def cache_warning(load: Sequence[str], server: Sequence[str]) -> str | None:
    """What to tell the user where `uncached` cannot reach the benchmark's options."""
    if _benchmark(load, server) is None or not _in_shell(load):
        return None
    return (
        "The load repeats its prompts, so the server's prefix cache skips their prefill. Run the benchmark without a "
        "shell around it, or start the server with --no-enable-prefix-caching (vLLM) or --disable-radix-cache (SGLang)."
    )


def _benchmark(load: Sequence[str], server: Sequence[str]) -> re.Match[str] | None:
    """A known benchmark, where the server caches prefixes."""
    return None if _CACHE_OFF.search(" ".join(server)) else _BENCHMARK.search(" ".join(load))


def _in_shell(load: Sequence[str]) -> bool:
    """A command behind `sh -c` has all of its words in one argument."""
    return any(" " in argument and _BENCHMARK.search(argument) for argument in load)


def read_line(line: str) -> dict[str, float]:
    """What one printed line gives: a row of the summary, or a whole result as JSON."""
    if line.startswith("{") and _SIGNATURE.search(line.encode(errors="replace")):
        return _figures(line)
    if match := _THROUGHPUT_LINE.fullmatch(line):
        return {_TOKEN_RATE: float(match[1])}
    if match := _SUMMARY_LINE.fullmatch(line):
        title = match[1].lower()
        latency = _LATENCY_TITLE.fullmatch(title)
        if name := f"{latency[1]}_{latency[2]}_ms" if latency else _TITLES.get(title):
            return {name: float(match[2])}
    return {}


def with_duration(summary: Mapping[str, float]) -> dict[str, float]:
    """`vllm bench throughput` prints its tokens and their rate, and no time."""
    rate = summary.get(_TOKEN_RATE)
    return ({DURATION: summary[TOKENS] / rate} if rate and TOKENS in summary else {}) | dict(summary)


def is_result(path: Path) -> bool:
    with suppress(InputError, OSError):
        head = read_head(path).replace(b"\0", b"") if path.is_file() else b""
        # A list is the copy that vLLM can save for PyTorch's dashboard.
        return b"{" in head[:16].partition(b"[")[0] and bool(_SIGNATURE.search(head))
    return False


def read_result(path: Path) -> dict[str, float]:
    """`--append-result` writes one result a line, of which the last counts."""
    data = read_bytes(path, MAX_BYTES)
    if figures := _figures(data) or _figures(data.rstrip().rpartition(b"\n")[2]):
        return figures
    raise InputError(
        f"{path} starts as a vLLM benchmark result, but is not whole JSON. Run the benchmark again."
    )


def result_files(command: Sequence[str]) -> list[Path]:
    """The files in which this command may save a result: those that it names, and vLLM's default names."""
    # A command behind `sh -c` has all of its words in one argument.
    inner = [word.strip("'\"") for argument in command for word in re.split(r"[\s=]+", argument)]
    words = [*command, *inner]
    options = ("--result-dir", "--result_dir")
    folders = [Path(), *(Path(after) for word, after in pairwise(words) if word in options)]
    named = [folder / word for folder in folders for word in words if word.endswith((".json", ".jsonl"))]
    return list(dict.fromkeys([*named, *(path for folder in folders for path in folder.glob("*qps*.json"))]))


def _figures(text: str | bytes) -> dict[str, float]:
    try:
        result = json.loads(text)
    except (ValueError, RecursionError):
        return {}
    pairs = result.items() if isinstance(result, dict) else ()
    numbers = {key: float(value) for key, value in pairs if type(value) in (int, float) and 0 <= value < 1e18}
    figures = {key: value for key, value in numbers.items() if _LATENCY_KEY.fullmatch(key)}
    return figures | {name: numbers[key] for name, keys in _KEYS.items() for key in keys if key in numbers}
