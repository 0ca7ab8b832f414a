"""Render an evaluation as one HTML page with embedded plots and no scripts."""

import base64
import io
import warnings
from collections.abc import Iterable, Iterator, Sequence
from html import escape

import pandas as pd
from matplotlib.figure import Figure

from t2sfast.evaluation import plots
from t2sfast.evaluation.formatting import COLUMNS, format_cells
from t2sfast.evaluation.length_result import MODEL_METHOD, LengthResult, PairLengthResult, TableLengthResult
from t2sfast.evaluation.verdict import CHECKS, format_checks
from t2sfast.utils.strings import to_printable

HTML_HEAD = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 15px/1.5 system-ui, sans-serif; color: #222; background: white; max-width: 72rem; margin: 2rem auto;
       padding: 0 1rem; overflow-wrap: break-word; }
h1 { font-size: 1.6rem; line-height: 1.2; }
h2 { margin-top: 2.5rem; }
.verdict { font-size: 17px; padding: 0.8rem 1rem; border-left: 5px solid #b98900; background: #fdf6e0; }
.verdict.pass { border-color: #1d7a4f; background: #e8f6ee; }
.verdict.fail { border-color: #b3261e; background: #fcebea; }
.table { overflow-x: auto; }
table { border-collapse: collapse; font-variant-numeric: tabular-nums; white-space: nowrap; }
th, td { padding: 0.2rem 0.55rem; text-align: right; border-bottom: 1px solid #ddd; }
tr > :nth-child(-n + 2), .checks tr > :last-child { text-align: left; }
tr.model { background: #e9f1f9; }
tr.fail { background: #fcebea; }
.plots { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(19rem, 100%), 1fr)); gap: 0.5rem 1rem; }
figure { margin: 0; }
img { width: 100%; }
figcaption, ul { font-size: 13px; color: #555; }
ul { padding-left: 1.2rem; }
@media (max-width: 40rem) { table { font-size: 13px; } th, td { padding: 0.2rem 0.3rem; } }
</style>"""
MAX_CAPTION_LENGTH = 700  # characters
MAX_PLOTTED_COLUMNS = 32


def _escape_text(text: str, max_length: int | None = None) -> str:
    return escape(to_printable(text, max_length))


def _render_figure(figure: Figure, alt_text: str, caption_html: str = "") -> str:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # a column name may have a character that the font lacks
        figure.savefig(buffer := io.BytesIO(), format="png")
    image = f'<img alt="{alt_text}" src="data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}">'
    return f"<figure>{image}{caption_html and f'<figcaption>{caption_html}</figcaption>'}</figure>"


def _render_grid(figures: Iterable[str]) -> str:
    return f'<div class="plots">{"".join(figures)}</div>'


def _render_cells(rows: list[list[str]], highlighted_label: str | None, css_class: str = "") -> Iterator[str]:
    """Rows whose second cell starts with `highlighted_label` have it as their CSS class."""
    yield f'<div class="table {css_class}"><table>'
    for index, cells in enumerate(rows):
        tag, is_highlighted = "td" if index else "th", highlighted_label and cells[1].startswith(highlighted_label)
        attributes = f' class="{highlighted_label}"' if is_highlighted else ""
        yield f"<tr{attributes}>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in cells)}</tr>"
    yield "</table></div>"


def _render_table(heading: str, frame: pd.DataFrame) -> Iterator[str]:
    yield f"<h2>{heading}</h2>"
    yield from _render_cells(format_cells(frame), MODEL_METHOD)
    yield "<ul>"
    yield from (f"<li><b>{COLUMNS[name].heading}.</b> {COLUMNS[name].description}</li>" for name in frame.columns)
    yield "</ul>"


def _render_verdict(verdict: str, checks: pd.DataFrame) -> Iterator[str]:
    outcome, explanation = verdict.split(":", 1)
    yield f'<p class="verdict {outcome.lower()}"><b>{outcome}:</b>{escape(explanation)}</p>'
    rules = ["Rule", *(CHECKS[name].rule for name in checks.index)]
    rows = [[*cells, rule] for cells, rule in zip(format_checks(checks), rules, strict=True)]
    yield from _render_cells(rows, "fail", "checks")


def _render_examples(result: PairLengthResult) -> Iterator[str]:
    yield f"<h2>Examples at length {result.length}</h2>"
    yield _render_grid(
        _render_figure(
            plots.plot_example(result, index),
            "A real window, and samples for its caption",
            f"<b>{label}.</b> {_escape_text(result.captions[index], MAX_CAPTION_LENGTH)}",
        )
        for label, index in plots.select_examples(result).items()
    )


def _render_correlations(result: TableLengthResult) -> Iterator[str]:
    names = [column.name for column in result.columns]
    yield f"<h2>Correlations at length {result.length}</h2>"
    for index, quantity in enumerate(("values", "steps")):
        titles = {f"{method.capitalize()}: {quantity}": x[index] for method, x in result.correlations.items()}
        yield _render_grid(
            _render_figure(plots.plot_correlations(title, matrix, names), title) for title, matrix in titles.items()
        )


def _render_columns(frame: pd.DataFrame, result: LengthResult) -> Iterator[str]:
    """`frame` has every length, and `result` is the one to plot."""
    yield "<h2>Columns</h2><p>Means, standard deviations, extremes and plots are in the data's units.</p>"
    is_statistic = frame.columns.str.startswith(("real_", "model_"))
    for mask in (~is_statistic, is_statistic):
        yield from _render_cells(format_cells(frame.loc[:, mask]), None)
        yield "<br>"
    for column in result.columns[:MAX_PLOTTED_COLUMNS]:
        yield f"<h3>{_escape_text(column.name)}, at length {result.length}</h3>"
        yield _render_grid(_render_figure(figure, alt_text) for alt_text, figure in plots.plot_column(column))
    if len(result.columns) > MAX_PLOTTED_COLUMNS:
        yield f"<p>Only the first {MAX_PLOTTED_COLUMNS} columns are plotted.</p>"


def _render_copies(result: LengthResult) -> str:
    caption = f"Length {result.length}."
    pair_caption = f"{caption} The first column." if isinstance(result, TableLengthResult) else caption
    return _render_grid(
        [
            _render_figure(plots.plot_copy_distances(result), "Distances to the nearest training window", caption),
            _render_figure(plots.plot_nearest_pair(result), "The closest sample and its training window", pair_caption),
        ]
    )


def render_report(
    title: str,
    verdict: str,
    methodology: str,
    checks: pd.DataFrame,
    scores: pd.DataFrame,
    realism: pd.DataFrame,
    copies: pd.DataFrame,
    columns: pd.DataFrame,
    length_results: Sequence[LengthResult],
) -> str:
    """The arguments after `title` are the fields of an `EvaluationResult`."""
    longest = length_results[-1]
    lines = [
        HTML_HEAD,
        f"<title>{_escape_text(title)}</title><h1>{_escape_text(title)}</h1>",
        *_render_verdict(verdict, checks),
        *_render_table("Scores", scores),
        *_render_table("Realism and utility", realism),
    ]
    if isinstance(longest, TableLengthResult) and len(longest.columns) > 1:
        lines += _render_correlations(longest)
    for result in length_results:
        if isinstance(result, PairLengthResult):
            lines += _render_examples(result)
    lines += [
        *_render_table("Copies of training windows", copies),
        *map(_render_copies, length_results),
        *_render_columns(columns, longest),
        f"<h2>Method</h2><p>{_escape_text(methodology)}</p></html>\n",
    ]
    return "\n".join(lines)
