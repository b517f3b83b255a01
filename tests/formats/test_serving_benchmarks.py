"""Repeating vLLM's and SGLang's benchmarks so that each run does its whole work."""

import pytest

from comppow.formats import vllm

SERVER = ["vllm", "serve", "model"]


@pytest.mark.parametrize(
    ("load", "added"),
    [
        ("vllm bench serve --model m", "--seed 3"),
        ("python benchmarks/benchmark_serving.py --seed=40", "--seed 43"),
        ("python -m sglang.bench_serving --backend sglang", "--flush-cache"),
        ("python my_client.py --seed 1", ""),
    ],
)
def test_a_known_benchmark_is_kept_from_the_prefix_cache(load, added):
    assert vllm.uncached(load.split(), SERVER, 3) == f"{load} {added}".split()
    assert vllm.uncached(load.split(), [*SERVER, "--no-enable-prefix-caching"], 3) == load.split()
    assert vllm.cache_warning(load.split(), SERVER) is None


def test_a_benchmark_behind_a_shell_is_left_alone_with_a_warning():
    load = ["sh", "-c", "vllm bench serve --model m | tee log"]
    assert vllm.uncached(load, SERVER, 3) == load
    assert "prefix cache" in vllm.cache_warning(load, SERVER)


def test_sglang_starts_a_second_after_it_says_so():
    assert vllm.main_run_delay_s("Warmup completed with 1 sequences. Starting main benchmark run...") == 1
    assert vllm.main_run_delay_s("Starting main benchmark run...") == 0
    assert vllm.main_run_delay_s("Starting initial single prompt test run...") is None
