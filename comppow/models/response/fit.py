"""`comppow.fit`: time and energy at any setting, from measurements at a few."""

import math
from collections.abc import Mapping
from dataclasses import replace

from comppow.core.arguments import require
from comppow.core.errors import InputError
from comppow.core.measurement import Measurement
from comppow.core.setting import CAPS, KNOBS, Cap, Setting
from comppow.core.sweep import Choice
from comppow.models.binding import sound
from comppow.models.pooling import Pool, pool, usable
from comppow.models.response.curves import Curves
from comppow.models.surrogate.posterior import Belief, Prior, mixed, nearby

_PRIOR = Prior(roughness=0.002)
_Z_95 = 1.96


class Model:
    """One workload's response to settings."""

    def __init__(self, pooled: Pool) -> None:
        self._pool = pooled
        self._points = {choice.setting: measured for choice, measured in pooled.measurements.items()}
        self._varied = [knob for knob in KNOBS if len({getattr(each, knob) for each in self._points}) > 1]
        self._slices: dict[tuple[Cap, Setting], Curves | None] = {}
        self._belief: tuple[list[Choice], Belief] | None = None

    def __reduce__(self) -> tuple[type["Model"], tuple[Pool]]:
        """Fitted curves are closures, which cannot be pickled."""
        return Model, (self._pool,)

    def predict(self, setting: Setting) -> Measurement:
        """The expected measurement, with 95% intervals. A knob left at None is as in the baseline."""
        require(setting, Setting, "What to predict")
        base = self._pool.baseline.setting
        setting = replace(base, **{knob: value for knob in KNOBS if (value := getattr(setting, knob))})
        if setting.comm_cus != base.comm_cus and "comm_cus" not in self._varied:
            raise InputError(
                "The points all have one comm_cus, so they say nothing about another. Measure a second."
            )
        belief, asked = self._belief_near(setting), [Choice(setting)]
        (log_s, time_sd), (log_w, power_sd) = (
            (float(each[0]) for each in mixed(guess, belief.weights))
            for guess in (belief.time(asked), belief.power(asked))
        )
        expected = self._along_one_cap(setting) or self._points.get(setting)
        expected = expected or Measurement(math.exp(log_s), math.exp(log_s + log_w))
        # Where the curves and the belief disagree, that is doubt too.
        time_half = _Z_95 * math.hypot(time_sd, math.log(expected.time_s) - log_s)
        energy_half = _Z_95 * math.hypot(time_sd, power_sd, math.log(expected.energy_j) - log_s - log_w)
        return replace(
            expected,
            time_interval_s=(expected.time_s * math.exp(-time_half), expected.time_s * math.exp(time_half)),
            energy_interval_j=(
                expected.energy_j * math.exp(-energy_half),
                expected.energy_j * math.exp(energy_half),
            ),
            work=self._pool.base.work,
        )

    def _along_one_cap(self, setting: Setting) -> Measurement | None:
        """From measured points that differ from `setting` in one cap alone, if there are enough."""
        usable_curves = []
        for cap in CAPS:
            curves, value = self._curves(cap, setting), getattr(setting, cap)
            if curves and (
                curves.reaches(value)
                if self._varied == [cap]
                else curves.spans(value) and len(curves.levels) > 2
            ):
                usable_curves.append((curves, value))
        if not usable_curves:
            return None
        curves, value = max(usable_curves, key=lambda each: len(each[0].levels))
        return curves.predict(value)

    def _curves(self, cap: Cap, setting: Setting) -> Curves | None:
        key = (cap, replace(setting, **{cap: None}))
        if key not in self._slices:
            others = [knob for knob in KNOBS if knob != cap]
            points = {
                getattr(each, cap): measured
                for each, measured in self._points.items()
                if all(getattr(each, knob) == getattr(setting, knob) for knob in others)
            }
            self._slices[key] = Curves(cap, points) if len(points) > 1 else None
        return self._slices[key]

    def _belief_near(self, setting: Setting) -> Belief:
        local = nearby(self._pool, Choice(setting))
        if self._belief is None or self._belief[0] != list(local.measurements):
            self._belief = (
                list(local.measurements),
                Belief(local, list(self._pool.measurements), prior=_PRIOR),
            )
        return self._belief[1]


def fit(points: Mapping[Setting, Measurement]) -> Model:
    """Fit one workload's measurements. A setting that its own measurement shows was not applied is left out."""
    if not hasattr(points, "items"):
        raise InputError("fit takes a mapping from each Setting to its Measurement, such as dict(pairs).")
    for setting, measured in points.items():
        require(setting, Setting, "Each key")
        if not usable(require(measured, Measurement, "Each value")):
            raise InputError(
                f"The measurement at {setting} has a time of {measured.time_s} s and an energy of "
                f"{measured.energy_j} J. Both must be positive: mend it or leave it out."
            )
    readings = [(Choice(setting), each) for setting, each in points.items()]
    pooled = sound(pool(readings)) if readings else None
    if pooled is None or len(pooled.measurements) < 2:
        raise InputError(
            "A model needs two settings that took effect: one says nothing about any other. Measure more."
        )
    return Model(pooled)
