"""The options that make a `Goal`, for every command that picks a setting."""

from typing import Annotated

from typer import Option

from comppow.cli.options import quantity
from comppow.core.errors import InputError
from comppow.core.goal import DEFAULT_MAX_SLOWDOWN, Goal
from comppow.core.units import parse_fraction, parse_joules, parse_quantity, parse_seconds, parse_watts

_CURRENCIES = "$€£¥"


def _price_per_kwh(text: str) -> float:
    return parse_quantity(text.strip().lstrip(_CURRENCIES), {"/kwh": 1.0, "/mwh": 1e-3}, "0.15")


def _price_per_hour(text: str) -> float:
    return parse_quantity(text.strip().lstrip(_CURRENCIES), {"/h": 1.0}, "2.50")


MaxSlowdown = Annotated[
    float | None,
    quantity(
        parse_fraction,
        "--max-slowdown",
        metavar="PERCENT",
        help="The most extra time to accept. Default: 2% for energy without a deadline, else no bound.",
    ),
]
Objective = Annotated[
    str, Option("--objective", metavar="NAME", help="What to minimise: energy, edp, time or cost.")
]
Deadline = Annotated[
    float | None,
    quantity(parse_seconds, "--deadline", metavar="TIME", help="The longest that one execution may take."),
]
MaxEnergy = Annotated[
    float | None,
    quantity(
        parse_joules, "--max-energy", metavar="ENERGY", help="The most that one execution may use, per GPU."
    ),
]
Limits = Annotated[
    list[str] | None,
    Option("--limit", metavar="NAME=VALUE", help="A ceiling on a metric, such as p99_ttft_ms=500."),
]
HostPower = Annotated[
    float | None,
    quantity(
        parse_watts,
        "--host-power",
        metavar="WATTS",
        help="The rest of the node, which a slowdown also burns.",
    ),
]
Price = Annotated[
    float | None, quantity(_price_per_kwh, "--price", metavar="MONEY", help="The price of one kWh.")
]
GpuHourPrice = Annotated[
    float | None,
    quantity(_price_per_hour, "--gpu-hour-price", metavar="MONEY", help="The price of one GPU for an hour."),
]
Critical = Annotated[
    str | None,
    Option("--critical", metavar="OPERATOR", help="Which of a pair holds up progress, such as gemm."),
]


def read_goal(
    *,
    max_slowdown: float | None = None,
    objective: str = "energy",
    deadline: float | None = None,
    max_energy: float | None = None,
    limits: list[str] | None = None,
    host_power: float | None = None,
    price: float | None = None,
    gpu_hour_price: float | None = None,
) -> Goal:
    objective = objective.lower()
    # The other objectives, and a deadline, already weigh time.
    default = DEFAULT_MAX_SLOWDOWN if objective == "energy" and deadline is None else None
    return Goal(
        objective=objective,
        max_slowdown=default if max_slowdown is None else max_slowdown,
        deadline_s=deadline,
        max_energy_j=max_energy,
        limits=dict(map(_limit, limits or ())),
        host_power_w=host_power or 0.0,
        price_per_kwh=price,
        gpu_hour_price=gpu_hour_price,
    )


def _limit(text: str) -> tuple[str, float]:
    name, _, value = text.replace("<=", "=").rpartition("=")
    if not name.strip():
        raise InputError(f"Cannot read the limit {text!r}. Give a name and a ceiling, as in p99_ttft_ms=500.")
    return name.strip(), parse_quantity(value, {}, "500, in the metric's own unit")
