"""The mapping from Python names to the names in model directories, ONNX configurations and training checkpoints.

The stored names are part of the file formats and must not change. To rename a configuration field, a submodule or a
buffer, add an entry here.
"""

import re
from collections.abc import Iterable, Mapping

STORED_NAMES = {
    # Configuration fields: JSON keys.
    "fixed_length": "fixed",
    "min_frames": "shortest",
    "zero_padding": "zero_edges",
    "condition_dim": "condition",
    "use_token_conditioning": "guided",
    "word_dim": "words",
    # Submodules of T2S: file names.
    "pooled_encoder": "sentence",
    "scale_prior": "units",
    # The remaining entries are components of tensor keys. Transformer:
    "modulation_projection": "modulate",
    # LAVAE:
    "encode_convolution": "encode_mix",
    "convolutions": "wide",
    "projections": "point",
    # DiT:
    "position_embed": "position",
    "control_embed": "guide",
    "skip_mlp": "detail",
    "condition_projection": "mix",
    # TokenEmbedding:
    "word_projection": "word",
    "feature_projection": "features",
    "integer_embedding": "whole",
    "down_projection": "show",
    "local_convolution": "near",
    # CaptionEncoder and PooledEncoder:
    "query_projection": "query",
    "position_projection": "route",
    "text_transformer": "text",
    "joint_transformer": "joint",
    "pooled_projection": "summary",
    "token_projection": "readout",
    "control_head": "cues",
    # ScalePrior:
    "component_head": "logits",
    "role_rejection_head": "doubt",
    "components": "cells",
    # FlowMatchingObjective, in checkpoints only:
    "auxiliary_head": "sketch",
}


def to_stored_key(text: str) -> str:
    """Replace each identifier in `text`, such as a field name, a dotted attribute path or a `repr`."""
    return re.sub(r"\w+", lambda match: STORED_NAMES.get(match[0], match[0]), text)


def to_stored_keys[Value](values: Mapping[str, Value]) -> dict[str, Value]:
    return {to_stored_key(name): value for name, value in values.items()}


def from_stored_keys[Value](values: Mapping[str, Value], names: Iterable[str]) -> dict[str, Value]:
    """Invert `to_stored_keys` for the Python `names`. Other keys are kept, so that the caller can reject them."""
    names_by_key = {to_stored_key(name): name for name in names}
    return {names_by_key.get(key, key): value for key, value in values.items()}
