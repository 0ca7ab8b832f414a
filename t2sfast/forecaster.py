"""`Forecaster`: loading, fitting and saving forecasters in PyTorch. `predict` is inherited from forecasting/base.py."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from t2sfast.forecasting import paper
from t2sfast.forecasting.base import MAX_CONTEXT, MAX_HORIZON, BaseForecaster
from t2sfast.forecasting.engine import Engine
from t2sfast.forecasting.history import History
from t2sfast.forecasting.legacy.torch_engine import LegacyTorchEngine
from t2sfast.forecasting.paper_engine import PaperEngine
from t2sfast.forecasting.preprocessing import is_series_list, is_tabular, mask_outliers, to_matrix
from t2sfast.forecasting.serialization import (
    BUNDLED_DIRECTORY,
    FORECASTER_FORMAT,
    LEGACY_KIND,
    PAPER_KIND,
    PRETRAINED_KIND,
)
from t2sfast.forecasting.torch_engine import TorchEngine
from t2sfast.forecasting.training.finetune import FinetuneOptions, finetune_model
from t2sfast.models.mrcdm.paper_config import PaperArchitecture, PaperConfig
from t2sfast.utils.devices import Device, resolve_device
from t2sfast.utils.model_directory import PathLike, read_kind
from t2sfast.utils.validation import resolve_seed, validate_float, validate_integer

MIN_OBSERVED_POINTS = 8
MAX_VARIABLES = 2048
PAPER_CONTEXT = 96
ENGINE_CLASSES: dict[str, type[Engine]] = {"pretrained": TorchEngine, "paper": PaperEngine}


class Forecaster(BaseForecaster):
    """A probabilistic forecaster based on MR-CDM. The default one is pretrained, and needs no fit.

    Args:
        horizon: The default number of points to forecast, and the number to fit for, from 1 to 2,048. Default: None,
            which means the number of future rows, or else 96.
        context: The maximum number of history points that the model reads, from 2 to 10,080. Default: None, which
            means 10,080, or 96 for the paper's model.
        device: A PyTorch device or its name. Default: None, which selects a GPU if there is one.
        config: "pretrained", or "paper" for MR-CDM as published, which must be fitted. Default: "pretrained".
        architecture: The sizes and ablation switches of the paper's model. Default: None, which means as published.
    """

    def __init__(
        self,
        horizon: int | None = None,
        context: int | None = None,
        device: Device = None,
        *,
        config: str = "pretrained",
        architecture: PaperArchitecture | None = None,
    ) -> None:
        if config not in ENGINE_CLASSES:
            raise ValueError(f"unknown config {config!r}: choose from {', '.join(ENGINE_CLASSES)}")
        if architecture is not None and config != "paper":
            raise ValueError("architecture needs config='paper', because the pretrained model's sizes are fixed")
        if config == "paper":
            context = validate_integer(PAPER_CONTEXT if context is None else context, "context", 2, MAX_HORIZON)
        super().__init__(horizon, MAX_CONTEXT if context is None else context)
        self.device = resolve_device(device)
        if self.device.type == "cuda" and not torch.cuda.is_available():
            raise ValueError(f"device '{device}' was requested, but PyTorch finds no CUDA GPU")
        self.engine_class, self.architecture = ENGINE_CLASSES[config], architecture  # of the model that `fit` trains
        self._engine: Engine | None = None

    @property
    def engine(self) -> Engine:
        if self._engine is None and self.engine_class is PaperEngine:
            raise ValueError("this forecaster has not been fitted: call fit, or load one with from_pretrained")
        self._engine = self._engine or self._load_bundled_engine()
        return self._engine

    def _load_bundled_engine(self) -> TorchEngine:
        with FORECASTER_FORMAT.read(BUNDLED_DIRECTORY, PRETRAINED_KIND) as config:
            return TorchEngine.load(BUNDLED_DIRECTORY, config | {"context": self.context}, self.device)

    def fit(
        self,
        y: Any,
        validation: Any = None,
        minutes: float = 5,
        seed: int = 0,
        *,
        steps: int | None = None,
        drop_outliers: bool = False,
        progress: bool = False,
        **read_options: Any,
    ) -> "Forecaster":
        """Fine-tune in place, keeping the current weights if they validate better. The paper's model starts anew.

        Args:
            y: An array of shape (time,) or (time, variables) with NaN for missing values, a list of related series,
                or a DataFrame or Series.
            validation: Later data in the same form as `y`. Default: None, which holds out the end of each series.
            minutes: The time limit. Small data sets finish sooner. Default: 5.
            seed: The seed of training. Default: 0.
            steps: The number of training steps, which overrides `minutes` and makes the fit reproducible.
                Default: None, which derives it from the amount of data.
            drop_outliers: Whether to treat values over three standard deviations from the mean as missing.
                Default: False.
            progress: Whether to show progress bars. Default: False.
            **read_options: For a DataFrame: the keywords of `t2sfast.data.panel.panel_of`; `future`, `covariates` and
                `holidays`, as in `predict_df`; and `joint=True` to read the columns as variables of one series.

        Returns:
            This forecaster.
        """
        deadline = time.monotonic() + 60 * validate_float(minutes, "minutes", 0, 1e6)
        steps, seed = None if steps is None else validate_integer(steps, "steps", 0), resolve_seed(seed)
        if read_options and not is_tabular(y):
            raise TypeError(f"fit got the keyword {next(iter(read_options))!r}; extra keywords need a DataFrame as y")
        series, columns = self._read_series(y, "y", None, read_options, drop_outliers)
        held_out = None
        if validation is not None:
            held_out = self._read_series(validation, "validation", columns, read_options, drop_outliers)[0]
            if (count := len(held_out[0].values)) != len(series[0].values):
                raise ValueError(f"validation has {count} variables, but y has {len(series[0].values)}")
        with torch.inference_mode(False):  # as a decorator, it would be the location of the warnings about the data
            self._engine = self._train_engine(
                series, held_out, FinetuneOptions(self.horizon, self.context, deadline, steps, seed, progress)
            )
        self.columns, self.has_own_horizon = columns, self.has_own_horizon or not self._engine.is_pretrained
        return self

    def _train_engine(
        self, series: list[History], validation: list[History] | None, options: FinetuneOptions
    ) -> Engine:
        if self.engine_class is TorchEngine:
            start = self._engine if isinstance(self._engine, TorchEngine) else self._load_bundled_engine()
            return TorchEngine(finetune_model(start.model, series, validation, options), self.context, self.device)
        model = paper.fit_paper_model(
            PaperConfig(self.horizon, self.context, len(series[0].values), self.architecture or PaperArchitecture()),
            [item.values for item in series],
            [item.values for item in validation] if validation else None,
            device=self.device,
            seed=options.seed,
            steps=options.steps,
            seconds=max(options.deadline - time.monotonic(), 0),
            progress=options.progress,
        )
        return PaperEngine(model)

    def _read_series(
        self, y: Any, name: str, columns: list[str] | None, read_options: dict[str, Any], drop_outliers: bool
    ) -> tuple[list[History], list[str] | None]:
        """Return the series and their column names. A DataFrame in a list is one multivariate series."""
        is_list = is_series_list(y) or (isinstance(y, list) and any(isinstance(item, History) for item in y))
        series = list[History]()
        for index, item in enumerate(y if is_list else [y]):
            if is_tabular(item):
                from t2sfast.forecasting.dataframes import read_training_segments

                options = read_options | {"joint": item.ndim > 1} if is_list else read_options
                if columns and item.ndim > 1:
                    options = options | ({"columns": columns} if options.get("joint") else {"default_columns": columns})
                prefix, horizon = "" if name == "y" else f"{name}: ", self.horizon if self.has_own_horizon else None
                segments, names = read_training_segments(
                    item, self.engine_class, horizon, warning_prefix=prefix, **options
                )
                series += [segment.to_history(0, segment.end - segment.start) for segment in segments]
                columns = names if item.ndim > 1 or not is_list else columns
            else:
                series.append(
                    item
                    if isinstance(item, History)
                    else History(to_matrix(item, f"{name}[{index}]" if is_list else name))
                )
            if (count := len(series[-1].values)) != len(series[0].values):
                raise ValueError(f"{name}[{index}] has {count} variables, but {name}[0] has {len(series[0].values)}")
        _validate_sizes(series, name)
        return [replace(item, values=mask_outliers(item.values)) if drop_outliers else item for item in series], columns

    def save_pretrained(self, folder: PathLike) -> None:
        """Save the forecaster atomically.

        Args:
            folder: The output directory. It must be new, empty or a saved forecaster, which is replaced.
        """
        self.engine.save(folder, self.get_config())

    @classmethod
    def from_pretrained(cls, folder: PathLike | None = None, device: Device = None) -> "Forecaster":
        """Load the bundled forecaster, or a saved one.

        Args:
            folder: A directory that `save_pretrained` wrote. Default: None, which means the bundled forecaster.
            device: A PyTorch device or its name. Default: None, which selects a GPU if there is one.

        Returns:
            A forecaster that is ready to predict.
        """
        directory = BUNDLED_DIRECTORY if folder is None else Path(folder).expanduser()
        if (kind := read_kind(directory)) == PAPER_KIND:
            model, columns = paper.load_paper_model(directory)
            sizes = model.config
            forecaster = cls(sizes.horizon, sizes.context, device, config="paper", architecture=sizes.architecture)
            forecaster._engine, forecaster.columns = PaperEngine(model.to(forecaster.device)), columns
            return forecaster
        with FORECASTER_FORMAT.read(directory, LEGACY_KIND if kind == LEGACY_KIND else PRETRAINED_KIND) as config:
            forecaster = cls(config["horizon"], config["context"], device)
            load_engine = LegacyTorchEngine.load if kind == LEGACY_KIND else TorchEngine.load
            forecaster._engine, forecaster.columns = (
                load_engine(directory, config, forecaster.device),
                config["columns"],
            )
        return forecaster

    def export_onnx(self, folder: PathLike) -> None:
        """Export the forecaster for `t2sfast.deploy.OnnxForecaster`, which runs without PyTorch.

        Args:
            folder: The output directory. It must be new, empty or an earlier export, which is replaced.
        """
        from t2sfast.deploy.export.forecaster import export_forecaster

        export_forecaster(self.engine, self.get_config(), folder)


def _validate_sizes(series: list[History], name: str) -> None:
    if (variable_count := len(series[0].values)) > MAX_VARIABLES:
        raise ValueError(
            f"{name} has {variable_count:,} variables, and the limit is {MAX_VARIABLES:,}; "
            "time is the first axis, and several series must be passed as a list"
        )
    observed_counts = np.max([(~np.isnan(item.values)).sum(1) for item in series], 0)
    if observed_counts.min() < MIN_OBSERVED_POINTS:
        label = f"variable {observed_counts.argmin()} of {name}" if variable_count > 1 else name
        raise ValueError(
            f"fitting needs a series with {MIN_OBSERVED_POINTS} known values, and {label} has {observed_counts.min()}"
        )
