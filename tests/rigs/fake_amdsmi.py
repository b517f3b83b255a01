"""Selects and steers the stand-in for AMD's library, in this process and its children."""

from pathlib import Path

ROCM_PATH = Path(__file__).with_name("rocm")


def environment(rocm="10.1"):
    return {"ROCM_PATH": str(ROCM_PATH), "FAKE_AMDSMI_ROCM": rocm}


def install(monkeypatch, rocm="10.1"):
    for name, value in environment(rocm).items():
        monkeypatch.setenv(name, value)


def set_faults(device_folder, *faults):
    """Replace one GPU's faults.

    Writes: `refuse`, `ignore`, each also with `-power`, `-clock` or `-level`; `slow`; and `guest`,
    for the releases that decline in any virtual machine.
    Reads: `too-old`, `average-power-only`.
    """
    (Path(device_folder) / "fake_faults").write_text(" ".join(faults))
