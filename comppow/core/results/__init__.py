"""One Struct for each kind of result, in a module named after the kind. Start at `base`.

A Struct's fields are the keys of `--json` and the store's schema, so they may be added to and never changed.
A field that older items lack needs a default. `msgspec.UNSET` leaves a key out, where None would print null.
"""
