"""Slurm's configuration files: lines of KEY=VALUE, whose keys may be in any letter case."""

import errno
import re
from pathlib import Path

Line = dict[str, str]
"""Values by their key in lower case."""

_DEEPEST_INCLUDE = 8


def read_lines(path: Path, depth: int = 0) -> list[Line]:
    """A file's lines, with those of the files that it includes. One that cannot be read is an OSError."""
    if depth > _DEEPEST_INCLUDE:
        raise OSError(errno.ELOOP, "it includes itself", str(path))
    text = re.sub(r"(?<!\\)#.*", "", path.read_text(errors="replace"))
    lines = []
    for line in re.sub(r"\\[ \t]*\n", "", text).splitlines():
        if included := re.fullmatch(r"\s*include\s+(\S+)\s*", line, re.IGNORECASE):
            lines += read_lines(path.parent / included[1], depth + 1)
        elif pairs := re.findall(r'(?<!\w)(\w+)\s*=\s*("[^"]*"|\S+)', line):
            lines.append({key.lower(): value.strip('"') for key, value in pairs})
    return lines


def confines_devices(slurm_conf: Path) -> bool:
    """Whether a job is known to be unable to open any GPU but its own."""
    plugins = _last_value(slurm_conf, "taskplugin")
    confining = _last_value(slurm_conf.with_name("cgroup.conf"), "constraindevices")
    return "cgroup" in plugins and confining in ("yes", "true", "up", "1")


def _last_value(path: Path, key: str) -> str:
    try:
        values = [line[key] for line in read_lines(path) if key in line]
    except OSError:
        return ""
    return values[-1].lower() if values else ""
