"""An LRU cache of CUDA graphs, so that a call with previously seen shapes takes one launch."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable
from typing import Any

import torch
from torch import Tensor

from t2sfast.ops.torch_compat import get_tensor_version
from t2sfast.utils.garbage_collection import pause_garbage_collection

type Tensors = tuple[Tensor | None, ...]
type Function = Callable[..., Any]  # returns a tensor, or `Tensors`

# PyTorch allows one capture at a time in a process.
_CAPTURE_LOCK = threading.Lock()


class GraphCache:
    """Runs functions of CUDA tensors as graphs, keeping the `capacity` most recently used. Thread-safe.

    A graph stores addresses, not values. In-place updates of weights take effect, but moving or replacing a weight
    does not: call `invalidate_if_changed` before `run`, or `clear` after such a change.
    """

    def __init__(self, capacity: int) -> None:
        if capacity < 1:
            raise ValueError(f"capacity must be at least 1, got {capacity}")
        self.capacity = capacity
        self._graphs: OrderedDict[Hashable, _CapturedGraph] = OrderedDict()
        # Keys that were seen once. They are separate from `_graphs`, so that unrepeated shapes evict no graph.
        self._seen_keys: OrderedDict[Hashable, None] = OrderedDict()
        self._weight_state: list[tuple[int, int]] = []
        self._lock = threading.RLock()

    def run(
        self, key: Hashable, function: Function, first: Tensor, *rest: Tensor | None, eager: Function | None = None
    ) -> Any:
        """Run `function(first, *rest)` in inference mode: eagerly when `key` is new, and as a graph after that.

        Calls with equal keys and equal tensor shapes must launch the same kernels: `key` must identify everything that
        `function` closes over. `function` must not synchronize with the device. CPU tensors always run eagerly.
        `eager`, if set, replaces `function` while there is no graph, and may itself call `run`.
        """
        with torch.inference_mode():
            if first.is_cuda:
                tensors = (first, *rest)
                key = (key, first.device, *(None if x is None else (x.shape, x.dtype) for x in tensors))
                with self._lock, torch.cuda.device(first.device):
                    if (graph := self._get_or_capture_graph(key, function, tensors, first.device)) is not None:
                        return graph.replay(tensors)
            return (eager or function)(first, *rest)

    def __len__(self) -> int:
        return len(self._graphs)

    def __reduce__(self) -> tuple[type, tuple[int]]:
        """A copy starts empty, because the graphs refer to the original's device memory."""
        return type(self), (self.capacity,)

    def clear(self) -> None:
        """Drop every graph and release its memory."""
        with self._lock:
            self._evict_graphs(0)
            self._seen_keys.clear()

    def invalidate_if_changed(self, weights: Iterable[Tensor]) -> None:
        """Drop every graph if any of `weights` has been changed, moved or replaced since the last call."""
        state = [(weight.data_ptr(), get_tensor_version(weight)) for weight in weights]
        with self._lock:
            if state != self._weight_state:
                self.clear()
                self._weight_state = state

    def _get_or_capture_graph(
        self, key: Hashable, function: Function, tensors: Tensors, device: torch.device
    ) -> "_CapturedGraph | None":
        if key in self._graphs:
            self._graphs.move_to_end(key)
        elif key in self._seen_keys:
            del self._seen_keys[key]
            self._evict_graphs(self.capacity - 1)
            siblings = (graph for graph in self._graphs.values() if graph.stream.device == device)
            self._graphs[key] = _CapturedGraph(function, tensors, next(siblings, None))
        else:
            self._seen_keys[key] = None
            if len(self._seen_keys) > 4 * self.capacity:
                self._seen_keys.popitem(last=False)
        return self._graphs.get(key)

    def _evict_graphs(self, max_count: int) -> None:
        while len(self._graphs) > max_count:
            self._graphs.popitem(last=False)[1].replay_finished.synchronize()


class _CapturedGraph:
    """One captured call, with references to all memory that its kernels access.

    It shares a memory pool with `sibling`, a graph on the same device, so their replays must be serialized.
    """

    def __init__(self, function: Function, tensors: Tensors, sibling: "_CapturedGraph | None") -> None:
        self.function = function
        self.inputs = _clone_tensors(tensors)
        self.graph = torch.cuda.CUDAGraph()
        # PyTorch reuses streams from a small pool per priority. Callers rarely use the high-priority pool.
        self.stream: torch.cuda.Stream = sibling.stream if sibling else torch.cuda.Stream(priority=-1)
        self.replay_finished: torch.cuda.Event = sibling.replay_finished if sibling else torch.cuda.Event()
        # Warm up this `function` object: its lazy host-to-device copies are not allowed during capture.
        function(*self.inputs)
        self.stream.wait_stream(torch.cuda.current_stream())
        # Unlike torch.cuda.graph, this neither empties the allocator's cache nor forbids CUDA calls in other threads.
        # Garbage collection of another graph would invalidate the capture.
        with _CAPTURE_LOCK, torch.cuda.stream(self.stream), pause_garbage_collection():
            # This allocates the random generator's state, which other captures update outside inference mode.
            with torch.inference_mode(False):
                self.graph.capture_begin(sibling.graph.pool() if sibling else None, capture_error_mode="thread_local")
            try:
                self.output = function(*self.inputs)
            finally:
                self.graph.capture_end()
        torch.cuda.current_stream().wait_stream(self.stream)

    def replay(self, tensors: Tensors) -> Any:
        # The previous replay may be on another stream and may still be using the static buffers.
        self.replay_finished.wait()
        for static_input, tensor in zip(self.inputs, tensors, strict=True):
            if static_input is not None and tensor is not None:
                static_input.copy_(tensor)
        self.graph.replay()
        result = self.output.clone() if isinstance(self.output, Tensor) else _clone_tensors(self.output)
        self.replay_finished.record()
        return result


def _clone_tensors(tensors: Tensors) -> Tensors:
    return tuple(None if tensor is None else tensor.clone() for tensor in tensors)
