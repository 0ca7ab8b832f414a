"""Tensor operations, each with a PyTorch reference implementation and faster back ends."""

from t2sfast.ops.adaln_attention import adaln_attention
from t2sfast.ops.adaln_mlp import adaln_mlp
from t2sfast.ops.adaln_stack import adaln_stack
from t2sfast.ops.decompose import decompose
from t2sfast.ops.delay import delay_embed, delay_unembed
from t2sfast.ops.guided_step import guided_step
from t2sfast.ops.noise import sample_normal
from t2sfast.ops.packing import Packing, SequenceBatch
from t2sfast.ops.resample import resample, resample_packed
from t2sfast.ops.runtime import Runtime
from t2sfast.ops.stft import istft, stft

__all__ = [
    "Packing",
    "Runtime",
    "SequenceBatch",
    "adaln_attention",
    "adaln_mlp",
    "adaln_stack",
    "decompose",
    "delay_embed",
    "delay_unembed",
    "guided_step",
    "istft",
    "resample",
    "resample_packed",
    "sample_normal",
    "stft",
]
