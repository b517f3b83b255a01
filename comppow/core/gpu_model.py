"""Whether two names are of the same model of GPU, so that a cap carries over."""

import re
from collections.abc import Iterable

_MAKERS = {"amd", "instinct", "radeon", "nvidia", "tesla", "geforce", "quadro"}
_VARIANTS = {"ti", "super", "ada", "xt", "xtx", "gre", "laptop"}
"""Words that make another product. Others, such as `SXM4` and `80GB`, only add detail that a name may lack."""


def same_model(first: str | None, second: str | None) -> bool:
    """Whether nothing in two names tells the models apart. An unknown name fits any.

    `A100` is an `NVIDIA A100-SXM4-80GB`. An `A10` is not, nor is an `A100-PCIE-40GB`.
    """
    one, other = _words(first), _words(second)
    if not one or not other or "".join(one) == "".join(other):
        return True
    nested = set(one) <= set(other) or set(other) <= set(one)
    return nested and not (set(one) ^ set(other)) & _VARIANTS


def other_models(names: Iterable[str | None], known: Iterable[str | None]) -> list[str]:
    """Those of `names` that are none of the `known` models, sorted. Empty where no model is known."""
    models = {name for name in known if name}
    if not models:
        return []
    return sorted(name for name in set(names) if name and not any(same_model(name, each) for each in models))


def _words(model: str | None) -> list[str]:
    return [word for word in re.findall(r"[a-z0-9]+", (model or "").lower()) if word not in _MAKERS]
