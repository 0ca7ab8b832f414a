"""The PyTorch baseline: the same weights in standard PyTorch, on dense (batch, tokens, width) tensors."""

import copy
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from t2sfast import Generator
from t2sfast.generation.spec_networks import TorchSpecNetworks
from t2sfast.models.layers.transformer import Transformer
from t2sfast.models.t2s.caption_encoder import CaptionEncoder
from t2sfast.models.t2s.dit import DiT
from t2sfast.models.t2s.model import T2S
from t2sfast.ops import Packing, Runtime
from t2sfast.ops.runtime import DTYPES


class DenseTransformer(nn.Module):
    """Requires sequences of equal lengths, so the benchmarks use captions with equal token counts."""

    def __init__(self, source: Transformer, dtype: torch.dtype, use_compile: bool) -> None:
        super().__init__()
        self.source, self.dtype = source.to(dtype), dtype
        self.run_blocks = torch.compile(self.run_eager, dynamic=False) if use_compile else self.run_eager

    def run_eager(self, x: Tensor, condition: Tensor | None) -> Tensor:
        x, modulation = x.to(self.dtype), self.source.modulation
        if condition is not None:
            offset = self.source.modulation_projection(condition.to(self.dtype))
            modulation = modulation + offset.view(-1, *modulation.shape[1:])
        sublayer_modulations = iter(modulation[..., None, :].unbind(1))
        for block in self.source.blocks:
            shift, scale, gate = next(sublayer_modulations).unbind(1)
            qkv = block.qkv(torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=1e-6), 1 + scale))
            attention = F.scaled_dot_product_attention(*qkv.unflatten(2, (3, block.heads, -1)).permute(2, 0, 3, 1, 4))
            x = torch.addcmul(x, gate, block.out(attention.transpose(1, 2).flatten(2)))
            shift, scale, gate = next(sublayer_modulations).unbind(1)
            hidden = block.up(torch.addcmul(shift, F.layer_norm(x, x.shape[-1:], eps=1e-6), 1 + scale))
            x = torch.addcmul(x, gate, block.down(F.gelu(hidden, approximate="tanh")))
        return x.float()

    def forward(self, x: Tensor, packing: Packing, runtime: Runtime, condition: Tensor | None = None) -> Tensor:
        return self.run_blocks(x.view(-1, packing.max_length, x.shape[1]), condition).flatten(0, 1)


def run_dense_joint_attention(
    transformer: DenseTransformer,
    x: Tensor,
    packing: Packing,
    queries: Tensor,
    query_packing: Packing,
    runtime: Runtime,
) -> tuple[Tensor, Tensor]:
    """The equivalent of `run_joint_attention`, which reads the weights of `transformer` instead of calling it."""
    joint_packing, x, query_indices = packing.concatenate_sequences(x, query_packing, queries)
    x = transformer(x, joint_packing, runtime)
    return x.index_select(0, joint_packing.offsets[:-1]), x.index_select(0, query_indices)


def _use_dense_joint_attention(encoder: CaptionEncoder) -> None:
    """Replace `run_joint_attention` for this instance only. Patching its module would affect t2sfast's encoder too."""
    forward = CaptionEncoder.forward
    namespace = forward.__globals__ | {"run_joint_attention": run_dense_joint_attention}
    encoder.forward = MethodType(FunctionType(forward.__code__, namespace, argdefs=forward.__defaults__), encoder)


def build_generator(model: T2S, precision: str = "auto", backend: str = "auto") -> Generator:
    """Return a generator with a private copy of `model`, so that it caches packed weights as `from_pretrained` does."""
    return Generator._from_owned_model(copy.deepcopy(model), next(model.parameters()).device, precision, backend)


def _use_dense_transformers(model: nn.Module, precision: str, use_compile: bool) -> None:
    for parent in list(model.modules()):
        for name, child in list(parent.named_children()):
            if isinstance(child, Transformer):
                setattr(parent, name, DenseTransformer(child, DTYPES[precision], use_compile))
        if isinstance(parent, CaptionEncoder):
            _use_dense_joint_attention(parent)


class DenseSpecNetworks(TorchSpecNetworks):
    """Private dense copies of the caption parser and the texture model. As in t2sfast, the parser is always fp32."""

    def __init__(self, device: torch.device, precision: str, use_compile: bool) -> None:
        super().__init__(device, Runtime("torch", precision))
        self.use_compile, self.networks = use_compile, dict[Callable[[], nn.Module], nn.Module]()

    def _get_network(self, load_network: Callable[[], Any], precision: str) -> tuple[Any, Runtime]:
        if load_network not in self.networks:
            with torch.inference_mode(False):
                self.networks[load_network] = network = load_network().requires_grad_(False).to(self.device)
                _use_dense_transformers(network, precision, self.use_compile)
        return self.networks[load_network], Runtime("torch", "fp32")


def build_dense_generator(model: T2S, precision: str, use_compile: bool = False) -> Generator:
    """Replace every transformer in a copy of `model`. In bf16 the residual stream is also bf16, which is fastest."""
    generator = build_generator(model, "fp32", "torch")
    _use_dense_transformers(generator._pipeline.model, precision, use_compile)
    generator._pipeline.spec_networks = DenseSpecNetworks(generator._pipeline.device, precision, use_compile)
    return generator


def compile_denoisers(generator: Generator) -> Generator:
    """Compile each denoiser of a dense `generator` entirely, with the layers around its transformer also in bf16."""
    autocast_bf16 = torch.autocast(generator.device.type, torch.bfloat16, cache_enabled=False)
    for dit in generator._pipeline.model.children():
        if isinstance(dit, DiT):
            dit.transformer.run_blocks = dit.transformer.run_eager
            dit.forward = autocast_bf16(torch.compile(dit.forward, dynamic=False))
            if dit.config.use_token_conditioning:  # otherwise `build_context` only copies the position table
                dit.build_context = autocast_bf16(torch.compile(dit.build_context, dynamic=False))
    return generator
