"""The return value of `evaluate`."""

import os
import textwrap
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from t2sfast.evaluation.formatting import format_cells, format_table
from t2sfast.evaluation.length_result import LengthResult, Rows
from t2sfast.evaluation.memorization import compute_copy_metrics
from t2sfast.evaluation.verdict import format_checks, run_checks, write_verdict
from t2sfast.utils.filesystem import atomic_write


@dataclass(repr=False)
class EvaluationResult:
    verdict: str  # starts with "Pass", "Fail" or "Inconclusive"
    checks: pd.DataFrame  # indexed by check
    scores: pd.DataFrame  # indexed by (length, method)
    realism: pd.DataFrame  # indexed by (length, method)
    copies: pd.DataFrame  # indexed by (length, source)
    columns: pd.DataFrame  # indexed by (length, column)
    methodology: str  # describes the split, the subsample and the scaling
    length_results: Sequence[LengthResult]

    @classmethod
    def from_length_results(cls, results: Sequence[LengthResult], methodology: str) -> "EvaluationResult":
        def build_frame(rows_by_length: Sequence[Rows], label: str) -> pd.DataFrame:
            lengths = (result.length for result in results)
            rows = {
                (length, name): figures
                for length, named_rows in zip(lengths, rows_by_length, strict=True)
                for name, figures in named_rows.items()
            }
            return pd.DataFrame(rows).T.rename_axis(["length", label])

        copy_rows = [
            {source: compute_copy_metrics(x, result.real_distances) for source, x in result.distances.items()}
            for result in results
        ]
        scores = build_frame([result.scores for result in results], "method")
        realism = build_frame([result.realism for result in results], "method")
        columns = build_frame([result.column_scores for result in results], "column")
        copies = build_frame(copy_rows, "source")
        checks = run_checks(scores, realism, copies)
        return cls(write_verdict(checks), checks, scores, realism, copies, columns, methodology, results)

    def __repr__(self) -> str:
        tables = [format_checks(self.checks), *map(format_cells, (self.scores, self.realism, self.copies))]
        return "\n\n".join([textwrap.fill(self.verdict, 100), *map(format_table, tables)])

    def save_report(self, path: str | os.PathLike[str], title: str = "Evaluation") -> None:
        """Write the verdict, tables and plots as one self-contained HTML file.

        Args:
            path: The file to write. Missing parent directories are created.
            title: The heading of the page. Default: "Evaluation".
        """
        from t2sfast.evaluation.report import render_report

        tables = self.checks, self.scores, self.realism, self.copies, self.columns
        html = render_report(title, self.verdict, self.methodology, *tables, self.length_results)
        with atomic_write(Path(path).expanduser()) as temporary_path:
            temporary_path.write_text(html, encoding="utf-8")
