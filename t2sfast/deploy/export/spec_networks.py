"""Export the bundled caption parser and texture model, which are the same for every generator."""

import hashlib
import tempfile
from functools import cache
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from t2sfast.deploy.export.graph_transforms import save_optimized_model
from t2sfast.deploy.export.tracing import Signature, trace_module
from t2sfast.deploy.serialization import PARSER_FILE, PARSER_VOCABULARY_FILE, TEXTURE_FILE
from t2sfast.diffusion.texture_sampler import sample_blocks
from t2sfast.models.t2s.batch_layout import PaddedLayout
from t2sfast.models.t2s.caption_parser import CaptionParser, load_parser
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH
from t2sfast.models.t2s.texture_model import FRAME_COUNT, PATCH_SIZE, TextureModel, load_texture_model
from t2sfast.ops.padded import PaddedBatch
from t2sfast.ops.runtime import Runtime
from t2sfast.tokenization.parser_tokens import LITERAL_FEATURE_COUNT

PARSER_SIGNATURE: Signature = {
    "tokens": (torch.int64, "captions", "words"),
    "features": (torch.float32, "captions", "words", LITERAL_FEATURE_COUNT),
}
TEXTURE_SIGNATURE: Signature = {"kinds": (torch.int64, "count"), "noise": (torch.float32, "count", BLOCK_LENGTH)}


class ParserWrapper(nn.Module):
    """Maps the inputs of `PARSER_SIGNATURE`, where a token of -1 is padding, to the `logits` of each token."""

    def __init__(self, parser: CaptionParser) -> None:
        super().__init__()
        self.parser = parser

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        padded_ids = inputs["tokens"]
        packing, ids = PaddedBatch((padded_ids >= 0).sum(1), padded_ids.shape[1]), padded_ids.clamp(min=0).flatten()
        logits = self.parser(ids, inputs["features"].flatten(0, 1), packing, Runtime("torch", "fp32"))
        return {"logits": logits.view(*padded_ids.shape, logits.shape[1])}


class TextureWrapper(nn.Module):
    """Maps the inputs of `TEXTURE_SIGNATURE` to the output `blocks`, which has the shape of `noise`."""

    def __init__(self, model: TextureModel) -> None:
        super().__init__()
        self.model = model

    def forward(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        kinds, noise = inputs["kinds"], inputs["noise"]
        lengths = torch.full_like(kinds, BLOCK_LENGTH)
        spans = torch.stack([0 * lengths, lengths], 1)
        layout = PaddedLayout(
            self.model.config.grid, lengths, spans, FRAME_COUNT // PATCH_SIZE, PATCH_SIZE, FRAME_COUNT
        )
        return {"blocks": sample_blocks(self.model, layout, Runtime("torch", "fp32"), kinds, noise)}


@cache
def _build_files() -> dict[str, bytes]:
    """Return the contents by file name. The graphs are optimized, and have no description."""
    parser = load_parser()
    traces = {
        PARSER_FILE: trace_module(ParserWrapper(parser), PARSER_SIGNATURE),
        TEXTURE_FILE: trace_module(TextureWrapper(load_texture_model()), TEXTURE_SIGNATURE),
    }
    files = {PARSER_VOCABULARY_FILE: ("\n".join(parser.word_embedding.entries) + "\n").encode()}
    with tempfile.TemporaryDirectory(prefix="t2sfast-") as directory:
        for name, traced in traces.items():
            save_optimized_model(traced, path := Path(directory, name), "")
            files[name] = path.read_bytes()
    return files


def compute_spec_networks_digest() -> bytes:
    return hashlib.sha256(b"".join(_build_files().values())).digest()


def write_spec_networks(directory: Path, export_hash: str) -> None:
    """Write both graphs, with the description `export_hash`, and the parser's word list into a staged export."""
    for name, data in _build_files().items():
        if name.endswith(".onnx"):
            model = onnx.ModelProto.FromString(data)
            model.doc_string = export_hash
            data = model.SerializeToString()
        (directory / name).write_bytes(data)
