"""What a recording command says where it has stored no item."""

from comppow.core.results.base import Result


class UnstoredRecording(Result, frozen=True, kw_only=True, tag="recording"):
    """A recording that other ranks go on making, or that `warnings` says could not be made."""

    id: str | None
    gpus: tuple[()] = ()
    exit_status: int
    running: bool
