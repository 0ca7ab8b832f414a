"""Forecast the series in a table, with quantiles.

examples:
  t2sfast forecast data.csv --column LUFL --horizon 96 -o forecast.csv --plot forecast.png
  t2sfast forecast sales.csv --column units --future promotions.csv --holidays US
  t2sfast forecast sales.csv --id-column store --horizon 28 --backtest --minutes 1 --save my-forecaster
  t2sfast forecast sales.csv --id-column store --model my-forecaster -o forecast.parquet
"""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import t2sfast
from t2sfast.cli import options
from t2sfast.cli.input_options import add_input_arguments, build_source, load_panel
from t2sfast.cli.messages import print_warnings, print_written_paths
from t2sfast.utils.strings import to_printable

if TYPE_CHECKING:
    import pandas as pd

    from t2sfast.data.covariates import CovariateOptions
    from t2sfast.forecasting.segments import MultivariateSegment

USAGE = "FILE (--horizon N | --future FILE | --model DIR) [options]"
DEFAULT_MINUTES = 5
FITTING_OPTIONS = ("config", "context", "minutes", "steps", "joint", "drop_outliers", "save")


def _parse_quantiles(text: str) -> list[float]:
    return list(dict.fromkeys(map(options.build_number_parser(float, 0, 1), text.split(","))))


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=options.parse_path, metavar="FILE", help=options.TABLE_HELP)
    parser.add_argument(
        "--horizon", type=options.build_number_parser(int, 1), metavar="N", help="number of points to forecast"
    )
    parser.add_argument(
        "--model", type=options.parse_path, metavar="DIR", help="a saved forecaster to use instead of the bundled one"
    )
    parser.add_argument(
        "--samples",
        type=options.build_number_parser(int, 2, 100_000),
        default=100,
        metavar="K",
        help="number of sample paths (default: %(default)s)",
    )
    options.add_seed_argument(parser, "random seed for fitting and sampling (default: 0)", default=0)
    parser.add_argument("--device", help=options.DEVICE_HELP)

    group = parser.add_argument_group("covariates")
    group.add_argument(
        "--future", type=options.parse_path, metavar="FILE", help="a table of future times and covariate values"
    )
    group.add_argument(
        "--covariates",
        action="append",
        metavar="C",
        help="covariate columns, as A,B (default: those with future values)",
    )
    group.add_argument("--holidays", metavar="COUNTRY", help="add the public holidays of a region, such as DE or US-CA")

    group = parser.add_argument_group("fine-tuning (with --minutes, --steps or --save)")
    group.add_argument(
        "--config",
        choices=("pretrained", "paper"),
        help="paper fits MR-CDM as published, from scratch (default: pretrained)",
    )
    group.add_argument(
        "--context",
        type=options.build_number_parser(int, 2),
        metavar="N",
        help="maximum points of history (default: 10,080, or 96 with --config paper)",
    )
    group.add_argument(
        "--minutes",
        type=options.build_number_parser(float, 0),
        metavar="M",
        help=f"maximum fitting time (default: 0, or {DEFAULT_MINUTES} with --save or --config paper)",
    )
    group.add_argument(
        "--steps",
        type=options.build_number_parser(int, 1),
        metavar="N",
        help="number of training steps; makes the fit reproducible",
    )
    group.add_argument("--joint", action="store_true", help="treat the columns as one multivariate series")
    group.add_argument(
        "--drop-outliers", action="store_true", help="fit without values over 3 standard deviations from the mean"
    )
    group.add_argument("--save", type=options.parse_path, metavar="DIR", help="a directory for the fitted forecaster")

    group = parser.add_argument_group("output")
    group.add_argument(
        "-o", "--output", type=options.parse_path, metavar="FILE", help="a .csv or .parquet file (default: print CSV)"
    )
    group.add_argument(
        "--plot", type=options.parse_path, metavar="FILE", help="a fan chart, as .png, .svg, .pdf or .jpg"
    )
    group.add_argument(
        "--quantiles",
        type=_parse_quantiles,
        default=[0.1, 0.5, 0.9],
        metavar="Q,Q",
        help="quantile levels (default: 0.1,0.5,0.9)",
    )
    group.add_argument(
        "--backtest", action="store_true", help="hold out the last fifth, and score it against two baselines"
    )
    group.add_argument(
        "--test-from",
        metavar="TIME",
        help="the start of --backtest; with --model, a time after all of its training data",
    )
    add_input_arguments(parser, for_panel=True)


