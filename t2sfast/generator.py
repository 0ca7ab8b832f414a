"""`Generator`, and the package's `generate`, `compose` and `edit` functions, which run the bundled model."""

import copy
import inspect
from collections.abc import Callable, Iterable
from functools import cache, wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any, Concatenate

import torch
from numpy.typing import ArrayLike

from t2sfast.generation.base import BaseGenerator
from t2sfast.generation.pipeline import TorchPipeline
from t2sfast.models.t2s.convert_official import load_official_checkpoints
from t2sfast.models.t2s.model import T2S
from t2sfast.models.t2s.serialization import load_model, resolve_model_directory, save_model
from t2sfast.models.table.config import CONFIG_FILE as TABLE_CONFIG_FILE
from t2sfast.ops import Runtime, native
from t2sfast.utils.devices import Device, get_default_device, resolve_device
from t2sfast.utils.model_directory import PathLike, prefix_errors

if TYPE_CHECKING:
    from t2sfast.synthesis.model import TorchTableModel


class Generator(BaseGenerator):
    """Generates series from captions on PyTorch. An instance is thread-safe.

    Args:
        model: The network. It is moved to `device` in place. `from_pretrained` loads one.
        device, precision, backend: As in `from_pretrained`, with the same defaults.
    """

    _pipeline: TorchPipeline
    _table_model: "TorchTableModel | None"

    def __init__(self, model: T2S, device: Device = None, precision: str = "auto", backend: str = "auto") -> None:
        self.device = resolve_device(device)
        runtime = Runtime.resolve(self.device, "auto" if precision == "mixed" else precision, backend)
        if precision == "mixed" and runtime.backend != "native":
            raise ValueError(f"precision 'mixed' needs backend 'native', not {runtime.backend!r}")
        self.backend = runtime.backend
        has_fast_int8 = self.backend == "native" and native.get_isa() != "portable"
        mixed_precision = precision == "mixed" or (precision == "auto" and has_fast_int8)
        with torch.inference_mode(False):
            model = model.to(self.device, torch.float32)
        # The parameters' device has an index, whereas "cuda" alone would follow the current device.
        device = next(model.parameters()).device
        self._pipeline = TorchPipeline(model, runtime, device, mixed_precision, weights_frozen=False)

    @classmethod
    def from_pretrained(
        cls,
        source: PathLike | None = None,
        device: Device = None,
        precision: str = "auto",
        backend: str = "auto",
        *,
        revision: str | None = None,
    ) -> "Generator":
        """Load a saved model.

        Args:
            source: A model directory or a Hugging Face id. Default: the bundled model.
            device: A PyTorch device. Default: the GPU if there is one, except in a DataLoader worker.
            precision: "fp32", "bf16", "fp16" (GPU), or "int16", "mixed" or "int8" (CPU). Default: "auto", which
                selects one for the hardware.
            backend: "native" (CPU), "triton" (GPU) or "torch". Default: "auto", which selects the fastest one that
                runs on `device`.
            revision: The branch, tag or commit of a Hugging Face id. Default: None, for the main branch.
        """
        directory = resolve_model_directory(source, revision)
        generator = cls._from_owned_model(load_model(directory), device, precision, backend)
        if (directory / TABLE_CONFIG_FILE).exists():
            from t2sfast.synthesis.model import TorchTableModel  # imports pandas

            with prefix_errors(f"cannot load the model in {directory}"):
                pipeline = generator._pipeline
                generator._table_model = TorchTableModel.load(directory, pipeline.runtime, pipeline.device)
        return generator

    @classmethod
    def from_t2s(
        cls,
        dit_path: PathLike,
        vae_path: PathLike,
        device: Device = None,
        precision: str = "auto",
        backend: str = "auto",
        *,
        process: str | None = None,
    ) -> "Generator":
        """Load checkpoints of the official T2S code. The model takes embeddings: see `generate_from_embeddings`.

        Args:
            dit_path: The denoiser's checkpoint file.
            vae_path: The LA-VAE's checkpoint file.
            device, precision, backend: As in `from_pretrained`, with the same defaults.
            process: "flow" or "ddpm", the `--backbone` of the training run. It is an error if the weights show the
                other one. Default: None, which detects it from the weights, and selects "flow" if they show neither.
        """
        model = load_official_checkpoints(Path(dit_path), Path(vae_path), process)
        return cls._from_owned_model(model, device, precision, backend)

    @classmethod
    def from_scratch(
        cls,
        config: str = "compact",
        process: str = "flow",
        denoiser: str = "transformer",
        seed: int = 0,
        device: Device = None,
        precision: str = "auto",
        backend: str = "auto",
    ) -> "Generator":
        """Create an untrained model to `fit`.

        Args:
            config: "compact" (default) or "paper".
            process: "flow" (default) or "ddpm".
            denoiser: "transformer" (default) or "mlp".
            seed: The seed of the initial weights. Default: 0.
            device, precision, backend: As in `from_pretrained`, with the same defaults.
        """
        from t2sfast.training.initialization import create_model

        return cls._from_owned_model(create_model(config, process, denoiser, seed), device, precision, backend)

    @classmethod
    def _from_owned_model(cls, model: T2S, device: Device, precision: str, backend: str) -> "Generator":
        generator = cls(model, device, precision, backend)
        generator._pipeline.weights_frozen = True  # no other code has a reference to `model`
        return generator

    @property
    def precision(self) -> str:
        pipeline = self._pipeline
        return "mixed" if pipeline.mixed_precision and self.config.distilled_steps else pipeline.runtime.precision

    @property
    def model(self) -> T2S:
        """The network. A change to its weights takes effect in the next call."""
        self._pipeline.weights_frozen = False
        return self._pipeline.model

    def fit(
        self,
        captions: Iterable[str] | None,
        series: Iterable[ArrayLike],
        validation: tuple[Any, ...] | None = None,
        minutes: float = 5,
        steps: int | None = None,
        seed: int = 0,
        *,
        embeddings: ArrayLike | None = None,
        checkpoint: PathLike | None = None,
        progress: bool = False,
    ) -> "Generator":
        """Train on pairs of captions and series, in place. If training fails, the model is unchanged.

        Args:
            captions: One caption per row. It may be None if `embeddings` is set.
            series: One array of shape (length,) per row.
            validation: (captions, series), or (captions, series, embeddings) if `embeddings` is set. Default: none,
                and all rows are used for training.
            minutes: The training time, unless `steps` is set. Default: 5.
            steps: The number of optimizer steps per stage, for a reproducible run. Default: None.
            seed: The seed of the training run. Default: 0.
            embeddings: An array of shape (rows, 128), for a model that takes embeddings. Default: None.
            checkpoint: A directory from which an interrupted run resumes. Default: no checkpoints.
            progress: Whether to show a progress bar. Default: False.

        Returns:
            This generator.
        """
        from t2sfast.training.finetune import fit_model

        self._reject_official_ddpm("training")
        pipeline, data = self._pipeline, (captions, series, embeddings)
        runtime = pipeline.runtime.to_training_runtime()
        model = fit_model(
            pipeline.model, runtime, data, validation, minutes, steps, seed, checkpoint, progress=progress
        )
        self._pipeline = TorchPipeline(
            model, pipeline.runtime, pipeline.device, pipeline.mixed_precision, pipeline.weights_frozen
        )
        return self

    def fit_df(
        self,
        table: Any,
        lengths: int | Iterable[int] | None = None,
        minutes: float = 5,
        steps: int | None = None,
        seed: int = 0,
        *,
        checkpoint: PathLike | None = None,
        progress: bool = False,
        **read_options: Any,
    ) -> "Generator":
        """Learn a table without captions, in place, so that `generate_df` samples more of it.

        This replaces any table that was fitted before. It does not change what `generate` returns.

        Args:
            table: A wide or long DataFrame with up to 64 value columns, a file path, or a `Panel`.
            lengths: The lengths to be generated. The largest is the training window; others also work. Default: 48.
            minutes: The time limit, unless `steps` is set. A short table finishes sooner. Default: 5.
            steps: The number of optimizer steps, for a reproducible run. Default: None.
            seed, checkpoint, progress: As in `fit`, with the same defaults.
            **read_options: The keywords of `t2sfast.data.panel.panel_of`, or for a path those of `read_panel`.

        Returns:
            This generator.
        """
        from t2sfast.synthesis.dataset import load_panel
        from t2sfast.synthesis.training import fit_table_model

        panel, pipeline = load_panel(table, read_options), self._pipeline
        self._table_model = fit_table_model(
            panel,
            lengths,
            pipeline.runtime,
            pipeline.device,
            minutes=minutes,
            steps=steps,
            seed=seed,
            checkpoint=checkpoint,
            progress=progress,
        )
        return self

    def save_pretrained(self, folder: PathLike) -> None:
        """Write a model directory for `from_pretrained`.

        Args:
            folder: A new or empty directory, or a model directory to replace.
        """
        save_model(
            self._pipeline.model, Path(folder), write_files=self._table_model.save if self._table_model else None
        )

    def export_onnx(self, folder: PathLike) -> None:
        """Write a directory that `t2sfast.deploy.OnnxGenerator` runs without PyTorch. Requires the `onnx` extra.

        Args:
            folder: A new or empty directory, or an ONNX export to replace.
        """
        self._reject_official_ddpm("ONNX export")
        from t2sfast.deploy.export.exporter import export_generator

        with torch.inference_mode(False):
            model = copy.deepcopy(self._pipeline.model).cpu()
        export_generator(model, type(self)(model, "cpu", "fp32", "torch"), self._table_model, folder)

    def _reject_official_ddpm(self, feature: str) -> None:
        if self.config.dit.official_ddpm:
            raise ValueError(
                f"{feature} does not support the schedule and stochastic sampler of an official DDPM checkpoint; "
                "such a model can generate on PyTorch, and be saved with save_pretrained"
            )


@cache
def _load_bundled_generator(device: torch.device) -> Generator:
    return Generator.from_pretrained(device=device)


def _bind_to_bundled_generator[**Arguments, Result](
    method: Callable[Concatenate[Generator, Arguments], Result],
) -> Callable[Arguments, Result]:
    @wraps(method, assigned=("__name__", "__doc__"))
    def call_method(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        return method(_load_bundled_generator(get_default_device()), *args, **kwargs)

    signature = inspect.signature(method)
    call_method.__signature__ = signature.replace(parameters=list(signature.parameters.values())[1:])  # type: ignore[attr-defined]
    call_method.__qualname__ = method.__name__  # pickle looks a function up by this name, e.g. for a process pool
    return call_method


generate = _bind_to_bundled_generator(Generator.generate)
generate_df = _bind_to_bundled_generator(Generator.generate_df)
parse_caption = _bind_to_bundled_generator(Generator.parse_caption)
compose = _bind_to_bundled_generator(Generator.compose)
edit = _bind_to_bundled_generator(Generator.edit)
