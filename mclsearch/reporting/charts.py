"""Scores as Plotly figures. They are plain JSON, since Plotly's own classes take a second to check it."""

import html
import statistics
from collections.abc import Callable, Sequence
from typing import Any

from mclsearch.config.ranges import EVERY, Choice, Range
from mclsearch.reporting.importance import importances
from mclsearch.reporting.tables import value_text
from mclsearch.search.record import Candidate, Record

Figure = dict[str, Any]
"""Plotly's figure schema: ``data`` and ``layout``."""
BLUE, ORANGE, GREY = "#2b6cb0", "#dd6b20", "#8a94a3"
_MOST_CATEGORIES, _MOST_CURVES = 16, 40


def plain(text: str) -> str:
    """Plotly reads tags in every label."""
    return html.escape(text, quote=False)


def figure(traces: list[dict[str, Any]], x: dict[str, Any], y: dict[str, Any], **layout: object) -> Figure:
    axis = {"automargin": True, "zeroline": False, "gridcolor": "#e8ebf0"}
    defaults = {
        "height": 320,
        "margin": {"l": 10, "r": 10, "t": 30, "b": 10},
        "font": {"family": "system-ui, sans-serif", "size": 12},
        "legend": {"orientation": "h", "x": 0, "y": 1, "yanchor": "bottom"},
        "hovermode": "closest",
    }
    return {"data": traces, "layout": defaults | {"xaxis": axis | x, "yaxis": axis | y} | layout}


def against_teacher(record: Record) -> Figure | None:
    metric = record.header.metric
    taught = [candidate for candidate in record.leaderboard if "teacher_score" in candidate.metrics]
    if not taught:
        return None
    best = {candidate.metrics["teacher_score"]: candidate.score for candidate in reversed(taught)}
    traces = [
        _line("each teacher's best student", sorted(best.items())),
        *_points(record, taught, lambda candidate: candidate.metrics["teacher_score"]),
    ]
    ticks = {"tickvals": list(best), "tickformat": ".4g"} if len(best) == 1 else {}
    return figure(traces, _title(f"teacher {metric.name}") | ticks, _score_axis(record))


def against_cost(record: Record, cost: str, title: str, tick_format: str) -> Figure | None:
    priced = [candidate for candidate in record.leaderboard if cost in candidate.metrics]
    if not priced:
        return None
    front = pareto_front(record, cost)
    line = _line("Pareto front", [(each.metrics[cost], each.score) for each in front], shape="hv")
    line |= {"mode": "lines+markers", "marker": {"symbol": "circle-open", "size": 19}}
    costs = sorted({candidate.metrics[cost] for candidate in priced})
    axis = _title(title) | {"tickformat": tick_format, "type": "log" if 0 < 8 * costs[0] < costs[-1] else "linear"}
    if len(costs) == 1 or (axis["type"] == "log" and len(costs) <= 8):
        axis["tickvals"] = costs
    elif axis["type"] == "log":
        axis["dtick"] = "D2"  # 1, 2, 5: Plotly's own choice of every digit overlaps.
    return figure([line, *_points(record, priced, lambda each: each.metrics[cost])], axis, _score_axis(record))


def pareto_front(record: Record, cost: str) -> list[Candidate]:
    """Cheapest first: the candidates that no other matches at a lower cost, or beats at the same. Controls stay out."""
    front: list[Candidate] = []
    sign = record.header.metric.sign
    priced = [candidate for candidate in record.leaderboard if cost in candidate.metrics and not candidate.control]
    for candidate in sorted(priced, key=lambda candidate: candidate.metrics[cost]):
        if not front or sign * candidate.metrics["score"] > sign * front[-1].metrics["score"]:
            front.append(candidate)
    return front


def effect(record: Record, name: str, values: Range) -> Figure | None:
    """Each score against one searched value, for the candidates that read it."""
    readers = [candidate for candidate in record.leaderboard if name in candidate.params]
    if not readers:
        return None
    axis, traces = _title(name), []
    place: Callable[[Candidate], object]
    if isinstance(values, Choice) and (
        len(values.values) <= _MOST_CATEGORIES or not all(isinstance(each, int | float) for each in values.values)
    ):
        places = {value: index for index, value in enumerate(values.values)}
        scores: dict[int, list[float]] = {}
        for candidate in readers:
            scores.setdefault(places[candidate.params[name]], []).append(candidate.metrics["score"])
        medians = _line("median", [(index, statistics.median(scores[index])) for index in sorted(scores)])
        traces.append(medians | {"mode": "markers", "marker": {"symbol": "line-ew", "size": 18, "line": {"width": 2}}})
        ticks = [plain(value_text(value)) for value in places]
        axis |= {"tickvals": list(places.values()), "ticktext": ticks, "range": [-0.5, len(places) - 0.5]}

        def place(candidate: Candidate) -> object:
            return places[candidate.params[name]]
    else:
        if not isinstance(values, Choice) and values.log:
            axis |= {"type": "log", "minorloglabels": "complete", "dtick": 1 if values.high > 20 * values.low else "D2"}
        elif values == EVERY:
            axis |= {"type": "log", "dtick": 1}

        def place(candidate: Candidate) -> object:
            return candidate.params[name]

    return figure([*traces, *_points(record, readers, place)], axis, _score_axis(record), showlegend=False, height=260)


