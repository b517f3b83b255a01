"""Streams and events, on a GPU or standing in for one."""

from collections.abc import Callable
from typing import Any, Protocol

Launch = Callable[[], object]


class Stream(Protocol):
    """Work that runs in order. Each call returns before its work is done."""

    def launch(self, work: Launch) -> None: ...

    def record(self, event: Any) -> None: ...

    def wait(self, event: Any) -> None: ...

    def capture(self, work: Launch, count: int) -> Launch | None:
        """One launch for `count` executions, where the device can do that."""


class Backend(Protocol):
    """One device of PyTorch's."""

    device: str
    collectives: str
    """The name of the torch.distributed backend."""

    def stream(self, compute_units: int | None = None) -> Stream: ...

    def event(self) -> Any:
        """As a timing `torch.cuda.Event`: it has `query` and `elapsed_time`, and can be recorded again."""

    def synchronize(self) -> None: ...
