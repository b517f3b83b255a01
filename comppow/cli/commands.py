"""Every command, by task. A command's module is imported only when it runs."""

from typing import NamedTuple


class Command(NamedTuple):
    module: str
    """In `comppow.cli`. It has a function `command`, or a Typer `app` where there are subcommands."""
    summary: str


TASKS = {
    "Start here": {
        "demo": Command("demo", "Tour a simulated MI300X, then open the dashboard"),
        "advise": Command("advise", "From a job or its logs to what to do"),
        "doctor": Command("doctor", "What this node can read and set, and why not"),
    },
    "Measure": {
        "record": Command("record", "Sample the GPUs while a command runs"),
        "profile": Command("profile", "Stitch repeated runs of a workload into a profile"),
        "import": Command("importing", "Read logs, traces and sweep tables"),
        "stitch": Command("stitch", "Recover each kernel's power from a recording"),
    },
    "Look": {
        "list": Command("listing", "List what is stored"),
        "show": Command("show", "Print one item"),
        "iterations": Command("iterations", "Find a recording's iterations, and the energy of each"),
        "compare": Command("compare", "Tell whether two runs differ"),
        "serve": Command("serve", "Open the dashboard"),
        "report": Command("report", "Write an item as one HTML file"),
        "store": Command("store", "Measure the store; rename, remove or prune items"),
    },
    "Decide": {
        "sweep": Command("sweep", "Search settings for a workload, a plan or a table"),
        "recommend": Command("recommend", "Pick the best setting from a sweep"),
        "predict": Command("predict", "Predict a setting's effect on a whole job"),
        "budget": Command("budget", "Share a power budget among GPUs and jobs"),
        "stages": Command("stages", "Research: a clock for each stage of an iteration"),
        "offload": Command("offload", "Research: a clock, and a cut between device and server"),
        "tiles": Command("tiles", "Research: tile sizes for a loop nest"),
    },
    "Act": {
        "apply": Command("apply", "Hold a recommendation while a command runs"),
        "tune": Command("tune", "Test clock caps on a job, and keep the best to its end"),
        "restore": Command("restore", "Undo settings that a dead process left"),
        "export": Command("export", "Write an item for a scheduler or another tool"),
    },
    "Run a cluster": {
        "jobs": Command("jobs", "Rank jobs, users and accounts by energy and waste"),
        "schedule": Command("schedule", "Run sweep plans on their cron lines"),
        "site": Command("site", "Slurm hooks, standing limits and the log of changes"),
        "metrics": Command("metrics", "Serve power to Prometheus, or read its history"),
    },
}

COMMANDS = {name: command for commands in TASKS.values() for name, command in commands.items()}

WHICH_COMMAND = {
    "advise -- COMMAND": "Test settings on a job, and then stop it",
    "advise --attach": "Test on a running job, and leave it running",
    "tune -- COMMAND": "Test, then keep the saving until the job ends",
    "apply ID -- COMMAND": "Run a job under a setting that you already have",
    "sweep, recommend": "Find a setting for one operator, or from a table",
    "predict": "Estimate from a job's trace, without running it",
    "stages, tiles, offload": "Research methods, with little or no proven gain",
}
"""The commands that yield a setting, and when each is the right one."""
