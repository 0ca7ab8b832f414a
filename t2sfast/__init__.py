"""Generate time series from text, and forecast them.

The exports are imported on first use, so importing the package does not import PyTorch.
"""

# ruff: noqa: F401
from importlib import import_module
from typing import TYPE_CHECKING, Any

from t2sfast.utils.fork_safety import install_fork_handler

if TYPE_CHECKING:  # editors and type checkers cannot read _EXPORT_MODULES
    from t2sfast import ops
    from t2sfast.captions.description.describe import describe
    from t2sfast.captions.llm.captioner import LLMCaptioner
    from t2sfast.captions.llm.endpoint import Endpoint
    from t2sfast.captions.pairing import caption
    from t2sfast.data.pairs import Pairs, read_pairs
    from t2sfast.evaluator import evaluate
    from t2sfast.forecaster import Forecaster
    from t2sfast.generator import Generator, compose, edit, generate, generate_df, parse_caption
    from t2sfast.specification.series_spec import SeriesSpec

_EXPORT_MODULES = {
    "Endpoint": "captions.llm.endpoint",
    "Forecaster": "forecaster",
    "Generator": "generator",
    "LLMCaptioner": "captions.llm.captioner",
    "Pairs": "data.pairs",
    "SeriesSpec": "specification.series_spec",
    "caption": "captions.pairing",
    "compose": "generator",
    "describe": "captions.description.describe",
    "edit": "generator",
    "evaluate": "evaluator",
    "generate": "generator",
    "generate_df": "generator",
    "ops": "ops",
    "parse_caption": "generator",
    "read_pairs": "data.pairs",
}
__all__ = list(_EXPORT_MODULES)

install_fork_handler()  # before any module of the package imports PyTorch


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module 't2sfast' has no attribute {name!r}")
    module = import_module(f"t2sfast.{_EXPORT_MODULES[name]}")
    return globals().setdefault(name, module if name == "ops" else getattr(module, name))


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
