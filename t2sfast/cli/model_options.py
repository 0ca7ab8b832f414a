"""The options that select a generator and its sampler, and the loader that applies them."""

import argparse
import gc
import os
import sys
from typing import TYPE_CHECKING, Any

from t2sfast.cli.options import DEVICE_HELP, ArgumentContainer, add_seed_argument, build_number_parser, parse_path
from t2sfast.utils.garbage_collection import pause_garbage_collection

if TYPE_CHECKING:
    from t2sfast.generation.base import BaseGenerator


def add_sampler_arguments(group: ArgumentContainer) -> None:
    group.add_argument(
        "--steps",
        type=build_number_parser(int, 1, 10_000),
        metavar="N",
        help="solver steps; selects the full, slower model",
    )
    group.add_argument(
        "--guidance",
        type=build_number_parser(float, 0, 100),
        metavar="G",
        help="classifier-free guidance scale; selects the full model",
    )
    group.add_argument("--solver", choices=("euler", "midpoint"), help="ODE solver; selects the full model")


def add_revision_argument(group: ArgumentContainer) -> None:
    group.add_argument("--revision", metavar="REV", help="a branch, tag or commit of the Hugging Face id in --model")


def add_model_arguments(parser: argparse.ArgumentParser, with_sampler: bool = True) -> None:
    group = parser.add_argument_group("model")
    if with_sampler:
        add_seed_argument(group, "random seed (default: different on each run)")
        add_sampler_arguments(group)
    group.add_argument(
        "--model", metavar="DIR", help="a model directory or Hugging Face id (default: the bundled model)"
    )
    add_revision_argument(group)
    group.add_argument("--device", help=DEVICE_HELP)
    group.add_argument(
        "--precision",
        choices=("auto", "fp32", "bf16", "fp16", "int16", "mixed", "int8"),
        default="auto",
        help="precision of matrix multiplications",
    )
    group.add_argument(
        "--backend", choices=("auto", "native", "triton", "torch"), default="auto", help="kernel implementation"
    )


def get_sampler_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in ("seed", "steps", "guidance", "solver")}


def is_onnx_export(args: argparse.Namespace) -> bool:
    return bool(args.model) and not args.revision and (parse_path(args.model) / "model.onnx").is_file()


def load_generator(args: argparse.Namespace) -> "BaseGenerator":
    """Load `args.model`. An ONNX export is loaded without importing PyTorch."""
    if is_onnx_export(args):
        if (args.precision, args.backend) != ("auto", "auto"):
            raise ValueError(f"{args.model} is an ONNX export: --precision and --backend do not apply")
        from t2sfast.deploy import OnnxGenerator
        from t2sfast.deploy.session import select_providers

        return OnnxGenerator(
            args.model, select_providers(args.device), threads=1 if "LOCAL_RANK" in os.environ else None
        )
    # If PyTorch is already imported, `gc.freeze` saves no time and leaks the host program's garbage.
    is_first_import = "torch" not in sys.modules
    with pause_garbage_collection():  # importing PyTorch allocates many objects and frees almost none
        from t2sfast.generator import Generator

        if is_first_import:
            gc.freeze()  # also excludes these objects from the collection at exit
    return Generator.from_pretrained(args.model, args.device, args.precision, args.backend, revision=args.revision)
