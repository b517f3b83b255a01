"""Running comppow as a user who is not root."""

import pwd
import subprocess
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

import pytest

from tests import needs


def as_user(name):
    """The arguments that make `subprocess` run a command as this user, or as this process's for None."""
    if name is None:
        return {}
    return {"user": name, "group": pwd.getpwnam(name).pw_gid, "extra_groups": []}


def public_python(folder):
    """Make a virtual environment of this one's packages that any user may run, which one in root's home is not."""
    needs.root()
    version = sysconfig.get_python_version()
    python = f"{folder}/bin/python"
    for base in (sys.executable, f"/usr/bin/python{version}"):
        with suppress(OSError, subprocess.CalledProcessError):
            subprocess.run([base, "-m", "venv", "--clear", "--without-pip", folder], check=True)
            paths = f"{Path(__file__).parents[2]}\n{sysconfig.get_path('platlib')}\n"
            Path(folder, f"lib/python{version}/site-packages/comppow.pth").write_text(paths)
            subprocess.run([python, "-I", "-c", "import comppow.core.site"], check=True, **as_user("nobody"))
            return python
    pytest.skip("this checkout is in a folder that other users cannot read")
