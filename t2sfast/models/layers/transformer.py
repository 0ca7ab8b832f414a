"""A stack of AdaLN blocks over a batch of sequences, used by both the DiT and the caption encoders."""

import torch
from torch import Tensor, nn

from t2sfast.ops import Runtime, SequenceBatch
from t2sfast.ops.adaln_stack import Sublayer, adaln_joint, adaln_stack
from t2sfast.ops.fused_linear import fused_linear
from t2sfast.ops.torch_compat import get_submodules, get_weight_and_bias


class TransformerBlock(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, hidden), nn.Linear(hidden, width)

    def get_sublayers(self) -> list[Sublayer]:
        layers = get_submodules(self)  # `nn.Module.__getattr__` would take a microsecond per layer
        return [
            (*get_weight_and_bias(layers["qkv"]), *get_weight_and_bias(layers["out"]), self.heads),
            (*get_weight_and_bias(layers["up"]), *get_weight_and_bias(layers["down"]), 0),
        ]


class MLPBlock(nn.Module):
    """The paper's ablation: a block with as many weights as `TransformerBlock`, and no attention."""

    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.up = nn.ModuleList(nn.Linear(width, size) for size in (2 * width, hidden))
        self.down = nn.ModuleList(nn.Linear(size, width) for size in (2 * width, hidden))

    def get_sublayers(self) -> list[Sublayer]:
        return [
            (*get_weight_and_bias(up), *get_weight_and_bias(down), 0)
            for up, down in zip(self.up, self.down, strict=True)
        ]


class Transformer(nn.Module):
    """`modulation` holds the shift, scale and gate of each sublayer. A projection of `condition` is added to it."""

    def __init__(
        self, width: int, heads: int, hidden: int, depth: int, condition_dim: int = 0, attention: bool = True
    ) -> None:
        super().__init__()
        self.blocks = nn.ModuleList(  # training/optimizer.py selects Muon's parameters by this attribute name
            TransformerBlock(width, heads, hidden) if attention else MLPBlock(width, hidden) for _ in range(depth)
        )
        self.modulation = nn.Parameter(torch.tensor([0.0, 0.0, 0.5])[:, None].repeat(1, 2 * depth, 1, width))
        if condition_dim:
            self.modulation_projection = nn.Linear(condition_dim, self.modulation.numel(), bias=False)
            nn.init.zeros_(self.modulation_projection.weight)

    def forward(self, x: Tensor, packing: SequenceBatch, runtime: Runtime, condition: Tensor | None = None) -> Tensor:
        modulation: Tensor = self.modulation
        if condition is not None:
            weight, bias = self.modulation_projection.weight, modulation.flatten()
            modulation = fused_linear(
                condition, weight, bias, runtime.backend, runtime.precision, weight_cache=runtime.weight_cache
            ).view(-1, *modulation.shape[1:])
        return adaln_stack(x, modulation, packing, self.get_sublayers(), runtime)

    def get_sublayers(self) -> list[Sublayer]:
        return [sublayer for block in self.blocks for sublayer in block.get_sublayers()]  # type: ignore[operator]


def run_joint_attention(
    transformer: Transformer,
    x: Tensor,
    packing: SequenceBatch,
    queries: Tensor,
    query_packing: SequenceBatch,
    runtime: Runtime,
) -> tuple[Tensor, Tensor]:
    """Concatenate each sequence of `x` with its `queries`. Return the outputs at its first token and its queries."""
    return adaln_joint(
        x, queries, transformer.modulation, (packing, query_packing), transformer.get_sublayers(), runtime
    )
