"""A validation's folder: tables that `comppow import` reads, and the report that lets a test judge them again."""

from pathlib import Path

from msgspec.structs import replace

from comppow.collect.known_loads import LoadRun
from comppow.core import signals
from comppow.core.errors import InputError
from comppow.operations.doctor.report import Report, to_text

REPORT, SAMPLES, KERNELS = "report.json", "samples.csv.gz", "kernels.csv.gz"
_UNDATED = {"method": "gzip", "mtime": 0}


def make_folder(folder: Path) -> None:
    """Make the bundle's folder, or take an empty one."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise InputError(f"{folder} already holds files. Give an empty or new folder with --bundle DIR.")
    except OSError as error:
        raise _unwritable(folder, error) from error


def write_bundle(folder: Path, report: Report, run: LoadRun) -> None:
    """Times and counters start at 0, so that they give away neither the date nor the GPU's age."""
    samples, kernels = run.track.samples, run.track.kernels
    assert kernels is not None
    zero_ns = run.loads["idle"][0] if samples is None else int(samples[signals.TIME].iloc[0])
    loads = {load: (start - zero_ns, end - zero_ns) for load, (start, end) in run.loads.items()}
    kernels = kernels.assign(start_ns=kernels["start_ns"] - zero_ns, end_ns=kernels["end_ns"] - zero_ns)
    try:
        (folder / REPORT).write_text(to_text(replace(report, loads=loads)))
        kernels.to_csv(folder / KERNELS, index=False, compression=_UNDATED)
        if samples is not None:
            rising = [signals.TIME, signals.DEVICE_TIME, *filter(signals.is_counter, map(str, samples))]
            rebased = {name: samples[name] - samples[name].min() for name in rising if name in samples}
            samples.assign(**rebased).round(6).to_csv(folder / SAMPLES, index=False, compression=_UNDATED)
    except OSError as error:
        raise _unwritable(folder, error) from error


def _unwritable(folder: Path, error: OSError) -> InputError:
    return InputError(f"Cannot write the bundle to {folder}: {error.strerror}. Give another --bundle DIR.")
