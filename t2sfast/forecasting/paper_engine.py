"""The paper's model as an `Engine`."""

from itertools import chain, islice
from typing import Any

import numpy as np

from t2sfast.forecasting import paper
from t2sfast.forecasting.engine import Engine, compute_noise_key
from t2sfast.forecasting.history import History
from t2sfast.models.mrcdm.paper_model import PaperMRCDM
from t2sfast.utils.model_directory import PathLike
from t2sfast.utils.validation import RowError


class PaperEngine(Engine):
    min_length = 1

    def __init__(self, model: PaperMRCDM) -> None:
        self.model, self.max_horizon, self.variable_count = model, model.config.horizon, model.config.variable_count

    def sample_paths(
        self, histories: list[History], horizon: int, sample_count: int, seed: int, marginals_only: bool
    ) -> list[np.ndarray]:
        for row, history in enumerate(histories):
            if np.isnan(history.values).all(1).any():
                raise RowError(row, "the history needs a known value of each variable, and has 0")
        series = [part for item in histories for part in np.split(item.values, len(item.values) // self.variable_count)]
        keys = [compute_noise_key(values[:, -self.model.config.context :]) for values in series]
        paths = chain.from_iterable(
            paper.sample_paper_paths(self.model, series, keys, sample_count, seed) if series else ()
        )
        return [np.stack(list(islice(paths, len(history.values))))[..., :horizon] for history in histories]

    def save(self, directory: PathLike, config: dict[str, Any]) -> None:
        paper.save_paper_model(self.model, directory, config["columns"])
