"""The firmware's own table, which alone has component energy.

`layout` parses it, `probe` gives the first verdict on it by the checks in `trust`, and `stream` keeps checking it
while `decoding` turns it into signals.
"""
