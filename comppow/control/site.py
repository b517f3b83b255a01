"""The site's configuration: its limits, its approved commands and its standing power caps."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated, Self, TypeVar

import msgspec

from comppow.control.location import DEFAULT_SITE, others_can_write, site_path
from comppow.core.errors import InputError
from comppow.core.setting import Cap
from comppow.core.site import Commands, Limit, NodePolicy, Positive
from comppow.core.toml_file import Table, read_toml
from comppow.formats.host_lists import MAX_NODES, expand_names

T = TypeVar("T")
_GRES = re.compile(r"shared|(?i:(0000)?[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\.[0-7])")


class Slurm(Table, frozen=True, kw_only=True):
    gpus: tuple[str, ...] = ()
    """The PCI address behind each GRES index, or `shared` for one that hooks must leave alone."""
    flags: str | None = None
    """The site's own sbatch flags, as a template."""

    def __post_init__(self) -> None:
        if wrong := [each for each in self.gpus if not _GRES.fullmatch(each)]:
            raise ValueError(
                f"slurm.gpus takes addresses such as 0000:05:00.0, or `shared`, not {wrong[0]!r}"
            )


class Accounting(Table, frozen=True, kw_only=True):
    """Turns on the hooks' accounting of every GPU job."""

    store: str
    user: str | None = None
    """Who writes to the store. Root does so itself only where nobody else can."""

    def __post_init__(self) -> None:
        if not os.path.isabs(self.store) or "\0" in self.store:
            raise ValueError("accounting.store must be an absolute path")


class _PolicyFile(Table, frozen=True, kw_only=True):
    nodes: Annotated[dict[str, NodePolicy], msgspec.Meta(min_length=1)]
    """An empty file is more likely a copy that was cut short than a wish to lift every limit."""


class Site(Table, frozen=True, kw_only=True):
    journal: str | None = None
    sysfs: str | None = None
    observe_only: bool = False
    locked_clock_mhz: Positive | None = None
    """The clock limit that GPUs normally have, where the vendor cannot report it."""
    limits: dict[Cap, Limit] = msgspec.field(default_factory=dict)
    commands: dict[Cap, Commands] = msgspec.field(default_factory=dict)
    sudo_command: str | None = None
    """Where `dashboards/gpu-cap` is installed. It stands for both `commands`, for every user but root."""
    nodes: dict[str, NodePolicy] = msgspec.field(default_factory=dict)
    policy_file: str | None = None
    """Holds the `nodes` tables in this file's place, so that each new budget can replace it whole."""
    slurm: Slurm = Slurm()
    accounting: Accounting | None = None

    def __post_init__(self) -> None:
        if "clock_mhz" in self.commands and not self.commands["clock_mhz"].reset:
            raise ValueError("commands.clock_mhz needs `reset`, to leave the manual performance level")
        for key in ("journal", "sysfs", "policy_file", "sudo_command"):
            if (path := getattr(self, key)) is not None and (not os.path.isabs(path) or "\0" in path):
                raise ValueError(f"`{key}` must be an absolute path")
        if self.nodes and self.policy_file:
            raise ValueError("give either policy_file or [nodes] tables, not both")
        if self.commands and self.sudo_command:
            raise ValueError("give either sudo_command or [commands] tables, not both")

    def approved_commands(self) -> dict[Cap, Commands]:
        """The commands through which this process sets caps. Any other cap is set through the vendor's library."""
        return self.commands if os.geteuid() == 0 else self.users_commands()

    def users_commands(self) -> dict[Cap, Commands]:
        """The commands through which users without root set caps."""
        if not self.sudo_command:
            return self.commands
        sudo = ("/usr/bin/sudo", "-n", self.sudo_command)
        return {
            "power_cap_w": Commands(set=(*sudo, "power", "{pci}", "{value}")),
            "clock_mhz": Commands(
                set=(*sudo, "clock", "{pci}", "{value}"), reset=(*sudo, "reset-clock", "{pci}")
            ),
        }

    @classmethod
    def load(cls) -> Self:
        """The site file; where there is none, a site with no limits."""
        path = Path(site_path())
        try:
            return _read_trusted(path, cls)
        except FileNotFoundError:
            return cls()

    @classmethod
    def load_or_empty(cls) -> Self:
        """For restoring, which a mistake in the file must not prevent."""
        try:
            return cls.load()
        except InputError:
            return cls()

    def policy(self, node: str | None = None) -> NodePolicy | None:
        """The standing caps of a node, by default this host. `*` stands for nodes that are not named."""
        tables = self._tables()
        try:
            by_name = _by_name(tables)
        except InputError as error:
            raise InputError(f"{self.policy_file or site_path()}: {error}") from error
        names = [node] if node else filter(None, [os.environ.get("SLURMD_NODENAME"), os.uname().nodename])
        forms = (form for name in names for form in (name, name.partition(".")[0]))
        return next((by_name[form] for form in (*forms, "*") if form in by_name), None)

    def _tables(self) -> dict[str, NodePolicy]:
        try:
            return (
                _read_trusted(Path(self.policy_file), _PolicyFile).nodes if self.policy_file else self.nodes
            )
        except FileNotFoundError as error:
            raise InputError(
                f"The site's policy_file is missing. `comppow export BUDGET --to policy --output "
                f"{self.policy_file}` writes it."
            ) from error


@contextmanager
def site_environment(path: Path | None, *, hook: bool = False) -> Iterator[None]:
    """Make `path` the site file of this process and its children. Root's hooks drop `COMPPOW_*` first."""
    before = {name: value for name, value in os.environ.items() if name.startswith("COMPPOW_")}
    try:
        if hook and os.geteuid() == 0:
            for name in before:
                del os.environ[name]
        if path is not None:
            if not path.exists():
                raise InputError(f"There is no site file {path}. Without --site, {DEFAULT_SITE} is read.")
            os.environ["COMPPOW_SITE"] = str(path.absolute())
        if sysfs := Site.load_or_empty().sysfs:
            os.environ.setdefault("COMPPOW_SYSFS", sysfs)
        yield
    finally:
        for name in ("COMPPOW_SITE", "COMPPOW_SYSFS"):
            os.environ.pop(name, None)
        os.environ.update(before)


def _by_name(tables: dict[str, NodePolicy]) -> dict[str, NodePolicy]:
    found: dict[str, NodePolicy] = {}
    for pattern, table in tables.items():
        for name in expand_names(pattern):
            if found.setdefault(name, table) is not table:
                raise InputError(f"The node {name!r} is in two tables under [nodes]. Take it out of one.")
        if len(found) > MAX_NODES + 1:
            raise InputError(f"The tables under [nodes] name over {MAX_NODES:,} nodes, the limit.")
    return found


def _read_trusted(path: Path, shape: type[T]) -> T:
    """These files name commands to run and caps to set, so nobody else may be able to change them."""
    try:
        status = path.stat()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise InputError(f"Cannot read the site file {path}: {error.strerror}.") from error
    if status.st_uid not in (0, os.geteuid()):
        raise InputError(f"The site file {path} belongs to another user. Make root its owner.")
    if others_can_write(status):
        raise InputError(f"Other users can write to the site file {path}. Run `chmod go-w` on it.")
    return read_toml(path, shape)
