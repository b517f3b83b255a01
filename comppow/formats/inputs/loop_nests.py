"""Loop nests from an assignment, an einsum string or a TOML file."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

import msgspec

from comppow.core.errors import InputError
from comppow.core.loop_nest import Array, LoopNest, Subscript
from comppow.core.toml_file import read_toml

MAX_LOOPS = 8
MAX_TEXT = 20_000

_REFERENCE = re.compile(r"\b([A-Za-z_]\w*)\s*((?:\[[^\[\]]*\]\s*)+)")
_TERM = re.compile(r"([+-])(?:([0-9]{1,6})\*?)?([A-Za-z_]\w*)?(?:\*([0-9]{1,6}))?")
_EXAMPLE = "'Out[i,j] += In[i,k] * Ker[k,j]' or 'ik,kj->ij'"

_Strides = tuple[tuple[str, int], ...]


class _File(msgspec.Struct, forbid_unknown_fields=True):
    statement: str
    parallel: list[str] | None = None
    extents: dict[str, int] = {}


def read_loop_nest(source: str, extents: Mapping[str, int]) -> LoopNest:
    """`source` is an expression, or the name of a TOML file. `extents` override the file's."""
    if not source.lower().endswith(".toml"):
        return parse_loop_nest(source, extents)
    file = read_toml(Path(source), _File)
    return parse_loop_nest(file.statement, file.extents | dict(extents), file.parallel)


def parse_loop_nest(text: str, extents: Mapping[str, int], parallel: Sequence[str] | None = None) -> LoopNest:
    """The loops that index the assigned array are parallel, unless `parallel` names others."""
    if len(text) > MAX_TEXT:
        raise InputError(f"The statement is over the limit of {MAX_TEXT:,} characters.")
    target, assigns, _ = (statement := _from_einsum(text)).partition("=")
    if not assigns or not _REFERENCE.search(target) or re.search(r"[\[\]]", _REFERENCE.sub("", statement)):
        raise InputError(f"Cannot read {text[:200]!r} as a loop nest. Write it as {_EXAMPLE}.")
    arrays = _arrays(statement)
    loops = _loops_in(arrays)
    if not 0 < len(loops) <= MAX_LOOPS:
        raise InputError(f"The nest has {len(loops)} loops, and it needs 1 to {MAX_LOOPS}.")
    parallel = _loops_in(_arrays(target)) if parallel is None else parallel
    for loop in [*parallel, *extents]:
        if loop not in loops:
            raise InputError(f"The nest has no loop {loop!r}. Its loops are {', '.join(loops)}.")
    if not parallel:
        raise InputError("No loop is parallel, so there is nothing to spread over threads.")
    if any(extent < 1 for extent in extents.values()):
        raise InputError("A loop's extent must be at least 1.")
    in_order = tuple(loop for loop in loops if loop in parallel)
    return LoopNest(loops=loops, parallel=in_order, arrays=arrays, extents=dict(extents))


def _from_einsum(text: str) -> str:
    match = re.fullmatch(r"([A-Za-z]+(?:,[A-Za-z]+)*)->([A-Za-z]+)", "".join(text.split()))
    if not match:
        return text
    inputs = (f"In{number}[{','.join(indices)}]" for number, indices in enumerate(match[1].split(",")))
    return f"Out[{','.join(match[2])}] += {' * '.join(inputs)}"


def _arrays(statement: str) -> tuple[Array, ...]:
    """References that differ only by constant offsets are one array, with a halo."""
    offsets: dict[tuple[str, tuple[_Strides, ...]], list[tuple[int, ...]]] = defaultdict(list)
    for name, brackets in _REFERENCE.findall(statement):
        parts = ",".join(re.findall(r"\[([^\]]*)\]", brackets)).split(",")
        strides, constants = zip(*(_affine(name, part) for part in parts), strict=True)
        offsets[name, strides].append(constants)
    return tuple(
        Array(
            name,
            tuple(Subscript(each, max(seen) - min(seen)) for each, *seen in zip(strides, *rows, strict=True)),
        )
        for (name, strides), rows in offsets.items()
    )


def _affine(array: str, text: str) -> tuple[_Strides, int]:
    compact = "".join(text.split())
    strides: Counter[str] = Counter()
    constant = 0
    for term in re.findall(r"[+-][^+-]*", compact if compact.startswith(("+", "-")) else f"+{compact}"):
        match = _TERM.fullmatch(term)
        if not match or not (match[2] or match[3]):
            raise InputError(
                f"The index {text.strip()!r} of {array} is not affine. Use forms such as i, i-1 or 2*i+k."
            )
        factor = int(match[1] + (match[2] or "1")) * int(match[4] or 1)
        if match[3]:
            strides[match[3]] += factor
        else:
            constant += factor
    return tuple((loop, abs(stride)) for loop, stride in strides.items() if stride), constant


def _loops_in(arrays: Sequence[Array]) -> tuple[str, ...]:
    return tuple(
        dict.fromkeys(loop for array in arrays for each in array.subscripts for loop, _ in each.strides)
    )
