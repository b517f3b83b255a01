"""`with comppow.record():`, from inside a job."""

import os
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import Any

from comppow.collect.injected.comppow_marks import VARIABLE, Marker
from comppow.collect.sampler.link import DEFAULT_RATE_HZ, SamplerError
from comppow.collect.sampler.ranks import default_group, sharing_key
from comppow.core.text import printable
from comppow.devices.factory import open_node
from comppow.operations.record.recorder import Run, recording
from comppow.store.item import Item, Meta
from comppow.store.store import Store

_blocks: Counter[str | None] = Counter()
"""How many blocks of each name this process has begun, so that each rank's Nth meets the others' Nth."""


class Block:
    """What `record` yields. Once it has ended, a notebook shows its summary."""

    def __init__(self, recording_id: str | None, marker: Marker) -> None:
        self.id = recording_id
        """The ID that the recording has once it is stored."""
        self.item: Item | None = None
        """The stored recording, after the block. Where ranks share one, only the last to end gets it."""
        self._marker = marker

    def __repr__(self) -> str:
        return f"<Recording {self.id}: {self.item.meta.headline if self.item else 'not yet stored'}>"

    def _repr_html_(self) -> str | None:
        return self.item._repr_html_() if self.item else None

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        if self.item:
            self.item._repr_pretty_(printer, cycle)
        else:
            printer.text(f"Recording {self.id}, not yet stored.")

    def mark(self, name: str, *, work: float | None = None) -> AbstractContextManager[None]:
        """Open a region. It ends with its `with` block, or else at the next mark of the same name.

        `work` is how much the region gets done, such as its number of tokens.
        """
        return self._marker.mark(name, work=work)


@contextmanager
def record(
    name: str | None = None,
    *,
    device: str | None = None,
    rate_hz: float = DEFAULT_RATE_HZ,
    group: str | None = None,
    store: Store | str | os.PathLike[str] | None = None,
) -> Iterator[Block]:
    """Sample the GPUs during a `with` block, from another process, and store the recording.

    The ranks on a node share one sampler and one recording. Under `comppow record`, a block that names no
    device or store becomes a region of that recording. Only entering can raise, for a bad argument or for
    want of a GPU; later trouble is a warning on stderr.
    """
    outer = os.environ.get(VARIABLE, "")
    if device is None and store is None and os.path.exists(outer):
        with closing(Marker(outer)) as marker, marker.mark(name or "record"):
            yield Block(os.path.basename(os.path.dirname(outer)), marker)
        return
    node = open_node(device)
    group = group or default_group()
    meta = Meta(kind="recording", name=name, group=group, command=tuple(sys.orig_argv))
    _blocks[name] += 1
    key = (launch := sharing_key(node, group)) and f"{launch} {_blocks[name]}"
    target = store if isinstance(store, Store) else Store(store)
    with ExitStack() as stack:
        block = Block(None, Marker(None))
        try:
            ending = stack.enter_context(ExitStack())
            run = stack.enter_context(recording(target, node, meta, rate_hz=rate_hz, key=key))
        except SamplerError as error:
            _warn(f"{error} The job goes on without a recording.")
        else:
            block = Block(run.id, stack.enter_context(closing(Marker(run.env[VARIABLE]))))
            ending.callback(_report, block, run)
        yield block


def _report(block: Block, run: Run) -> None:
    block.item = run.item
    block.id = run.item.id if run.item else run.id
    for warning in run.item.meta.warnings if run.item else run.warnings:
        _warn(warning)


def _warn(text: str) -> None:
    # Not `warnings.warn`, which a job's filters may turn into an exception.
    print(f"comppow: {printable(text)}", file=sys.stderr)