def _validate_arguments(args: argparse.Namespace) -> None:
    if args.model and (conflicts := [name for name in FITTING_OPTIONS if getattr(args, name)]):
        raise ValueError(f"--{conflicts[0].replace('_', '-')} is for fitting, and --model is already fitted")
    if args.model and args.backtest and args.test_from is None:
        raise ValueError(
            "--model may have been fitted on the rows to score; specify the first unseen time with --test-from"
        )
    if args.test_from is not None and not args.backtest:
        raise ValueError("--test-from requires --backtest")
    if str(args.output) != "-":
        options.check_output_path("-o", args.output, (".csv", ".parquet"), args.file)
    options.check_output_path("--plot", args.plot, options.PLOT_SUFFIXES, args.file)
    if args.save:
        from t2sfast.forecasting.serialization import FORECASTER_FORMAT

        FORECASTER_FORMAT.check_destination(args.save)


def _parse_test_start(text: str, times: "pd.Index") -> Any:
    """Parse `text` as a value of the type of `times`: a timestamp in its time zone, or a number."""
    import pandas as pd

    try:
        if not isinstance(times, pd.DatetimeIndex):
            return float(text)
        start = pd.to_datetime([text], format="ISO8601")[0]
        if start.tz and times.tz:
            return start.tz_convert(times.tz)
        return start.tz_localize(times.tz, ambiguous=True, nonexistent="shift_forward")
    except (ValueError, TypeError):
        expected = "date" if isinstance(times, pd.DatetimeIndex) else "number"
        raise ValueError(f"--test-from {text!r} must be a {expected}, such as {times[-1]}") from None


def _load_covariate_options(args: argparse.Namespace, horizon: int | None) -> "CovariateOptions":
    from t2sfast.data.covariates import CovariateOptions
    from t2sfast.data.io.table import read_table

    future = None if args.future is None else read_table(build_source(args.future, args))
    return CovariateOptions(args.covariates or (), future, args.holidays, horizon)


def _fit_forecaster(
    forecaster: "t2sfast.Forecaster",
    args: argparse.Namespace,
    columns: list[str],
    segments: list["MultivariateSegment"],
) -> None:
    forecaster.fit(
        [segment.to_history(0, segment.end - segment.start) for segment in segments],
        minutes=DEFAULT_MINUTES if args.minutes is None else args.minutes,
        steps=args.steps,
        seed=args.seed,
        drop_outliers=args.drop_outliers,
        progress=True,
    )
    forecaster.columns = columns
    if args.save:
        forecaster.save_pretrained(args.save)


def _write_table(table: "pd.DataFrame", output_path: Path | None) -> None:
    from t2sfast.data.io.writers import escape_formula
    from t2sfast.utils.filesystem import atomic_write

    is_parquet = output_path is not None and output_path.suffix.lower() == ".parquet"
    if not is_parquet:
        table = table.apply(lambda column: column.map(escape_formula) if column.dtype.kind == "O" else column).rename(
            columns=escape_formula
        )
    if output_path is None or str(output_path) == "-":
        table.to_csv(sys.stdout.buffer, index=False, lineterminator="\n")
    else:
        with atomic_write(output_path) as temporary_path:
            (table.to_parquet if is_parquet else table.to_csv)(temporary_path, index=False)


