"""Seeded inputs for the attention and MLP sublayers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from t2sfast.ops import Packing, Runtime, adaln_attention, adaln_mlp

SUBLAYER_KINDS = ("attention", "mlp")


@dataclass(frozen=True)
class SublayerCase:
    kind: str
    packing: Packing
    heads: int
    tensors: tuple[Tensor, ...]  # x, modulation, then each layer's weight and bias

    @classmethod
    def create_random(
        cls, kind: str, lengths: Sequence[int], width: int = 24, heads: int = 3, hidden: int = 40, seed: int = 0
    ) -> "SublayerCase":
        """Weights are scaled so that the branch is as large as `x`, and its errors are not hidden by the residual."""
        generator = torch.Generator().manual_seed(seed)
        projection_size, hidden = (3 * width, width) if kind == "attention" else (hidden, hidden)
        shapes = [
            (sum(lengths), width),
            (len(lengths), 3, width),
            (projection_size, width),
            (projection_size,),
            (width, hidden),
            (width,),
        ]
        scales = [1, 0.5, width**-0.5, 0.5, hidden**-0.5, 0.5]
        tensors = (torch.randn(shape, generator=generator) * scale for shape, scale in zip(shapes, scales, strict=True))
        return cls(kind, Packing(lengths), heads if kind == "attention" else 1, tuple(tensors))

    def replace_tensors(self, *tensors: Tensor) -> "SublayerCase":
        """A copy in which `tensors` replace the first `len(tensors)` tensors."""
        return replace(self, tensors=(*tensors, *self.tensors[len(tensors) :]))

    def run(self, backend: str = "native", precision: str = "fp32") -> Tensor:
        x, modulation, *layers = self.tensors
        runtime = Runtime(backend, precision)
        if self.kind == "attention":
            return adaln_attention(x, modulation, self.packing, *layers, self.heads, runtime)
        return adaln_mlp(x, modulation, self.packing, *layers, runtime)

    def to_float64(self) -> "SublayerCase":
        return self.replace_tensors(*(tensor.double() for tensor in self.tensors))


def create_stack(lengths: Sequence[int]) -> tuple[list[SublayerCase], tuple]:
    """Returns four cases, and the arguments of `adaln_stack`, except `runtime`, that apply them in order."""
    kinds = ["attention", "mlp", "mlp", "attention"]
    cases = [SublayerCase.create_random(kind, lengths, 70, 2, 45, seed) for seed, kind in enumerate(kinds)]
    sublayers = [(*case.tensors[2:], case.heads if case.kind == "attention" else 0) for case in cases]
    modulation = torch.stack([case.tensors[1] for case in cases], 1)
    return cases, (cases[0].tensors[0], modulation, cases[0].packing, sublayers)
