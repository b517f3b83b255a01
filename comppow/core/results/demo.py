"""The result of `comppow demo`."""

from comppow.core.origin import Origin
from comppow.core.profile import KernelProfile
from comppow.core.recommendation import Recommendation
from comppow.core.results.base import Result


class Demo(Result, frozen=True, kw_only=True, tag="demo"):
    """The IDs of what the tour stored, and its main figures."""

    origin: Origin = "simulated"
    store: str
    profiles: list[str]
    advice: list[str]
    budget: str
    kernels: list[KernelProfile]
    recommendations: list[Recommendation]
