"""The short-time Fourier transform with a centred Hann window and reflect padding, and its inverse."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from t2sfast.ops.delay import overlap_add
from t2sfast.ops.linear_operator import (
    InvertibleOperator,
    Parameters,
    get_trailing_shape,
    run_transform,
    validate_positive_integer,
)

_KERNEL_FFT_SIZES = tuple(2**exponent for exponent in range(2, 11))  # up to kMaxFftSize in csrc/common/stft.h


class _StftOperator(InvertibleOperator):
    def get_workspace_size(self, transposed: bool, parameters: Parameters) -> int:
        _, n_fft, _, frames, _ = parameters
        return n_fft * frames if transposed else 0


_operator = _StftOperator(
    "stft",
    "SymInt length, SymInt n_fft, SymInt hop, SymInt frames, bool inverse",
    lambda length, n_fft, hop, frames, inverse: ((length,), (2, n_fft // 2 + 1, frames)),
)


def _create_window(n_fft: int, like: Tensor) -> Tensor:
    return torch.hann_window(n_fft, dtype=like.dtype, device=like.device)


def _build_dft_matrices(n_fft: int, like: Tensor) -> tuple[Tensor, Tensor]:
    """The windowed DFT matrix and its inverse, (2 * bins, n_fft) each. Export uses them because ONNX has no istft."""
    window, bins = np.hanning(n_fft + 1)[:-1], np.eye(n_fft // 2 + 1)
    forward, inverse = np.fft.rfft(np.diag(window)).T, np.fft.irfft(np.concatenate([bins, 1j * bins])) * window
    return like.new_tensor(np.concatenate([forward.real, forward.imag])), like.new_tensor(inverse)


def _run_stft_reference(x: Tensor, length: int, n_fft: int, hop: int, frames: int) -> Tensor:
    shape = *x.shape[:-1], 2, n_fft // 2 + 1, frames
    if torch.compiler.is_exporting():
        windows = F.pad(x.reshape(-1, 1, length), (n_fft // 2, n_fft // 2), "reflect").unfold(-1, n_fft, hop)
        return F.linear(windows, _build_dft_matrices(n_fft, x)[0]).mT.reshape(shape)
    if x.numel() == 0:  # torch.stft rejects an empty batch
        return x.reshape(shape).clone()
    spectrum = torch.stft(x.reshape(-1, length), n_fft, hop, window=_create_window(n_fft, x), return_complex=True)
    return torch.view_as_real(spectrum).permute(0, 3, 1, 2).contiguous().view(shape)


def stft(x: Tensor, n_fft: int = 64, hop: int = 16, backend: str = "auto") -> Tensor:
    """Compute `torch.stft` with a periodic Hann window, `center=True`, reflect padding and no normalization.

    Args:
        x: The series, of shape (..., time), with time > n_fft // 2.
        n_fft: The frame size, which must be even. Default: 64.
        hop: The offset between successive frames, at most `n_fft`. Default: 16.
        backend: "torch" for the PyTorch reference; "auto", "native" or "triton" for the kernel. Default: "auto".

    Returns:
        The real and imaginary parts, of shape (..., 2, n_fft // 2 + 1, time // hop + 1).
    """
    (length,) = get_trailing_shape("stft", x, "time")
    n_fft, hop = validate_positive_integer("stft", "n_fft", n_fft), validate_positive_integer("stft", "hop", hop)
    if n_fft % 2:
        raise ValueError(f"stft: n_fft must be even, so that istft can infer it from the bin count, not {n_fft}")
    if hop > n_fft:
        raise ValueError(f"stft: hop={hop} must not exceed n_fft={n_fft}, because points would be skipped")
    if length <= n_fft // 2:
        raise ValueError(f"stft: reflect padding needs more than n_fft / 2 = {n_fft // 2} points, not {length}")
    kernel = _operator.apply_forward if n_fft in _KERNEL_FFT_SIZES else None
    return run_transform("stft", x, backend, kernel, _run_stft_reference, length, n_fft, hop, length // hop + 1)


def _run_istft_reference(spectrum: Tensor, length: int, n_fft: int, hop: int, frames: int) -> Tensor:
    shape = *spectrum.shape[:-3], length
    if torch.compiler.is_exporting():
        windows = spectrum.flatten(-3, -2).mT @ _build_dft_matrices(n_fft, spectrum)[1]
        weights = spectrum.new_tensor(np.hanning(n_fft + 1)[:-1, None] ** 2).expand(-1, frames)
        crop = slice(n_fft // 2, n_fft // 2 + length)
        return overlap_add(windows.mT, hop)[..., crop] / overlap_add(weights, hop)[crop]
    if spectrum.numel() == 0:
        return spectrum.reshape(shape).clone()
    real, imaginary = spectrum.reshape(-1, *spectrum.shape[-3:]).unbind(1)
    # The DC and Nyquist bins of a real series are real. cuFFT's result is undefined if they have an imaginary part.
    imaginary = F.pad(imaginary[:, 1:-1], (0, 0, 1, 1))
    x = torch.istft(torch.complex(real, imaginary), n_fft, hop, window=_create_window(n_fft, spectrum), length=length)
    return x.reshape(shape)


def istft(spectrum: Tensor, length: int, hop: int = 16, backend: str = "auto") -> Tensor:
    """Invert `stft`, as `torch.istft` does with `n_fft = 2 * (bins - 1)`.

    Args:
        spectrum: The real and imaginary parts, of shape (..., 2, bins, frames). The imaginary parts of the first and
            last bins are ignored.
        length: The length of the series, at most `(frames - 1) * hop + n_fft // 2`.
        hop: The offset between successive frames, less than `n_fft`. Default: 16.
        backend: "torch" for the PyTorch reference; "auto", "native" or "triton" for the kernel. Default: "auto".

    Returns:
        A tensor of shape (..., length).
    """
    component_count, bins, frames = get_trailing_shape("istft", spectrum, "2", "bins", "frames")
    length, hop, n_fft = (
        validate_positive_integer("istft", "length", length),
        validate_positive_integer("istft", "hop", hop),
        2 * (bins - 1),
    )
    if component_count != 2 or bins < 2:
        raise ValueError(
            f"istft: expected shape (..., 2, bins, frames) with 2 bins or more, not {tuple(spectrum.shape)}"
        )
    if hop >= n_fft:
        raise ValueError(f"istft: hop={hop} must be less than n_fft={n_fft}, so that the Hann windows overlap")
    max_length = (frames - 1) * hop + n_fft // 2
    if length > max_length:
        raise ValueError(
            f"istft: length={length} exceeds the {max_length} points covered by {frames=}, {n_fft=} and {hop=}"
        )
    kernel = _operator.apply_inverse if n_fft in _KERNEL_FFT_SIZES else None
    return run_transform("istft", spectrum, backend, kernel, _run_istft_reference, length, n_fft, hop, frames)
