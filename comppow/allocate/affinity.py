"""Which component a workload stresses: profiled where there are components, inferred where not."""

from collections.abc import Mapping, Sequence

from comppow.core.affinity import Affinity
from comppow.core.errors import InputError
from comppow.core.measurement import Measurement
from comppow.core.signals import DIES, HBM, IOD, XCD
from comppow.core.workload import Collective, Copy, Gemm, Operator, parse_workload

# Peak BF16 FLOP/s over HBM bandwidth is 150 on an A100, 250 on an MI300X and 300 on an H100.
_RIDGE_FLOP_PER_BYTE = 200.0
_RIDGE_SHARE = {"bf16": 1.0, "fp16": 1.0, "fp32": 1 / 8, "fp64": 1 / 8}


def affinity_of(workload: str, measured: Measurement, critical: str | None = None) -> Affinity | None:
    """From the best evidence at hand. Of a pair without components, the critical operation decides."""
    if found := profiled(measured.component_energy_j) or _from_activity(measured):
        return found
    operators = operators_of(workload)
    deciding = [operator for operator in operators if str(operator) == critical] or operators
    return added([each for each in map(from_shape, deciding) if each])


def operators_of(workload: str) -> tuple[Operator, ...]:
    """None for a name that is no workload spec, such as a table's label."""
    try:
        return parse_workload(workload).operators
    except InputError:
        return ()


def profiled(amounts: Mapping[str, float]) -> Affinity | None:
    """From each component's energy or power. It takes the XCD and at least one other to compare."""
    parts = {part: amounts[part] for part in DIES if amounts.get(part, 0) > 0}
    if XCD not in parts or len(parts) < 2:
        return None
    shares = {part: amount / sum(parts.values()) for part, amount in parts.items()}
    return Affinity(component=max(shares, key=shares.__getitem__), source="profiled", shares=shares)


def from_intensity(flops: float, memory_bytes: float, dtype: str = "bf16") -> Affinity:
    """XCD above the roofline's ridge, and HBM below it."""
    compute_bound = flops >= memory_bytes * _RIDGE_FLOP_PER_BYTE * _RIDGE_SHARE[dtype]
    return Affinity(component=XCD if compute_bound else HBM, source="intensity")


def from_shape(operator: Operator) -> Affinity | None:
    """The affinity that an operator's kind and size imply."""
    if isinstance(operator, Gemm):
        return from_intensity(operator.flops, operator.least_bytes, operator.dtype)
    if isinstance(operator, Copy):
        return Affinity(component=HBM, source="intensity")
    return Affinity(component=IOD, source="intensity") if isinstance(operator, Collective) else None


def added(affinities: Sequence[Affinity]) -> Affinity | None:
    """For operations that run together when neither is known to be critical. A tie goes to the XCD."""
    if len(affinities) < 2:
        return affinities[0] if affinities else None
    totals = {
        part: sum((each.shares or {each.component: 1.0}).get(part, 0.0) for each in affinities)
        / len(affinities)
        for part in DIES
    }
    shares = totals if all(each.shares for each in affinities) else None
    return Affinity(component=max(totals, key=totals.__getitem__), source="added", shares=shares)


def _from_activity(measured: Measurement) -> Affinity | None:
    compute, memory = measured.compute_activity_pct, measured.memory_activity_pct
    if compute is None or memory is None or not compute + memory > 0:
        return None
    # "Compute" reads 100% whenever any kernel is resident, so a memory bus that is mostly busy outranks it.
    return Affinity(component=HBM if memory > min(compute, 60.0) else XCD, source="activity")
