"""`evaluate`, which scores a generator on held-out pairs, or a table model against its table."""

from typing import Any

import pandas as pd

from t2sfast.data.messages import InputError, Option
from t2sfast.data.pairs import Pairs, read_pairs
from t2sfast.data.panel import Panel
from t2sfast.evaluation.pair_evaluator import evaluate_pairs
from t2sfast.evaluation.result import EvaluationResult
from t2sfast.evaluation.table_evaluator import evaluate_table
from t2sfast.generation.base import BaseGenerator
from t2sfast.generation.rendering import is_fine_tuned
from t2sfast.generator import Generator
from t2sfast.synthesis.dataset import load_panel
from t2sfast.utils.validation import resolve_seed, validate_integer


def evaluate(
    generator: BaseGenerator,
    pairs: Any,
    split: str = "test",
    windows: int | None = None,
    seed: int = 0,
    steps: int | None = None,
    guidance: float | None = None,
    solver: str | None = None,
    *,
    length: int | None = None,
    held_out: Any = None,
    untuned: bool = True,
    progress: bool = False,
    **read_options: Any,
) -> EvaluationResult:
    """Compare generated windows with real ones, and give a verdict. docs/evaluation.md defines the metrics.

    Args:
        generator: A `Generator` or an `OnnxGenerator`.
        pairs: A `Pairs`, or the path of a pair file. It needs rows in both "train" and `split`. After `fit_df`: the
            table that was fitted, as a DataFrame, a path or a `Panel`.
        split: The pairs to score: "test" (default) or "validation".
        windows: The maximum number of windows to score per length. Default: 500, or 32 for the paper's network, and
            fewer if they would exceed 2**20 points. For a table: 1,000.
        seed: Seeds the choice of windows and the noise. Default: 0.
        steps: Solver steps. Default: the model's. Setting `steps`, `guidance` or `solver` selects the full model
            instead of the distilled one.
        guidance: Classifier-free guidance scale. Default: the model's.
        solver: "euler" or "midpoint". Default: the model's.
        length: For a table, the window length. Default: the model's.
        held_out: For a table, rows that the model has not seen, on which the forecasters are tested. Default: None,
            which cross-validates them on the table.
        untuned: Whether to also score the bundled model, if `generator` is a trained one. Default: True.
        progress: Whether to show a progress bar. Default: False.
        **read_options: For a table, as in `fit_df`. `columns` defaults to the model's.

    Returns:
        A result with a `verdict`, the DataFrames `checks`, `scores`, `realism`, `copies` and `columns`, and
        `save_report`.
    """
    windows = None if windows is None else validate_integer(windows, "windows", 1)
    seed, sampler_options = resolve_seed(seed), {"steps": steps, "guidance": guidance, "solver": solver}
    is_table = not isinstance(pairs, Pairs) and generator.columns is not None
    if is_table:
        _reject_options({**sampler_options, "split": None if split == "test" else split}, "a model from fit_df")
    else:
        if isinstance(pairs, pd.DataFrame | pd.Series | Panel):
            raise TypeError("a table needs a model from fit_df; for other models, make pairs with t2sfast.caption")
        _reject_options({"length": length, "held_out": held_out, **read_options}, "pairs")

    untuned_generator: BaseGenerator | None = None
    if untuned and is_fine_tuned(generator.config) and (is_table or generator.config.encoder):
        untuned_generator = Generator.from_pretrained(device=getattr(generator, "device", "cpu"))
    elif untuned and is_table:
        untuned_generator = generator  # fit_df does not change what `generate` returns

    if not is_table:
        pairs = pairs if isinstance(pairs, Pairs) else read_pairs(pairs)
        return evaluate_pairs(generator, untuned_generator, pairs, split, windows, seed, sampler_options, progress)

    def read_table(table: Any) -> Panel:
        default_options = {} if isinstance(table, Panel) else {"columns": generator.columns}
        return load_panel(table, default_options | read_options)

    panels = read_table(pairs), None if held_out is None else read_table(held_out)
    return evaluate_table(generator, untuned_generator, *panels, length, windows, seed, progress)


def _reject_options(options: dict[str, Any], target: str) -> None:
    if names := [name for name, value in options.items() if value is not None]:
        raise InputError(Option(names[0]), f" does not apply to {target}")
