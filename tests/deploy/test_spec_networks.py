import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest

from t2sfast import SeriesSpec
from t2sfast.cli import main
from t2sfast.deploy import OnnxGenerator, spec_networks
from t2sfast.deploy.export import spec_networks as exported_networks
from t2sfast.models.t2s.texture_kinds import BLOCK_LENGTH, TextureKind
from t2sfast.tokenization.parser_tokens import pack_tokens, tokenize_caption
from tests.support.damaged_files import remove_checksums
from tests.support.tiny_models import CAPTIONS, assert_series_close

FORMAT_1_EXPORT = Path(__file__).parents[1] / "compatibility/fixtures/onnx-generator-format-1"
CALENDAR = {"start": "2025-03-03", "freq": "h"}
SPEC = SeriesSpec.from_dict(
    {
        "domain": "load",
        "components": [
            {"kind": "level", "value": 40},
            {"kind": "season", "every": 24},
            {"kind": "noise", "std": 2},
            {"kind": "spike", "to": 95, "at": 50},
        ],
    }
)


def get_networks(generator_export):
    return generator_export.onnx._pipeline.spec_networks, generator_export.torch._pipeline.spec_networks


@pytest.mark.parametrize("max_tokens", [1, 40, 2048])
def test_parser_logits_match_pytorch_in_any_batch(generator_export, monkeypatch, max_tokens):
    monkeypatch.setattr(spec_networks, "CPU_BATCH_TOKENS", max_tokens)
    actual, expected = (
        networks.compute_logits(*pack_tokens([tokenize_caption(caption, networks.tokenizer) for caption in CAPTIONS]))
        for networks in get_networks(generator_export)
    )
    np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("count", [1, len(TextureKind)])
def test_texture_blocks_match_pytorch(generator_export, count):
    noise = np.random.default_rng(0).standard_normal((count, BLOCK_LENGTH), np.float32)
    actual, expected = (networks.denoise(np.arange(count), noise) for networks in get_networks(generator_export))
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_specification_and_its_series_match_pytorch(generator_export):
    generators, caption = generator_export[:2], "flat, with a spike to 95 on Thursday at 14:00"
    expected_spec, actual_spec = (generator.parse_caption(caption, 168, **CALENDAR) for generator in generators)
    assert actual_spec == expected_spec and actual_spec.find("spike")
    expected, actual = (generator.generate([SPEC, caption], 168, 2, seed=0, **CALENDAR) for generator in generators)
    assert_series_close(actual, expected)


def test_table_matches_pytorch(generator_export):
    captions = {"load": SPEC, "heat": "lags load by 2 hours"}
    expected, actual = (x.generate_df(captions, 96, 2, 0, labels=True, **CALENDAR) for x in generator_export[:2])
    pd.testing.assert_frame_equal(actual, expected, atol=0.05)
    assert np.flatnonzero(actual.heat_event == "spike").tolist() == [51, 96 + 51]


def test_graphs_are_loaded_on_first_use(generator_export):
    generator = OnnxGenerator(generator_export.directory, threads=1)
    loaded_attributes = vars(generator._pipeline.spec_networks)
    assert loaded_attributes["tokenizer"] is generator._pipeline.tokenizer
    assert not {"parser_session", "texture_session"} & loaded_attributes.keys()
    generator.generate(SPEC, 96)
    assert {"parser_session", "texture_session"} & loaded_attributes.keys() == {"texture_session"}


def test_parser_uses_its_own_word_list(generator_export, export_copy):
    remove_checksums(export_copy)
    words = (export_copy / "words.txt").read_text("utf-8").split()
    (export_copy / "words.txt").write_text("\n".join(words[:10] + words[:9:-1]), "utf-8")
    pipeline, expected = OnnxGenerator(export_copy, threads=1)._pipeline, (words.index("spike"),)
    assert pipeline.spec_networks.tokenizer.encode_word("spike") == expected != pipeline.tokenizer.encode_word("spike")


def test_parser_graph_stores_word_table_as_int8(generator_export):
    tensors = onnx.load(generator_export.directory / "parser.onnx").graph.initializer
    table = max(tensors, key=lambda tensor: np.prod(tensor.dims))
    assert table.data_type == onnx.TensorProto.INT8
    assert tuple(table.dims) == generator_export.torch.model.word_embedding.table.shape


def test_later_export_reuses_traced_graphs_with_its_own_hash(generator_export, tmp_path, monkeypatch):
    monkeypatch.setattr(exported_networks, "trace_module", lambda *_: pytest.fail("a graph was traced again"))
    exported_networks.write_spec_networks(tmp_path, "other hash")
    assert [onnx.load(path).doc_string for path in tmp_path.glob("*.onnx")] == ["other hash"] * 2


def test_missing_parser_is_an_error(export_copy):
    assert json.loads((export_copy / "config.json").read_text())["format_version"] == 2
    (export_copy / "parser.onnx").unlink()
    with pytest.raises(ValueError, match=r"cannot load parser\.onnx"):
        OnnxGenerator(export_copy).generate("rises", 8)


@pytest.mark.parametrize(
    "call",
    [
        lambda generator: generator.generate(SPEC, 96),
        lambda generator: generator.parse_caption("rises", 96),
        lambda generator: generator.generate("rises", 96, start="2025-03-03"),
        lambda generator: generator.generate("rises", 96, freq="h"),
    ],
    ids=["spec", "parse_caption", "start", "freq"],
)
def test_format_1_export_rejects_calls_that_need_parser(call):
    with pytest.raises(ValueError, match="export the model again"):
        call(OnnxGenerator(FORMAT_1_EXPORT, threads=1))


def test_format_1_export_still_takes_timestamp_options(tmp_path, capsys):
    directory = shutil.copytree(FORMAT_1_EXPORT, tmp_path / "export")
    command = ["generate", "rises", "--length", "2", "--model", str(directory), "--device", "cpu"]
    assert main([*command, "--start", "2025-03-03", "--freq", "D"]) == 0
    stdout, stderr = capsys.readouterr()
    assert ",2025-03-04," in stdout and "only sets timestamps" in stderr
    assert main([*command, "--explain"]) == 1 and "has no caption parser" in capsys.readouterr().err
