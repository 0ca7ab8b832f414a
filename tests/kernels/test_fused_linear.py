import pytest
import torch
from torch import nn

from t2sfast.ops.fused_linear import fused_linear


@pytest.mark.parametrize(
    ("token_count", "in_features", "out_features", "option_name", "precision"),
    [
        (128, 128, 4, "norm", "fp32"),
        (67, 30, 21, "norm", "fp32"),
        (70, 8, 192, "residual", "fp32"),
        (1, 19, 70, "residual", "fp32"),
        (3, 128, 130, None, "fp16"),
        (0, 8, 192, "residual", "fp32"),
    ],
)
@torch.no_grad()
def test_matches_float64(
    device: torch.device, token_count: int, in_features: int, out_features: int, option_name: str | None, precision: str
) -> None:
    torch.manual_seed(0)
    layer, norm = nn.Linear(in_features, out_features, bias=token_count != 1), nn.LayerNorm(in_features)
    for parameter in norm.parameters():
        parameter.normal_()
    x, residual = torch.randn(in_features, token_count).T + 2, torch.randn(token_count, out_features)

    def run_backend(backend: str, dtype: torch.dtype) -> torch.Tensor:
        layer.to(device, dtype)
        options = {"norm": norm.to(device, dtype), "residual": residual.to(device, dtype)}
        selected_options = {option_name: options[option_name]} if option_name else {}
        return fused_linear(
            x.to(device, dtype), layer.weight, layer.bias, backend, precision, **selected_options
        ).float()

    tolerance = 1e-5 if precision == "fp32" else 4e-3
    torch.testing.assert_close(
        run_backend("triton", torch.float32), run_backend("torch", torch.float64), atol=tolerance, rtol=0
    )


def test_gradients_and_invalid_shapes_use_pytorch(device: torch.device) -> None:
    layer, x = nn.Linear(4, 3).to(device), torch.ones(2, 5, device=device)
    assert fused_linear(x[:, :4], layer.weight, layer.bias, "triton").requires_grad
    with torch.no_grad(), pytest.raises(RuntimeError, match="shapes"):
        fused_linear(x, layer.weight, layer.bias, "triton")
