"""Numbers in the lines that a job prints."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from comppow.core.errors import InputError

STEPS = "steps"
TOKENS = "tokens"
DURATION = "duration"
"""The seconds that a load says it ran for, without its own start-up."""

MAX_LINE = 4096

_ROLES = {
    STEPS: re.compile(r"steps?|iter(ation)?s?|batch(es)?|samples?|requests?", re.I),
    TOKENS: re.compile(r"tokens?", re.I),
}
_ESCAPES = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
_GROUPED = re.compile(r"\d{1,3}(,\d{3})+(\.\d*)?")

_COUNT = r"(?P<number>\d{1,3}(?:,\d{3}){1,4}(?!\d)|\d{1,15})"
_BARS = (
    # tqdm, and so the Hugging Face Trainer, torchtune and Lightning: `Epoch 1:  5%|#  | 1/20 [00:01<00:19, 1it/s]`
    re.compile(rf"(?: *\d{{1,3}}%)?\|[^|]{{0,400}}\| *{_COUNT}/(?P<total>\d{{1,15}}|\?) \[\d"),
    # tqdm without a total: `12it [00:03, 4.00it/s]`
    re.compile(rf"(?<![\w.]){_COUNT}(?P<total>)(?:it|batch|step)s? \[\d"),
    # Rich, Lightning's other bar: `Epoch 1/9 ━━━╸━━ 12/500 0:00:03`
    re.compile(rf"[━╸╺] +{_COUNT}/(?P<total>\d{{1,15}}|-+|\?)"),
    # Keras: `12/500 ━━━━━━ 3s` or `12/500 [==>...]`
    re.compile(rf"^[ \x08]*{_COUNT}/(?P<total>\d{{1,15}}) (?:━|\[[=>.])"),
)
# Megatron, NeMo, torchtitan, DeepSpeed and most loops: `iteration 12/500`, `step: 12`, `'global_step': 12`
_NAMED = re.compile(
    r"(?<!per )(?<!\w)(?P<word>global[_ ]?step|(?<!/)(?:train(?:ing)?_)?(?:step|iter|iteration))(?:\(train\))?"
    rf"[\s:=#'\"\[]{{1,12}}{_COUNT}(?!\.?\d| ?m?s\b)(?: ?/ *(?P<total>\d{{1,15}}))?",
    re.I,
)
# torchvision, timm and MMEngine: `Epoch: [3]  [ 10/500]`, `Train: 3 [ 10/500`, `Epoch 3, batch 10/500`
_WITHIN_EPOCH = re.compile(
    rf"\b(?P<word>epoch|train)\b.{{0,24}}?\d\]?[ ,|]{{0,4}}(?:\[|batch:? \[?) *{_COUNT}(?!\.?\d)"
    r"(?: ?/ *(?P<total>\d{1,15}))?",
    re.I,
)
_EPOCH = re.compile(r"\bepoch\b\W{0,4}(\d{1,9})", re.I)
_WORDS = re.compile(r"[A-Za-z][\w./-]*")
_EVALUATION = r"eval(uat\w+)?|val(id(at\w+)?)?|test(ing)?"
_NOT_TRAINING = re.compile(
    rf"{_EVALUATION}|sanity|predicting|sav(e|ed|ing)|checkpoints?|(down|up)?load(ed|ing)?|writing|resum\w+"
    r"|fetching|map|filter|tokenizing|compiling|capturing",
    re.I,
)
_EVALUATION_FOLLOWS = re.compile(rf"\W*({_EVALUATION})(\b|_)", re.I)
_LOGGER_PREFIX = re.compile(r"^.*(\] | - |\| )")
_NOT_STEPS_A_SECOND = re.compile(r"(B|examples|files|shards)/s")
_LABEL_WORDS = 4
"""Before a count, as in Megatron's `successfully saved checkpoint from iteration 100`."""


