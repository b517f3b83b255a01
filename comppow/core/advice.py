"""Moved to `core.results.advice`."""

from comppow.core.results.advice import NextMeasurement

__all__ = ["NextMeasurement"]
