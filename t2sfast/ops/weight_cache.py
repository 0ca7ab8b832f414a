"""Caches for the weights that the kernels pack or cast."""

import os
import threading
from typing import Any

from t2sfast.ops import native
from t2sfast.ops.torch_compat import is_copy_on_write, mark_copy_on_write


def create_weight_cache(backend: str) -> Any:
    """Return an empty cache for `Runtime.weight_cache`. The weights must not change while it is in use."""
    return native.load_cpu_module().PackedWeightCache() if backend == "native" else {}


class WeightCacheTracker:
    """Provides the CPU weight cache for a model whose weights the caller may modify between batches.

    Version counters miss writes through `.data` and NumPy, and a checksum costs about as much as repacking. So the
    copy-on-write flag of a weight's storage serves as a dirty bit: PyTorch clears it on any writable access, and the
    kernels only request read-only access.
    """

    # Counts the flag updates of all trackers, because two generators may share a model and either may set its flags.
    _global_epoch = 0
    _lock = threading.Lock()
    if hasattr(os, "register_at_fork"):  # a child forked while another thread holds the lock could never acquire it
        os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release)

    def __init__(self) -> None:
        self._cache, self._epoch = create_weight_cache("native"), WeightCacheTracker._global_epoch

    def get_valid_cache(self) -> Any:
        """Return the previous cache if none of its weights can have changed, and otherwise an empty one."""
        with self._lock:
            dirty_weights = [weight for weight in self._cache.get_weights() if not is_copy_on_write(weight)]
            WeightCacheTracker._global_epoch += sum(map(mark_copy_on_write, dirty_weights))
            if dirty_weights or self._epoch != self._global_epoch:
                self._cache, self._epoch = create_weight_cache("native"), self._global_epoch
            return self._cache
