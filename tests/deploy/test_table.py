import json

import numpy as np
import torch

from t2sfast import Generator
from t2sfast.deploy import OnnxGenerator
from t2sfast.deploy.export.table import write_table_model
from tests.support.tables import create_table


def test_exported_table_model_gives_the_same_table(generator_export, export_copy):
    generator = Generator(generator_export.torch.model, "cpu", "fp32").fit_df(create_table(), lengths=13, steps=1)
    weight = generator._table_model.network.unembed.weight
    weight.data.normal_(std=0.05, generator=torch.Generator().manual_seed(0))
    config = json.loads((export_copy / "config.json").read_text())
    write_table_model(generator._table_model, export_copy, config["stamp"])
    (export_copy / "config.json").write_text(json.dumps(config | {"has_table": True}))

    actual, expected = (x.generate_df(length=30, samples=5, seed=0) for x in (OnnxGenerator(export_copy), generator))
    assert list(actual) == list(expected) and actual.ds.equals(expected.ds)
    np.testing.assert_allclose(actual[["load", "heat"]], expected[["load", "heat"]], atol=0.11)