def importance(record: Record) -> Figure | None:
    shares = sorted(importances(record).items(), key=lambda item: item[1])
    if not shares:
        return None
    bars = {
        "type": "bar",
        "orientation": "h",
        "y": [plain(name) for name, _ in shares],
        "x": [share for _, share in shares],
        "text": [f"{share:.0%}" for _, share in shares],
        "textposition": "outside",
        "cliponaxis": False,
        "marker": {"color": BLUE},
        "hoverinfo": "skip",
    }
    names = {"type": "category", "ticksuffix": " "}
    return figure(
        [bars],
        _title("importance") | {"tickformat": ".0%", "range": [0, 1.25], "tickvals": [0, 0.5, 1]},
        names,
        height=max(260, 60 + 24 * len(shares)),
    )


def learning_curves(record: Record) -> Figure | None:
    """The last stage of the best candidates, and of the pruned ones that ran longest."""
    best = record.best
    pruned = sorted((each for each in record.candidates if each.state == "pruned"), key=lambda c: -len(c.scores))
    kinds = [
        ("pruned", pruned[:_MOST_CURVES], {"color": GREY, "width": 1, "dash": "dot"}),
        ("complete", [c for c in record.leaderboard[:_MOST_CURVES] if c is not best], {"color": BLUE, "width": 1}),
        (_title_of_best(record), [best] if best else [], {"color": ORANGE, "width": 2.5}),
    ]
    traces = [
        {
            "name": name,
            "legendgroup": name,
            "showlegend": candidate is members[0],
            "x": list(range(1, len(candidate.scores) + 1)),
            "y": candidate.scores,
            "mode": "lines" if len(candidate.scores) > 1 else "markers",
            "line": line,
            "hovertext": plain(candidate.label),
            "hoverinfo": "text+y",
        }
        for name, members, line in kinds
        for candidate in members
    ]
    if all(len(candidate.scores) < 2 for candidate in record.candidates):
        return None
    return figure(traces, _title("step of the last stage"), _score_axis(record))


def _title_of_best(record: Record) -> str:
    return "winner" if record.header.verdict else "leader"


def _points(record: Record, candidates: Sequence[Candidate], x: Callable[[Candidate], object]) -> list[dict[str, Any]]:
    best, shown, size = record.best, record.header.metric.shown, 8 if len(candidates) < 200 else 4
    kinds: dict[str, tuple[list[Candidate], dict[str, object]]] = {
        "candidate": (
            [each for each in candidates if not each.control and each is not best],
            {"color": BLUE, "size": size, "opacity": 0.6},
        ),
        "control": (
            [each for each in candidates if each.control and each is not best],
            {"color": GREY, "size": 9, "symbol": "diamond"},
        ),
        _title_of_best(record): (
            [each for each in candidates if each is best],
            {"color": ORANGE, "size": 13, "symbol": "star"},
        ),
    }
    return [
        {
            "name": name,
            "mode": "markers",
            "marker": marker,
            "x": [x(each) for each in members],
            "y": [each.score for each in members],
            "hovertext": [f"{plain(each.label)}<br>{shown(each.metrics['score'])}" for each in members],
            "hoverinfo": "text",
        }
        for name, (members, marker) in kinds.items()
        if members
    ]


def _line(name: str, points: Sequence[tuple[float, float | None]], shape: str = "linear") -> dict[str, Any]:
    x, y = [x for x, _ in points], [y for _, y in points]
    line = {"color": GREY, "width": 1.5, "shape": shape}
    return {"name": name, "x": x, "y": y, "mode": "lines", "line": line, "hoverinfo": "skip"}


def _title(text: str) -> dict[str, Any]:
    return {"title": {"text": plain(text), "standoff": 10}}


def _score_axis(record: Record) -> dict[str, Any]:
    metric = record.header.metric
    return _title(f"student {metric.name}" + ("" if metric.maximise else " (lower is better)"))