def _format_scores(scores: "pd.DataFrame", test_start: Any) -> str:
    table = scores.assign(column=scores["column"].map(to_printable), coverage=scores["coverage"].map("{:.0%}".format))
    table = table.rename(columns={"mse": "MSE", "mae": "MAE", "mase": "MASE", "crps": "CRPS", "coverage": "80% covers"})
    return (
        f"Back-test from {test_start}; lower is better.\n{table.to_string(index=False, float_format='{:.4g}'.format)}"
    )


def run_command(args: argparse.Namespace) -> None:
    _validate_arguments(args)
    from t2sfast.evaluation.holdout import Holdout
    from t2sfast.forecasting import dataframes
    from t2sfast.forecasting.base import MAX_HORIZON
    from t2sfast.forecasting.segments import find_contiguous_segments
    from t2sfast.utils.validation import validate_integer

    if args.model:
        forecaster = t2sfast.Forecaster.from_pretrained(args.model, args.device)
    else:
        forecaster = t2sfast.Forecaster(
            args.horizon or 1, args.context, args.device, config=args.config or "pretrained"
        )
    horizon = args.horizon or (forecaster.horizon if args.model else None)
    engine, context = forecaster.engine if args.model else forecaster.engine_class, forecaster.context
    covariate_options = dataframes.check_covariate_support(_load_covariate_options(args, horizon), engine)
    panel = load_panel(build_source(args.file, args), args, forecaster.columns or (), covariate_options)
    if not (horizon := horizon or dataframes.count_future_steps(panel)):
        raise ValueError("specify the number of points with --horizon, or a saved forecaster with --model")
    if args.model:
        forecaster.validate_horizon(horizon)
    else:
        forecaster.horizon = validate_integer(horizon, "horizon", 1, MAX_HORIZON)
    is_joint = args.joint or engine.variable_count > 1
    histories, warnings = dataframes.prepare_histories(panel, engine, forecaster.columns, context, is_joint)
    print_warnings(warnings)
    histories[0].segments[0].future(horizon)  # raises before fitting if the horizon exceeds the maximum timestamp

    holdout = None
    if args.backtest:
        test_start = None if args.test_from is None else _parse_test_start(args.test_from, panel.series[0].times)
        holdout = Holdout(find_contiguous_segments(panel, is_joint), context, horizon, test_start)
        print_warnings(f"column {name} has too little data to back-test" for name in holdout.unscored_columns)
    if args.minutes or args.steps or args.save or args.config == "paper":
        if holdout:
            print_warnings([f"the rows from {holdout.test_start} on are held out for the back-test"])
        segments = holdout.training_segments if holdout else find_contiguous_segments(panel, is_joint)
        _fit_forecaster(forecaster, args, panel.columns, segments)
    elif args.drop_outliers:
        print_warnings(["--drop-outliers has no effect without fine-tuning; see --minutes"])
    if holdout:
        scores = _format_scores(holdout.compute_scores(forecaster, args.samples, args.seed), holdout.test_start)
        stream = sys.stderr if str(args.output) == "-" else sys.stdout
        print(scores.encode(stream.encoding, "replace").decode(stream.encoding), file=stream)

    if args.plot:
        from t2sfast.plotting.common import MAX_SUBPLOTS

        plotted = holdout.select_plotted_histories(MAX_SUBPLOTS) if holdout else histories
        forecasts = list(forecaster.predict_segments(plotted[:MAX_SUBPLOTS], args.samples, args.seed, horizon))
        dataframes.plot_forecasts(plotted, forecasts, args.plot, shows_actuals=bool(holdout))
    if args.output or not holdout:
        all_forecasts = forecaster.predict_segments(histories, args.samples, args.seed, horizon)
        _write_table(dataframes.build_forecast_table(panel, histories, all_forecasts, args.quantiles), args.output)
    print_written_paths(args.save, args.output, args.plot)
