"""Compare the model's figures with fixed limits, and state the outcome."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from t2sfast.evaluation.formatting import COLUMNS, format_cell
from t2sfast.evaluation.length_result import (
    MODEL_METHOD,
    NEAREST_CAPTION_METHOD,
    REAL_METHOD,
    REAL_SOURCE,
    TRAINING_SOURCE,
    UNTUNED_METHOD,
    UNTUNED_SOURCE,
)

MAX_AUC, MAX_TSTR, MAX_EXCESS_COPIES, MAX_UNTUNED_MSE_RATIO = 0.85, 1.1, 0.01, 1.1
MAX_CORRELATION_ERRORS = {"correlation_error": 0.06, "step_correlation_error": 0.06, "max_correlation_error": 0.25}
PASS, FAIL, NOT_MEASURED = "pass", "fail", "not measured"


class Check(NamedTuple):
    metric: str
    rule: str  # states the limit
    failure: str  # a clause for the verdict


CHECKS = {
    "retrieval": Check("mse", "MSE is at most the nearest caption's", "the nearest training caption has a lower error"),
    "tuning": Check(
        "mse",
        f"MSE is at most {MAX_UNTUNED_MSE_RATIO} times the untuned model's",
        "the untuned model has a lower error",
    ),
    "classifier": Check("auc", f"AUC is at most {MAX_AUC}", "a classifier separates the samples from real windows"),
    "utility": Check(
        "tstr",
        f"TSTR is at most {MAX_TSTR}",
        "a forecaster trained on the samples is worse than one trained on real data",
    ),
    **{
        name: Check(metric, f"Error is at most {MAX_CORRELATION_ERRORS[metric]}, or the real row's if higher", failure)
        for name, metric, failure in (
            ("correlation", "correlation_error", "the correlations between the columns' values differ"),
            ("step correlation", "step_correlation_error", "the correlations between the columns' steps differ"),
            ("worst pair", "max_correlation_error", "at least one pair of columns has the wrong correlation"),
        )
    },
    "copies": Check(
        "copies",
        f"Copies exceed the reference rows' by at most {MAX_EXCESS_COPIES:.0%} of the windows",
        "some samples copy training windows",
    ),
}


def _iter_comparisons(
    scores: pd.DataFrame, realism: pd.DataFrame, copies: pd.DataFrame
) -> Iterator[tuple[str, pd.Series, pd.Series | float]]:
    """Yield each applicable check's name, the model's values by length, and the limits."""
    copy_fractions = copies["copies"].unstack()
    if "mse" in scores:
        mse = scores["mse"].unstack()
        yield "retrieval", mse[MODEL_METHOD], mse[NEAREST_CAPTION_METHOD]
        if UNTUNED_METHOD in mse:
            yield "tuning", mse[MODEL_METHOD], MAX_UNTUNED_MSE_RATIO * mse[UNTUNED_METHOD]
        # A detailed caption brings any model close to its window, so the untuned model is a second reference.
        model_copies, reference_copies = (
            copy_fractions[TRAINING_SOURCE],
            copy_fractions.filter([REAL_SOURCE, UNTUNED_SOURCE]),
        )
    else:
        model_copies, reference_copies = copy_fractions[MODEL_METHOD], copy_fractions[[REAL_METHOD]]
    yield "classifier", realism["auc"].unstack()[MODEL_METHOD], MAX_AUC
    yield "utility", realism["tstr"].unstack()[MODEL_METHOD], MAX_TSTR
    for name, check in CHECKS.items():
        if check.metric in MAX_CORRELATION_ERRORS and check.metric in scores:
            errors = scores[check.metric].unstack()
            limits = errors[REAL_METHOD].fillna(0).clip(lower=MAX_CORRELATION_ERRORS[check.metric])
            yield name, errors[MODEL_METHOD], limits
    yield "copies", model_copies, reference_copies.max(axis=1) + MAX_EXCESS_COPIES


def run_checks(scores: pd.DataFrame, realism: pd.DataFrame, copies: pd.DataFrame) -> pd.DataFrame:
    """Return one row per check, at the length where the value is highest relative to its limit."""
    rows = {}
    for name, values, limits in _iter_comparisons(scores, realism, copies):
        frame = pd.DataFrame({"value": values, "limit": limits}).dropna()
        if frame.empty:
            rows[name] = ("-", np.nan, np.nan, NOT_MEASURED)
            continue
        ratios = frame["value"] / frame["limit"].clip(lower=np.finfo(float).eps)
        length = str(ratios.idxmax())
        value, limit = frame.to_numpy(float)[ratios.argmax()]
        rows[name] = (length, value, limit, PASS if value <= limit else FAIL)
    return pd.DataFrame(rows.values(), pd.Index(rows, name="check"), ["length", "value", "limit", "result"])


def format_checks(checks: pd.DataFrame) -> list[list[str]]:
    """Return the header row and the formatted rows of the table from `run_checks`."""
    rows = [["Check", "Result", "Length", "Value", "Limit"]]
    for name, length, value, limit, result in checks.itertuples():
        format_spec = COLUMNS[CHECKS[name].metric].format_spec
        rows.append([name, result, length, format_cell(value, format_spec), format_cell(limit, format_spec)])
    return rows


def write_verdict(checks: pd.DataFrame) -> str:
    """Return a paragraph that starts with "Pass", "Fail" or "Inconclusive"."""
    failed, unmeasured = (checks.index[checks["result"] == result].tolist() for result in (FAIL, NOT_MEASURED))
    summary = f"the model passes {(checks['result'] == PASS).sum()} of {len(checks)} checks."
    sentences = [f"{'Fail' if failed else 'Inconclusive' if unmeasured else 'Pass'}: {summary}"]
    sentences += [f"{CHECKS[name].failure.capitalize()}." for name in failed]
    if unmeasured:
        sentences.append(f"There is too little data to measure: {', '.join(unmeasured)}.")
    return " ".join(sentences)
