"""Infer for a user's pairs the labels that corpus examples have: number roles, normalization and periodicity."""

from copy import deepcopy
from random import Random

import numpy as np
import torch

from t2sfast.captions.analysis.period import find_period
from t2sfast.captions.corpus.dataset import set_periodicity
from t2sfast.captions.corpus.example import Example
from t2sfast.models.t2s.batch_layout import PackedLayout
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.normalization import compute_center_and_scale
from t2sfast.models.t2s.token_batch import TokenBatch
from t2sfast.ops.runtime import Runtime
from t2sfast.tokenization.number_roles import Role
from t2sfast.training.dataloader import MAX_NORMALIZED_VALUE
from t2sfast.training.dataset import PairDataset


def verify_roles(roles: np.ndarray, numbers: np.ndarray, series: np.ndarray) -> np.ndarray:
    """Return `roles`, with `Role.OTHER` for each number whose implied normalization does not fit `series`."""
    low, high = series.min(), series.max()
    margin = high - low + 0.05 * max(abs(low), abs(high))
    is_value = (roles == Role.VALUE) & (numbers >= low - margin) & (numbers <= high + margin)
    is_size = (roles == Role.SIZE) & (np.abs(numbers) <= 4 * (high - low))
    if is_value.any():
        values, size = numbers[is_value], np.abs(numbers[is_size]).max(initial=0)
        center, scale = compute_center_and_scale(values.min(), values.max(), size, np)
        if np.abs(series - center).max() <= MAX_NORMALIZED_VALUE * scale:
            return np.where(np.isin(roles, (Role.VALUE, Role.SIZE)) & ~is_value & ~is_size, Role.OTHER, roles)
    return np.where(np.isin(roles, (Role.VALUE, Role.SIZE, Role.PERCENT)), Role.OTHER, roles)


def _infer_period(roles: np.ndarray, numbers: np.ndarray, series: np.ndarray) -> float | None:
    if (periods := numbers[(roles == Role.PERIOD) & (numbers >= 2)]).size:
        return float(periods.max())
    if (cycle_counts := numbers[(roles == Role.CYCLES) & (numbers >= 1) & (2 * numbers <= len(series))]).size:
        return len(series) / float(cycle_counts.max())
    # Positions in the caption determine the phase, which would conflict with a sampled periodicity's random phase.
    period = None if Role.POSITION in roles else find_period(series)
    return period and round(period)


class PseudoLabeler:
    """Uses a copy of the model's tagger, so that the labels do not change while the tagger is trained."""

    def __init__(self, model: T2S, runtime: Runtime) -> None:
        self.model, self.runtime, self.tagger = model, runtime, deepcopy(model.encoder.tagger)

    @torch.no_grad()
    def label_rows(self, dataset: PairDataset, rows: np.ndarray) -> tuple[list[Example], np.ndarray]:
        """Return the examples, and for each one whether `verify_roles` changed the tagger's prediction."""
        word_embedding, captions = self.model.word_embedding, [dataset.captions[row] for row in rows]
        tokens, device = word_embedding.tokenizer(captions), word_embedding.table.device
        text = TokenBatch.from_tokens(tokens, device)
        layout = PackedLayout(self.model.config.grid, [len(dataset.series[row]) for row in rows], None, device)
        predictions = self.tagger(word_embedding(text.ids), text, layout, self.runtime).argmax(1).cpu().numpy()
        arrays, boundaries = (predictions, tokens.numbers, text.is_number.cpu().numpy()), tokens.lengths.cumsum()[:-1]
        examples, is_corrected = [], []
        for row, caption, predicted_roles, numbers, mask in zip(
            rows.tolist(), captions, *(np.split(array, boundaries) for array in arrays), strict=True
        ):
            series, numbers = dataset.series[row].astype(np.float64), numbers[mask]
            roles = verify_roles(predicted_roles[mask], numbers, series)
            is_corrected.append((roles != predicted_roles[mask]).any())
            if Role.VALUE not in roles:
                series = (series - series.min()) / np.ptp(series) if np.ptp(series) else np.full_like(series, 0.5)
            examples.append(Example(caption, series, (0, len(series)), roles=roles.tolist()))
            set_periodicity(examples[-1], _infer_period(roles, numbers, series), roles.tolist(), Random(row))
        return examples, np.array(is_corrected)
