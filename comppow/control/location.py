"""Where the site file and the journal are. Every command loads this module, so it imports little."""

import os
import stat

DEFAULT_SITE = "/etc/comppow/site.toml"
DEFAULT_JOURNAL = "/var/lib/comppow"
ENTRY_SUFFIX = ".lease"


def site_path() -> str:
    return os.path.abspath(os.environ.get("COMPPOW_SITE") or DEFAULT_SITE)


def journal_path() -> str:
    """`COMPPOW_JOURNAL`, else the site's folder. A mistake on another line of the site file cannot hide it."""
    return os.path.abspath(os.environ.get("COMPPOW_JOURNAL") or _site_journal() or DEFAULT_JOURNAL)


def has_entries() -> bool:
    try:
        return any(name.endswith(ENTRY_SUFFIX) for name in os.listdir(journal_path()))
    except OSError:
        return False


def others_can_write(status: os.stat_result) -> bool:
    """Root's group, and the user's own, do not count as others."""
    foreign_group = status.st_gid not in (0, os.getegid())
    return bool(status.st_mode & (stat.S_IWOTH | (stat.S_IWGRP if foreign_group else 0)))


def exposure(folder: os.PathLike[str], *, exclusive: bool = False) -> str | None:
    """How another user could replace a folder or files in it; with `exclusive`, also add files to it."""
    from pathlib import Path

    given, resolved = Path(folder), Path(os.path.realpath(folder))
    existing = [
        path for path in (given, *given.parents, resolved, *resolved.parents) if os.path.lexists(path)
    ]
    for path in dict.fromkeys(existing):
        status = path.lstat()
        if status.st_uid not in (0, os.geteuid()):
            return f"{path} belongs to another user"
        if stat.S_ISDIR(status.st_mode) and others_can_write(status):
            if exclusive and os.path.samefile(path, existing[0]):
                return f"other users can write to {path}"
            if not status.st_mode & stat.S_ISVTX:
                return f"other users can replace files in {path}. Run `chmod +t {path}`"
    return None


def _site_journal() -> str | None:
    if not os.path.exists(site_path()):
        return None
    import re
    import tomllib
    from pathlib import Path

    from comppow.core.toml_file import read_text

    try:
        top = re.split(r"(?m)^[ \t]*\[", read_text(Path(site_path())), maxsplit=1)[0]
        line = re.search(r"""(?m)^[ \t]*["']?journal["']?[ \t]*=.*""", top)
        folder = tomllib.loads(line[0]).get("journal") if line else None
    except (ValueError, RecursionError):
        return None
    return folder if isinstance(folder, str) else None
