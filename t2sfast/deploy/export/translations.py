"""ONNX translations with fewer nodes for frequent ATen operators. A smaller graph loads and runs faster."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from onnxscript import ir, opset18
from onnxscript.function_libs.torch_lib.ops import core

op: Any = opset18  # its type annotations apply to ONNX Script functions, not to traced values


def _translate_index(self: Any, indices: Sequence[Any]) -> Any:
    if all(index is None for index in indices[:-1]) and indices[-1].dtype == ir.DataType.INT64:
        return op.Gather(self, indices[-1], axis=len(indices) - 1)
    return core.aten_index(self, indices)


def _translate_floor_divide(self: Any, other: Any) -> Any:
    if self.dtype.is_integer():
        return op.Div(op.Sub(self, op.Mod(self, other)), other)
    return core.aten_floor_divide(self, other)


def _translate_split_with_sizes(self: Any, split_sizes: Sequence[int], dim: int = 0) -> Any:
    if all(isinstance(size, int) for size in split_sizes):
        if len(split_sizes) > 1 and len(set(split_sizes)) == 1:
            return op.Split(self, axis=dim, num_outputs=len(split_sizes))
        starts = [sum(split_sizes[:i]) for i in range(len(split_sizes))]
        return [op.Slice(self, [start], [start + size], [dim]) for start, size in zip(starts, split_sizes, strict=True)]
    return core.aten_split_with_sizes(self, split_sizes, dim)


def _translate_split(self: Any, split_size: int, dim: int = 0) -> Any:
    if isinstance(dim_size := self.shape[dim], int) and isinstance(split_size, int):
        sizes = [min(split_size, dim_size - start) for start in range(0, dim_size, split_size)]
        return _translate_split_with_sizes(self, sizes, dim)
    return core.aten_split(self, split_size, dim)


def _translate_unbind(self: Any, dim: int = 0) -> Any:
    if isinstance(dim_size := self.shape[dim], int):
        return [op.Gather(self, op.Constant(value_int=i), axis=dim) for i in range(dim_size)]
    return core.aten_unbind(self, dim)


aten = torch.ops.aten
TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    aten.index.Tensor: _translate_index,
    aten.floor_divide.default: _translate_floor_divide,
    aten.split_with_sizes.default: _translate_split_with_sizes,
    aten.split.Tensor: _translate_split,
    aten.unbind.int: _translate_unbind,
}
