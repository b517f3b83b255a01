"""Tells GEMMs and communication from other kernels, by name."""

import os
import re
import tomllib
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from comppow.analysis.kernel_names import function_of
from comppow.core.errors import InputError
from comppow.core.toml_file import read_text

GEMM, COMM, OTHER = CLASSES = ("gemm", "comm", "other")
RULES_VARIABLE = "COMPPOW_KERNEL_CLASSES"

Rule = tuple[str, str]
"""A class, and a pattern that is looked for in a name, ignoring case. The first rule that matches wins."""

DEFAULT_RULES: tuple[Rule, ...] = (
    # Inductor names a kernel after all the operators around it. Only its templates are products.
    (OTHER, "^triton_(poi|red|per|for)_|^triton_tem_.*attention"),
    (COMM, "nccl|rccl|msccl|nvshmem|rocshmem|^gloo:"),
    (COMM, "^(all-(gather|reduce|to-all)|reduce-scatter):[^+]*$"),  # comppow's own workloads.
    # A collective's name as a word of its own, as in RCCL's ddaAllReduceTwoShot.
    (
        COMM,
        "(^|[^a-z]|custom|shot|multimem|lamport|dda)(all_?(reduce|gather|to_?all|2all)|reduce_?scatter|a2a)",
    ),
    (COMM, "(?-i:All_?(Reduce|Gather|To_?All)|ReduceScatter)"),
    (COMM, "cross_device_reduce|quickreduce|userbuffers_"),  # vLLM, SGLang, AITER, Transformer Engine.
    # Expert-parallel dispatch and combine. The words alone also name attention's and routing's local steps.
    (COMM, "deep_?ep::|mori::|pplx|(inter|intra)_?node|notify_(dispatch|combine)"),
    (COMM, "(^|[^a-z])(ep|low_latency)(_|::)?(dispatch|combine)|::(dispatch|combine)$"),
    (GEMM, "gemm|Cijk_|nvjet|mul_mat|matmul"),  # cuBLAS, CUTLASS, Composable Kernel, Tensile, ggml, Triton.
    (
        GEMM,
        "^triton_tem_|(^|_|::)(add|b|baddb|g)?mm(_|$)",
    ),  # Operators stand in for kernels on the CPU build.
    (GEMM, "(^|[^a-z])mat_mul|matrix_?(mul|prod)"),  # What people call their own.
    (GEMM, r"marlin\w*::marlin|machete::|wvSplitK"),
    (GEMM, "^ck::.*kernel_grouped_conv"),  # Implicit GEMMs, which cuDNN's and MIOpen's own names call so.
    (GEMM, "fused_moe_kernel|fmoe_|moe_stage[12]"),  # The experts' products in vLLM, SGLang and AITER.
)
"""These see only the function's name, since the types of its arguments often come from a GEMM library."""

_LOOKS_LIKE_GEMM = re.compile("(?i:fbgemm)|[Gg]emma(?![a-z])")
"""A library that is mostly embeddings, and a family of models."""


def classify(names: Iterable[str]) -> NDArray[np.str_]:
    """`gemm`, `comm` or `other` for each name, by the user's rules and then the defaults."""
    return np.array(CLASSES)[_codes(names)]


def classes_of(kernels: pd.DataFrame) -> "pd.Categorical[str]":
    """Each kernel's class. A stored table keeps those of the rules that it was saved under."""
    if "class" in kernels:
        return pd.Categorical(kernels["class"], categories=CLASSES)
    return pd.Categorical.from_codes(_codes(kernels["name"]), pd.Index(CLASSES))


def _codes(names: Any) -> NDArray[np.int8]:
    named = pd.Categorical(names if hasattr(names, "dtype") else list(names))
    whole = [*map(str, named.categories), ""]  # Code -1 is a missing name.
    functions = [_LOOKS_LIKE_GEMM.sub("", function_of(name)) for name in whole]
    codes = np.full(len(whole), CLASSES.index(OTHER), np.int8)
    for texts, rules in ((functions, DEFAULT_RULES), (whole, _user_rules())):
        searched = pa.array(texts, pa.large_string())
        for kind, pattern in reversed(rules):
            codes[_matches(searched, kind, pattern)] = CLASSES.index(kind)
    return codes[np.asarray(named.codes, np.intp)]


def _matches(texts: Any, kind: str, pattern: str) -> NDArray[np.bool_]:
    try:
        # Arrow's patterns run in linear time, whatever the rule and the name.
        found = pc.match_substring_regex(texts, pattern, ignore_case=True)
    except pa.ArrowInvalid as error:
        raise InputError(
            f"The {kind} rule {pattern!r} in ${RULES_VARIABLE} cannot be used. {error}."
        ) from error
    return np.asarray(found.to_numpy(zero_copy_only=False), bool)


def _user_rules() -> list[Rule]:
    path = os.environ.get(RULES_VARIABLE)
    if not path:
        return []
    try:
        document = tomllib.loads(read_text(Path(path).expanduser()))
    except (InputError, ValueError) as error:
        raise InputError(
            f"Cannot read {path}, which ${RULES_VARIABLE} names: {str(error).rstrip('.')}."
        ) from error
    rules = []
    for kind, value in document.items():
        patterns = value if isinstance(value, list) else [value]
        if kind not in CLASSES or not all(isinstance(pattern, str) and pattern for pattern in patterns):
            raise InputError(
                f"{path}: cannot use {kind!r}. The keys are {', '.join(CLASSES)}, "
                "each with patterns, as in comm = ['my_all_reduce']."
            )
        rules += [(kind, pattern) for pattern in patterns]
    return rules
