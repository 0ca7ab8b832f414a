"""Run the bundled caption parser and texture model on PyTorch."""

from collections.abc import Callable
from functools import cache

import numpy as np
import torch
from torch import nn

from t2sfast.diffusion.texture_sampler import sample_blocks
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.caption_parser import load_parser
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH
from t2sfast.models.t2s.texture_model import load_texture_model
from t2sfast.ops import Packing, Runtime
from t2sfast.ops.weight_cache import create_weight_cache
from t2sfast.tokenization.tokenizer import Tokenizer

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 4096, 2**17


@cache
def _load_shared_network(
    load_network: Callable[[], nn.Module], device: torch.device, backend: str, precision: str
) -> tuple[nn.Module, Runtime]:
    with torch.inference_mode(False):
        network = load_network().requires_grad_(False).to(device, torch.float32)
    return network, Runtime(backend, precision, create_weight_cache(backend))


class TorchSpecNetworks:
    """Runs on `device` with the back end of `runtime`. A network is loaded on first use, and all generators share it.

    The texture model uses the precision of `runtime`. The parser always uses fp32, so that a specification does not
    depend on the precision.
    """

    def __init__(self, device: torch.device, runtime: Runtime) -> None:
        self.device, self.backend, self.precision = device, runtime.backend, runtime.precision

    def _get_network[Network: nn.Module](
        self, load_network: Callable[[], Network], precision: str
    ) -> tuple[Network, Runtime]:
        return _load_shared_network(load_network, self.device, self.backend, precision)  # type: ignore[return-value]

    @property
    def tokenizer(self) -> Tokenizer:
        return self._get_network(load_parser, "fp32")[0].word_embedding.tokenizer

    def compute_logits(self, lengths: np.ndarray, ids: np.ndarray, features: np.ndarray) -> np.ndarray:
        """Return the parser's (tokens, LOGIT_COUNT) for the `lengths`, `ids` and `features` of `pack_tokens`."""
        parser, runtime = self._get_network(load_parser, "fp32")
        stops, outputs = lengths.cumsum(), []
        batch_indices = stops // (CPU_BATCH_TOKENS if self.device.type == "cpu" else GPU_BATCH_TOKENS)
        with torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            for rows in np.split(np.arange(len(lengths)), np.flatnonzero(np.diff(batch_indices)) + 1):
                first, last = rows[0], rows[-1]
                tokens = slice(stops[first] - lengths[first], stops[last])
                inputs = (torch.from_numpy(array[tokens]).to(self.device) for array in (ids, features))
                outputs.append(parser(*inputs, Packing(lengths[rows], self.device), runtime))
            return torch.cat(outputs).cpu().numpy()

    def denoise(self, kinds: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """Map int64 `kinds` (n,) and float32 `noise` (n, BLOCK_LENGTH) to float32 blocks of the same shape."""
        model, runtime = self._get_network(load_texture_model, self.precision)
        with torch.inference_mode(), torch.autocast(self.device.type, enabled=False):
            layout = PackedLayout(model.config.grid, np.full(len(kinds), BLOCK_LENGTH), device=self.device)
            kind_tensor, noise_tensor = (torch.from_numpy(array).to(self.device) for array in (kinds, noise))
            return sample_blocks(model, layout, runtime, kind_tensor, noise_tensor).cpu().numpy()
