"""See `core.spans`."""

from comppow.core.spans import Spans, in_order, union

__all__ = ["Spans", "in_order", "union"]
