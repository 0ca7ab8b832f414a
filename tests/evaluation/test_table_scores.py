import numpy as np
import pandas as pd
import pytest

from t2sfast.data.panel import panel_of
from t2sfast.evaluation.result import EvaluationResult
from t2sfast.evaluation.table_scores import score_windows
from t2sfast.evaluation.table_windows import RealTable, select_dense_columns

pytestmark = pytest.mark.filterwarnings("error")
LENGTH, WINDOW_COUNT = 16, 240


def create_table(seed, row_count=2400):
    """An autoregressive load, and a temperature that follows it in other units."""
    rng = np.random.default_rng(seed)
    load = pd.Series(rng.normal(size=row_count)).ewm(alpha=0.2).mean().to_numpy()
    times = pd.date_range("2024-01-01", periods=row_count, freq="h")
    return pd.DataFrame({"load": 500 + 100 * load, "heat": 20 + load + 0.05 * rng.normal(size=row_count)}, times)


def sample_windows(frame, seed=0):
    table = RealTable(panel_of(frame), list(frame))
    return table, table.sample_windows(LENGTH, WINDOW_COUNT, np.random.default_rng(seed))


def score_samples(table, real, values, held_out=None):
    synthetic = {"model": real.replace_values(values, real.times)}
    return EvaluationResult.from_length_results([score_windows(table, real, synthetic, held_out)], "")


def get_failed_checks(result):
    return set(result.checks.index[result.checks["result"] == "fail"])


@pytest.fixture(scope="module")
def table_and_windows():
    return sample_windows(create_table(0))


@pytest.fixture(scope="module")
def fresh_values():
    return sample_windows(create_table(1, 9600))[1].values


def test_fresh_windows_of_the_same_process_pass(table_and_windows, fresh_values):
    result = score_samples(*table_and_windows, fresh_values)
    assert result.verdict == "Pass: the model passes 6 of 6 checks."
    assert result.realism["auc"].tolist() == pytest.approx([0.5, 0.5], abs=0.12)
    assert result.realism.loc[("16", "model"), "tstr"] == pytest.approx(1, abs=0.05)
    assert result.columns["model_mean"].tolist() == pytest.approx([500, 20], rel=0.01)


def test_perturbed_copies_fail_only_the_copy_check(table_and_windows):
    table, real = table_and_windows
    values = table.sample_windows(LENGTH, WINDOW_COUNT, np.random.default_rng(1)).values
    result = score_samples(table, real, values + np.random.default_rng(2).normal(size=values.shape) * [1, 0.01])
    assert get_failed_checks(result) == {"copies"} and "copy training windows" in result.verdict
    assert result.copies["copies"]["16"].to_dict() == {"real": 0, "model": 1}


def test_shuffled_columns_fail_the_joint_checks_only(table_and_windows, fresh_values):
    values = np.stack([fresh_values[..., 0], np.roll(fresh_values[..., 1], 100, axis=0)], axis=2)
    result = score_samples(*table_and_windows, values)
    assert get_failed_checks(result) == {"classifier", "correlation", "step correlation", "worst pair"}
    assert result.scores.loc[("16", "model"), "correlation_error"] > 0.8
    assert result.columns["auc"].max() < 0.62


def test_noise_with_the_right_covariance_fails_classifier_and_utility(table_and_windows):
    table, real = table_and_windows
    noise = np.random.default_rng(0).multivariate_normal(
        table.values.mean(0), np.cov(table.values.T), real.values.shape[:2]
    )
    result = score_samples(table, real, noise, held_out=sample_windows(create_table(2))[1])
    assert get_failed_checks(result) >= {"classifier", "utility"}
    assert not get_failed_checks(result) & {"correlation", "copies"}
    assert result.columns["auc"].min() > 0.95


def test_windows_of_different_blocks_do_not_overlap():
    frame = create_table(0, 500).drop(index=pd.date_range("2024-01-05", periods=40, freq="h"))
    _, windows = sample_windows(frame)
    is_overlapping = np.abs(windows.starts[:, None] - windows.starts) < LENGTH
    assert is_overlapping.sum() > 5 * len(windows.starts)
    assert not (is_overlapping & (windows.block_ids[:, None] != windows.block_ids)).any()
    assert (np.diff(windows.times) == np.timedelta64(1, "h")).all()


def test_gaps_do_not_reveal_the_real_windows(fresh_values):
    frame = create_table(0)
    frame.loc[frame.index.hour % 8 > 4, "load"] = np.nan
    sparse_frame = frame.assign(rare=frame["heat"].iloc[:100])
    assert select_dense_columns(panel_of(sparse_frame)) == ["load", "heat"]
    result = score_samples(*sample_windows(frame), fresh_values)
    assert result.realism.loc[("16", "model"), "auc"] < 0.62


def test_short_table_with_a_constant_column_is_inconclusive():
    table, real = sample_windows(create_table(0, 30).assign(heat=7.0))
    result = score_samples(table, real, real.values[:, ::-1])
    assert result.verdict.startswith("Inconclusive") and "classifier, utility" in result.verdict
