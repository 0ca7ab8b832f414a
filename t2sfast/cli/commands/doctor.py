"""List the available devices and backends, and check each op and the model against PyTorch.

examples:
  t2sfast doctor
  t2sfast doctor --device cpu --model my-model
"""

import argparse

from t2sfast.cli.model_options import add_model_arguments
from t2sfast.utils.strings import to_printable

USAGE = "[options]"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_model_arguments(parser, with_sampler=False)


def run_command(args: argparse.Namespace) -> None:
    from t2sfast.diagnostics.environment import describe_environment, select_device
    from t2sfast.diagnostics.op_checks import run_all_checks

    device = select_device(args.device)
    for name, value in describe_environment(device).items():
        print(f"{name:<18}{to_printable(value)}")
    print("\nRelative error against plain PyTorch:")
    results = []
    for result in run_all_checks(device, args.model, args.precision, args.backend, args.revision):
        status = "ok" if result.passed else "FAILED"
        print(f"{status:<8}{result.subject:<17}{result.runtime:<13}{to_printable(result.detail)}", flush=True)
        results.append(result)
    if failures := [result.subject for result in results if not result.passed]:
        raise RuntimeError(f"{len(failures)} of {len(results)} checks failed: {', '.join(dict.fromkeys(failures))}")
    print(f"\nAll {len(results)} checks passed.")
