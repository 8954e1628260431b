"""One self-contained HTML page: the scores, their curves, and the labels most often confused."""

import base64
import io
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from html import escape

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from leafindex.evaluate.identification import FUSED, TOP, IdentifyReport, rank_of, top_score
from leafindex.evaluate.retrieval import RetrievalReport
from leafindex.evaluate.scores import RECALLS, reliability
from leafindex.index import Index
from leafindex.records import Record

_MOST_CONFUSIONS = 12
_STYLE = """
body { font: 15px/1.45 system-ui, sans-serif; margin: 2rem auto; max-width: 70rem; padding: 0 1rem }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
td, th { border-bottom: 1px solid #ccc; padding: .3rem .7rem; text-align: right }
td:first-child, th:first-child { text-align: left }
figure { display: inline-block; margin: 0 1.5rem 1.5rem 0; vertical-align: top; width: 20rem }
figure img { height: 9.5rem; object-fit: contain; width: 9.5rem }
body > img { max-width: 100% }
"""


@dataclass(frozen=True)
class _Mistake:
    query: Record
    given: str
    example: str
    """The id of the image that misled."""


def identification_page(index: Index, report: IdentifyReport) -> str:
    ranks, cumulative = np.arange(1, TOP + 1), {}
    for method in report.answers:
        found = np.array([rank_of(*pair) for pair in report.scored(method)])
        cumulative[method] = ranks, (found[:, None] <= ranks).mean(axis=0)
    scored = report.scored(FUSED)
    bins = reliability(
        [top_score(answer) for _, answer in scored], [rank_of(*pair) == 1 for pair in scored]
    )
    charts = [
        _chart("Right within the first n labels", "n", "share of queries", cumulative),
        _chart(
            "Calibration",
            "score given",
            "share right",
            {FUSED: (bins[:, 1], bins[:, 2]), "ideal": ([0, 1], [0, 1])},
        ),
    ]
    mistakes = [
        _Mistake(record, answer.predictions[0].label, answer.predictions[0].examples[0])
        for record, answer in scored
        if answer.predictions and rank_of(record, answer) > 1
    ]
    confusions = _confusions(mistakes, lambda id: report.thumbnails.get(id) or index.thumbnail(id))
    return _page("Identification", report.summary(), charts, confusions)


def retrieval_page(index: Index, report: RetrievalReport) -> str:
    curves = {method: (RECALLS, np.mean(rows, axis=0)) for method, rows in report.curves.items()}
    pairs = report.mistakes
    mistakes = [_Mistake(query, str(match.label), match.id) for query, match in pairs]
    chart = _chart("Precision and recall", "recall", "precision", curves)
    return _page("Retrieval", report.summary(), [chart], _confusions(mistakes, index.thumbnail))


def _page(
    title: str,
    summary: Sequence[Mapping[str, str | float | None]],
    charts: Sequence[str],
    confusions: str,
) -> str:
    def row(tag: str, values: Iterable[str | float | None]) -> str:
        texts = (
            f"{one:.3f}" if isinstance(one, float) else "" if one is None else str(one)
            for one in values
        )
        return f"<tr>{''.join(f'<{tag}>{escape(text)}</{tag}>' for text in texts)}</tr>"

    table = row("th", summary[0]) + "".join(row("td", line.values()) for line in summary)
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>'
        f"<style>{_STYLE}</style><h1>{title}</h1><table>{table}</table>{''.join(charts)}"
        f"<h2>Most confused</h2>{confusions or '<p>Nothing was confused.</p>'}</html>"
    )


def _chart(
    title: str, across: str, up: str, lines: Mapping[str, tuple[ArrayLike, ArrayLike]]
) -> str:
    figure, file = Figure((5.4, 4), layout="constrained"), io.BytesIO()
    axes = figure.add_subplot(title=title, xlabel=across, ylabel=up, ylim=(0, 1.02))
    for name, (x, y) in lines.items():
        axes.plot(x, y, marker=".", label=name)
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(file, format="svg")
    return _image(file.getvalue(), "svg+xml", title)


def _confusions(mistakes: Sequence[_Mistake], thumbnail: Callable[[str], bytes]) -> str:
    pairs: defaultdict[tuple[str, str], list[_Mistake]] = defaultdict(list)
    for mistake in mistakes:
        pairs[str(mistake.query.label), mistake.given].append(mistake)
    commonest = sorted(pairs.items(), key=lambda pair: -len(pair[1]))[:_MOST_CONFUSIONS]
    return "".join(
        f"<figure>{_image(thumbnail(cases[0].query.id), 'jpeg', true)}"
        f"{_image(thumbnail(cases[0].example), 'jpeg', given)}<figcaption><i>{escape(true)}</i> "
        f"taken for <i>{escape(given)}</i> ({len(cases)})</figcaption></figure>"
        for (true, given), cases in commonest
    )


def _image(data: bytes, subtype: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{subtype};base64,{base64.b64encode(data).decode()}">'
