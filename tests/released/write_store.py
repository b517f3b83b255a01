"""`python -m tests.released.write_store` writes the store that later releases must open, once per format."""

import contextlib
import shutil
import tempfile
from pathlib import Path

from comppow.cli.main import main
from comppow.store.item import FORMAT_VERSION
from comppow.store.spool.layout import MARKS, SPOOLS
from tests.released import tour
from tests.rigs.spools import START_NS, append_steady, open_spool


def write_cut_recording(store):
    """A second at 500 W, with one mark of 200 ms."""
    writer = open_spool(store, name="cut")
    append_steady(writer, 0, 0, 1001)
    writer.flush()
    (marks,) = store.glob(f"{SPOOLS}/*/{MARKS}")
    marks.write_text(f"{START_NS + 10**8}\t{START_NS + 3 * 10**8}\t0\t\tstep\n")


if __name__ == "__main__":
    target = Path(__file__).absolute().with_name(f"store-{FORMAT_VERSION}")
    if target.exists():
        raise SystemExit(f"{target} was written by a release, and must stay as it is.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        tour.isolate(folder)
        tour.write_inputs(Path(folder))
        for line in tour.COMMANDS.values():
            assert main(line.split()) == 0, line
        write_cut_recording(Path("STORE"))
        shutil.copytree("STORE", target)
