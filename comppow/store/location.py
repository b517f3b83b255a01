"""Where the store is, and what its items are called."""

import os
import shutil
from contextlib import suppress
from pathlib import Path

from comppow.core.errors import StoreError

ID_PATTERN = "[0-9a-f]{12}"


def store_path(path: str | os.PathLike[str] | None = None) -> Path:
    """`path`, else `COMPPOW_STORE`, else `./profiles`."""
    found = Path(path or os.environ.get("COMPPOW_STORE") or "profiles").expanduser().absolute()
    try:
        str(found).encode()
    except UnicodeEncodeError:
        raise StoreError(
            f"The store's path {str(found)!a} is not UTF-8, which Arrow needs. Name another folder with --store."
        ) from None
    return found


def shared_folder(path: Path) -> Path:
    """Make one of a store's working folders, open to whoever may write to the store, whatever the umask."""
    path.mkdir(parents=True, exist_ok=True)
    # Only its owner can do this, who thereby also opens up a folder from before the store was shared.
    if not path.is_symlink():
        with suppress(OSError):
            os.chown(path, -1, path.parent.stat().st_gid)
            shutil.copymode(path.parent, path)
    return path


def parquet_files(folder: Path) -> list[Path]:
    """A folder's tables or parts, in order, without the `._` files that macOS leaves beside them."""
    return sorted(folder.glob("[!.]*.parquet"))


def new_id() -> str:
    """Random, so that writers on many hosts need no lock to stay apart."""
    return os.urandom(6).hex()
