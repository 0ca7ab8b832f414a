"""Export a generator or a forecaster to ONNX, to run without PyTorch.

examples:
  t2sfast export -o deployed
  t2sfast export --forecaster -o deployed-forecaster
  t2sfast export --model my-model -o deployed
  t2sfast export --t2s dit.pth lavae.pth -o deployed
"""

import argparse

import t2sfast
from t2sfast.cli.messages import print_message
from t2sfast.cli.model_options import add_revision_argument
from t2sfast.cli.options import parse_path

USAGE = "[--model DIR] -o DIR"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_mutually_exclusive_group()
    group.add_argument(
        "--model",
        metavar="DIR",
        help="a generator or forecaster directory, or a Hugging Face id (default: the bundled model)",
    )
    group.add_argument("--forecaster", action="store_true", help="the bundled forecaster")
    group.add_argument(
        "--t2s", nargs=2, type=parse_path, metavar=("DIT", "VAE"), help="checkpoints of the official T2S code"
    )
    parser.add_argument(
        "--process", choices=("flow", "ddpm"), help="diffusion process, with --t2s (default: detected from the weights)"
    )
    add_revision_argument(parser)
    parser.add_argument(
        "-o",
        "--output",
        type=parse_path,
        required=True,
        metavar="DIR",
        help="a new or empty directory, or an earlier export to replace",
    )


def run_command(args: argparse.Namespace) -> None:
    if args.process and not args.t2s:
        raise ValueError("--process requires --t2s: a model directory records its process")
    if args.revision and not args.model:
        raise ValueError("--revision requires a Hugging Face id in --model")
    from t2sfast.deploy.serialization import ONNX_FORMAT
    from t2sfast.forecasting.serialization import FORECASTER_FORMAT
    from t2sfast.utils.model_directory import read_kind

    ONNX_FORMAT.check_destination(args.output)
    model: t2sfast.Generator | t2sfast.Forecaster
    if args.t2s:
        model = t2sfast.Generator.from_t2s(args.t2s[0], args.t2s[1], "cpu", process=args.process)
    elif args.forecaster or (args.model and not args.revision and read_kind(args.model) in FORECASTER_FORMAT.kinds):
        model = t2sfast.Forecaster.from_pretrained(args.model, "cpu")
    else:
        model = t2sfast.Generator.from_pretrained(args.model, "cpu", revision=args.revision)
    print_message("tracing the model, which can take a minute or two")
    model.export_onnx(args.output)
    print_message(f"wrote {args.output}, and checked it against PyTorch")
