"""The firmware's table of component energy. `layout` gives its bytes, and `stream` its checked reads."""
