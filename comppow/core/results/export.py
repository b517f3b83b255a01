"""The results of `comppow export` and `comppow report`."""

import msgspec

from comppow.core.results.base import Result


class Exported(Result, frozen=True, kw_only=True, tag="export"):
    """An export, which has either the file that it went to or its text."""

    id: str | None
    target: str
    output: str | msgspec.UnsetType = msgspec.UNSET
    text: str | msgspec.UnsetType = msgspec.UNSET


class Report(Result, frozen=True, kw_only=True, tag="report"):
    """An HTML file that was written."""

    id: str
    path: str
