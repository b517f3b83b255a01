"""A job's comment: any user writes it, and root reads it."""

import re

from comppow.core.errors import InputError
from comppow.core.setting import CAPS, Setting
from comppow.export.slurm import NO_CAPS, PREFIX

_FIELD = re.compile(rf"({'|'.join(CAPS)})=([1-9][0-9]{{0,4}})")
_MAX_LENGTH = 200


def parse_request(comment: str) -> Setting | None:
    """None for a comment that is not meant for comppow. Nothing is taken from one that has any fault."""
    if not comment.startswith("comppow:"):
        return None
    if comment == PREFIX + NO_CAPS:
        return Setting()
    if comment.startswith(PREFIX) and len(comment) <= _MAX_LENGTH:
        fields = [_FIELD.fullmatch(field) for field in comment.removeprefix(PREFIX).split(",")]
        values = {field[1]: int(field[2]) for field in fields if field}
        if len(values) == len(fields):
            return Setting(**values)
    raise InputError(
        f"The comment {comment[:_MAX_LENGTH]!a} is not of the form {PREFIX}clock_mhz=1400,power_cap_w=600."
    )
