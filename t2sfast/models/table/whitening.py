"""A linear map between windows and white noise: one matrix across the columns for each cosine frequency.

It is symmetric up to a scale per column, so each whitened value stays close to its own point and column. The functions
take NumPy arrays, and `apply_spectral_matrices` also takes tensors. This module must not import PyTorch.
"""

from typing import Any

import numpy as np

# Relative to a column's variance, and to its variance at one frequency. A constant or redundant column has none.
MIN_VARIANCE, MIN_EIGENVALUE = 1e-8, 1e-5


def build_cosine_basis(length: int) -> np.ndarray:
    """Return the orthonormal DCT-II matrix, of shape (frequencies, length)."""
    indices = np.arange(length)
    basis = np.cos(np.pi * indices[:, None] * (indices + 0.5) / length)
    return basis / np.linalg.norm(basis, axis=1, keepdims=True)


def fit_coloring_matrices(windows: np.ndarray) -> np.ndarray:
    """Return (frequencies, columns, columns) that map white noise to the second moments of `windows`.

    `windows` is (count, length, columns). The inverse matrices whiten it.
    """
    coefficients = (build_cosine_basis(windows.shape[1]) @ windows).swapaxes(0, 1)
    covariances = coefficients.mT @ coefficients / len(windows) + MIN_VARIANCE * np.eye(windows.shape[2])
    scales = np.sqrt(np.diagonal(covariances, axis1=1, axis2=2))[:, None]
    eigenvalues, eigenvectors = np.linalg.eigh(covariances / scales / scales.mT)
    roots = np.sqrt(eigenvalues.clip(MIN_EIGENVALUE))[:, None]
    return (eigenvectors * roots) @ eigenvectors.mT * scales


def apply_spectral_matrices(windows: Any, matrices: Any, basis: Any) -> Any:
    """Multiply each frequency of `windows` (count, length, columns) by its matrix. `matrices.mT` gives the adjoint."""
    coefficients = (basis @ windows).swapaxes(0, 1)
    return basis.T @ (coefficients @ matrices).swapaxes(0, 1)
