"""What the store's earlier sweeps say about a model of GPU, for a search to start from."""

from collections.abc import Iterator
from itertools import islice

from comppow.allocate.subjects import subjects
from comppow.core.errors import StoreError
from comppow.core.gpu_model import same_model
from comppow.core.origin import Origin
from comppow.models.pooling import Pool, pool
from comppow.models.surrogate.history import Response, responses
from comppow.store.store import Store
from comppow.store.sweeps import read_sweep

_MOST_WORKLOADS = 64
"""The newest ones. The search draws only a few hundred hypotheses from them."""


def history_of(store: Store, model: str | None, origin: Origin) -> tuple[Response, ...]:
    """The clock responses of earlier workloads on this model.

    The simulator's sweeps inform only the simulator. A sweep that names no model informs nothing.
    """
    return responses(islice(_pools(store, model, origin), _MOST_WORKLOADS)) if model else ()


def _pools(store: Store, model: str, origin: Origin) -> Iterator[Pool]:
    for item in store.items("sweep"):
        alike = (item.meta.origin == "simulated") == (origin == "simulated")
        if not (alike and any(gpu.model and same_model(gpu.model, model) for gpu in item.meta.devices)):
            continue
        try:
            found = subjects(read_sweep(item))
        except StoreError:
            continue  # A damaged sweep only costs a hint, and `comppow show` says what is wrong with it.
        for subject in found:
            fits = subject.device and same_model(subject.device, model)
            if fits and subject.readings:
                yield pool(subject.readings)
