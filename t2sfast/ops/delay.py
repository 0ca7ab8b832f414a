"""The delay embedding, which turns a series into an image of overlapping windows, and its inverse."""

import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.linear_operator import InvertibleOperator, get_trailing_shape, run_transform, validate_positive_integer

_operator = InvertibleOperator(
    "delay_embed",
    "SymInt length, SymInt delay, SymInt dim, SymInt columns, bool average",
    lambda length, delay, dim, columns, average: ((length,), (dim, columns)),
)


def _compute_capacity(delay: int, dim: int, columns: int) -> int:
    return (columns - 1) * delay + dim


def _validate_sizes(op: str, length: int, delay: int, dim: int, columns: int) -> None:
    if delay > dim:
        raise ValueError(f"{op}: delay={delay} must not exceed dim={dim}, because points would be skipped")
    if length > _compute_capacity(delay, dim, columns):
        raise ValueError(
            f"{op}: length={length} exceeds the capacity of {_compute_capacity(delay, dim, columns)} points "
            f"for columns={columns}, dim={dim} and delay={delay}"
        )


def _run_embed_reference(x: Tensor, length: int, delay: int, dim: int, columns: int) -> Tensor:
    return F.pad(x, (0, _compute_capacity(delay, dim, columns) - length)).unfold(-1, dim, delay).mT.contiguous()


def delay_embed(x: Tensor, delay: int = 3, dim: int = 32, columns: int | None = None, backend: str = "auto") -> Tensor:
    """Embed a series in an image whose column i contains the `dim` points from `i * delay`, zero-padded at the end.

    Args:
        x: The series, of shape (..., time).
        delay: The offset between successive columns, at most `dim`. Default: 3.
        dim: The number of points in each column. Default: 32.
        columns: The number of columns. Default: None, for the minimum that contains every point.
        backend: "torch" for the PyTorch reference; "auto", "native" or "triton" for the kernel. Default: "auto".

    Returns:
        A tensor of shape (..., dim, columns).
    """
    (length,) = get_trailing_shape("delay_embed", x, "time")
    delay, dim = (
        validate_positive_integer("delay_embed", "delay", delay),
        validate_positive_integer("delay_embed", "dim", dim),
    )
    if columns is None:
        columns = (max(length - dim, 0) + delay - 1) // delay + 1
    columns = validate_positive_integer("delay_embed", "columns", columns)
    _validate_sizes("delay_embed", length, delay, dim, columns)
    return run_transform(
        "delay_embed", x, backend, _operator.apply_forward, _run_embed_reference, length, delay, dim, columns
    )


def overlap_add(image: Tensor, delay: int) -> Tensor:
    """(..., dim, columns) to (..., capacity): sums the pixels that have the same time index.

    Uses scatter_add, because index_add exports to an operator with a data race on duplicate indices in ONNX Runtime.
    """
    *batch_shape, dim, columns = image.shape
    time_indices = torch.arange(dim, device=image.device)[:, None] + delay * torch.arange(columns, device=image.device)
    pixels = image.flatten(-2)
    zeros = image.new_zeros(*batch_shape, _compute_capacity(delay, dim, columns))
    return zeros.scatter_add(-1, time_indices.ravel().expand_as(pixels), pixels)


def _run_unembed_reference(image: Tensor, length: int, delay: int, dim: int, columns: int) -> Tensor:
    return overlap_add(image, delay)[..., :length] / overlap_add(image.new_ones(dim, columns), delay)[:length]


def delay_unembed(image: Tensor, length: int, delay: int = 3, backend: str = "auto") -> Tensor:
    """Invert `delay_embed`, by averaging the pixels that have the same time index.

    Args:
        image: The embedding, of shape (..., dim, columns).
        length: The length of the series, at most `(columns - 1) * delay + dim`.
        delay: The offset between successive columns, at most `dim`. Default: 3.
        backend: "torch" for the PyTorch reference; "auto", "native" or "triton" for the kernel. Default: "auto".

    Returns:
        A tensor of shape (..., length).
    """
    dim, columns = get_trailing_shape("delay_unembed", image, "dim", "columns")
    length, delay = (
        validate_positive_integer("delay_unembed", "length", length),
        validate_positive_integer("delay_unembed", "delay", delay),
    )
    _validate_sizes("delay_unembed", length, delay, dim, columns)
    return run_transform(
        "delay_unembed", image, backend, _operator.apply_inverse, _run_unembed_reference, length, delay, dim, columns
    )