class Place(NamedTuple):
    """Where a line says that a loop has got to."""

    number: float
    total: float | None = None
    epoch: int | None = None
    form: str | None = None
    """Such as `iteration N` or `progress bar`: the same in every run of a job."""
    label: str = ""
    """Tells the loops of one form apart within a run."""


def parse_metrics(texts: Iterable[str]) -> dict[str, re.Pattern[str]]:
    """`--metric NAME=REGEX`. Names that count work become `steps` or `tokens`."""
    patterns: dict[str, re.Pattern[str]] = {}
    for text in texts:
        name, _, source = text.partition("=")
        name = next((role for role, known in _ROLES.items() if known.fullmatch(name.strip())), name.strip())
        if not re.fullmatch(r"[\w./-]+", name) or not source:
            raise InputError(f"Cannot read the metric {text!r}. Give NAME=REGEX, as in 'steps=step (\\d+)'.")
        if name in patterns:
            raise InputError(f"Two --metric options give {name}. Keep one.")
        try:
            patterns[name] = re.compile(source)
        except (re.error, OverflowError) as error:
            raise InputError(f"The metric {name} is not a regular expression: {error}.") from error
        if not patterns[name].groups and name != STEPS:
            raise InputError(f"The metric {name} captures no number. Put it in brackets, as in '([\\d.]+)'.")
    return patterns


def read_line(line: str, patterns: Mapping[str, re.Pattern[str]]) -> dict[str, float | None]:
    """Each metric that the line has. None is a match of a pattern that captures nothing."""
    line = _plain(line)
    found: dict[str, float | None] = {}
    for name, pattern in patterns.items():
        match = pattern.search(line)
        if match and not pattern.groups:
            found[name] = None
        elif match and (numbers := [each for each in map(_number, match.groups()) if each is not None]):
            found[name] = numbers[0]
    return found


def read_place(line: str) -> Place | None:
    """The step in a usual progress line or bar. None for those of evaluation, loading and checkpoints."""
    line = _plain(line)
    for pattern in _BARS:
        match = pattern.search(line)
        if match:
            return _place_in_bar(line, match)
    match = _NAMED.search(line) or _WITHIN_EPOCH.search(line)
    if not match:
        return None
    before = (
        _LOGGER_PREFIX.sub("", line[: match.start()], count=1) + line[match.start() : match.start("number")]
    )
    if any(map(_NOT_TRAINING.fullmatch, _WORDS.findall(before)[-_LABEL_WORDS - 1 :])):
        return None
    # `step 3: val loss` may number the batches of an evaluation, or be all that the job prints.
    label = "evaluation" if _EVALUATION_FOLLOWS.match(line, match.end()) else ""
    return _place(line, match, f"{match['word'].lower()} N", label)


def _place_in_bar(line: str, match: re.Match[str]) -> Place | None:
    words = _WORDS.findall(_LOGGER_PREFIX.sub("", line[: match.start()], count=1))
    if any(map(_NOT_TRAINING.fullmatch, words[:2])) or _NOT_STEPS_A_SECOND.search(line, match.end()):
        return None
    # The Trainer's bars for training and for evaluation differ only in their totals.
    place = _place(line, match, "progress bar", words[0] if words else match["total"])
    return place if place.number else None  # A bar is drawn at 0 before any work is done.


def _place(line: str, match: re.Match[str], form: str, label: str) -> Place:
    epoch = _EPOCH.search(line)
    number = float(match["number"].replace(",", ""))
    return Place(number, _number(match["total"]), int(epoch[1]) if epoch else None, form, label)


def _plain(line: str) -> str:
    """Without colours and cursor movements, which can be most of a bar."""
    return _ESCAPES.sub("", line[: 4 * MAX_LINE])[:MAX_LINE]


def _number(text: str | None) -> float | None:
    text = (text or "").strip().rstrip(".,")
    try:
        value = float(text.replace(",", "") if _GROUPED.fullmatch(text) else text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None
