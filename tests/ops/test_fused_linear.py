"""The native `fused_linear` kernel against a float64 reference."""

import pytest
import torch
from torch import nn

from t2sfast.ops.fused_linear import fused_linear


@pytest.mark.usefixtures("isa", "threads")
@pytest.mark.parametrize("threads", [2], indirect=True)
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-5), ("int16", 3e-3), ("int8", 3e-3), ("bf16", 4e-2)])
@pytest.mark.parametrize(
    ("token_count", "taps", "channels", "out_features", "option_names", "activation"),
    [
        (128, 1, 128, 64, "bias", None),
        (1, 1, 130, 4611, "bias", "silu"),
        (67, 1, 30, 21, "norm residual", None),
        (301, 3, 33, 70, "index residual bias", "relu"),
        (5, 1, 19, 1, "index norm", None),
        (0, 1, 8, 5, "residual", None),
    ],
)
@torch.no_grad()
def test_matches_float64(token_count, taps, channels, out_features, option_names, activation, precision, tolerance):
    generator, in_features = torch.Generator().manual_seed(0), taps * channels
    row_count = 11 if "index" in option_names else token_count
    shapes = (
        (row_count, channels),
        (out_features, in_features),
        (out_features,),
        (token_count, out_features),
        (in_features,),
        (in_features,),
    )
    x, weight, bias, residual, norm_weight, norm_bias = (torch.randn(shape, generator=generator) for shape in shapes)
    norm, index = nn.LayerNorm(in_features), torch.randint(row_count + 1, (token_count, taps), generator=generator)
    norm.load_state_dict({"weight": norm_weight, "bias": norm_bias})

    def run_backend(backend, dtype):
        options = {"norm": norm.to(dtype), "residual": residual.to(dtype), "index": index}
        selected_options = {name: value for name, value in options.items() if name in option_names}
        layer = weight.to(dtype) * in_features**-0.5, bias.to(dtype) if "bias" in option_names else None
        return fused_linear(x.to(dtype), *layer, backend, precision, **selected_options, activation=activation).float()

    torch.testing.assert_close(
        run_backend("native", torch.float32), run_backend("torch", torch.float64), atol=tolerance, rtol=0
    )


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("in_features", [2, 5, 192])
@torch.no_grad()
def test_int16_accumulator_does_not_overflow(in_features):
    """Operands have the maximum magnitude for their quantization scale, with equal and with opposite signs."""
    rows = torch.cat(
        [torch.eye(in_features)[:4], torch.ones(1, in_features), torch.ones(in_features, in_features).tril()[:4]]
    )
    rows = torch.cat([rows, -rows]) / torch.cat([rows, rows]).norm(dim=1, keepdim=True)
    torch.testing.assert_close(fused_linear(rows, rows, None, "native", "int16"), rows @ rows.T, atol=1e-3, rtol=0)


@pytest.mark.usefixtures("isa")
@torch.no_grad()
def test_single_token_is_bitwise_equal_to_batched_token():
    generator = torch.Generator().manual_seed(0)
    x, weight, bias = (torch.randn(shape, generator=generator) for shape in ((3, 131), (77, 131), (77,)))
    assert torch.equal(*(fused_linear(rows, weight, bias, "native", "int16")[0] for rows in (x, x[:1])))


def test_gradients_broadcasting_and_invalid_shapes_use_pytorch():
    weight, x = torch.ones(3, 4, requires_grad=True), torch.ones(2, 5)
    assert fused_linear(x[:, :4], weight, None, "native").requires_grad
    with torch.no_grad():
        assert (fused_linear(x[:, :4], weight, None, "native", residual=torch.ones(3)) == 5).all()
        with pytest.raises(RuntimeError, match="shapes"):
            fused_linear(x, weight, None, "native")
