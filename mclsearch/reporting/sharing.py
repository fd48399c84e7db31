"""The stage graph, and what sharing its stages saved."""

import statistics
from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from mclsearch.reporting.charts import BLUE, GREY, ORANGE, Figure, figure, plain
from mclsearch.reporting.tables import Table, duration
from mclsearch.search.record import Candidate, Record, StageRecord

_TALLEST = 12
"""Nodes in a column. A larger search is drawn for its best candidates only."""


@dataclass
class _Node:
    """A stage; or the last stages of sibling candidates, together."""

    stage: StageRecord
    last: bool
    candidates: list[Candidate] = field(default_factory=list)


def savings(record: Record) -> Table:
    kinds: dict[str, list[StageRecord]] = {}
    for stage in record.stages:
        kinds.setdefault(stage.kind, []).append(stage)
    rows = []
    for kind, uses in kinds.items():
        paid = sum({stage.key: stage.seconds for stage in uses if stage.seconds}.values())
        saved = sum(stage.seconds for stage in uses) - paid
        counts = {"needed": f"{len(uses):,}", "distinct": f"{len({stage.key for stage in uses}):,}"}
        rows.append({"stage": kind, **counts, "training": duration(paid), "saved": duration(max(0, saved))})
    return Table.of(rows, caption="Confirmation included. A stage's time counts whichever search trained it.")


def stage_graph(record: Record) -> tuple[Figure, int] | None:
    """The figure, and how many candidates it leaves out."""
    nodes, left_out = _nodes(record)
    if not nodes:
        return None
    ancestors: dict[str, set[str]] = {}
    depth: dict[str, int] = {}
    for key, node in nodes.items():
        parents = [parent for parent in node.stage.parents if parent in ancestors]
        ancestors[key] = set(parents).union(*(ancestors[parent] for parent in parents))
        depth[key] = 1 + max((depth[parent] for parent in parents), default=0)
    # One column for a kind, at its deepest; and one more each time that it follows itself.
    turn = {
        key: (n.stage.kind, sum(nodes[a].stage.kind == n.stage.kind for a in ancestors[key]))
        for key, n in nodes.items()
    }
    deepest = {turn[key]: depth[key] for key in sorted(depth, key=depth.__getitem__)}
    depth = {key: deepest[turn[key]] for key in nodes}
    columns = sorted({(depth[key], node.stage.kind) for key, node in nodes.items()})
    # An arrow that a longer path implies would only cross the stages on that path.
    direct = {
        key: [
            p
            for p in node.stage.parents
            if p in nodes and not any(p in ancestors.get(q, ()) for q in node.stage.parents)
        ]
        for key, node in nodes.items()
    }
    places = _places(nodes, depth, columns)
    tallest = max(Counter(x for x, _ in places.values()).values())
    bow = 0.33 / max(tallest, 4)
    edges = [point for key in nodes for parent in direct[key] for point in _curve(places[parent], places[key], bow)]
    lines = {"x": [x for x, _ in edges], "y": [y for _, y in edges], "mode": "lines", "hoverinfo": "skip"}
    best = record.best
    dots: dict[str, Any] = {
        "x": [places[key][0] for key in nodes],
        "y": [places[key][1] for key in nodes],
        "mode": "markers+text",
        "text": [str(len(node.candidates)) for node in nodes.values()],
        "textfont": {"color": "white", "size": 11},
        "marker": {
            "size": 24,
            "color": [
                ORANGE if any(each is best for each in node.candidates) else BLUE if len(node.candidates) > 1 else GREY
                for node in nodes.values()
            ],
        },
        "hovertext": [_about(node) for node in nodes.values()],
        "hoverinfo": "text",
    }
    x = {"tickvals": list(range(len(columns))), "ticktext": [plain(kind) for _, kind in columns], "side": "top"}
    graph = figure(
        [lines | {"line": {"color": "#c3cad4", "width": 1.2}}, dots],
        x | {"range": [-0.4, len(columns) - 0.6]},
        {"visible": False, "range": [1, 0]},
        showlegend=False,
        height=max(260, 60 + 52 * tallest),
    )
    return graph, left_out


def _nodes(record: Record) -> tuple[dict[str, _Node], int]:
    """Parents first."""
    best = record.best
    order = [*filter(None, [best]), *record.leaderboard, *record.candidates]
    nodes: dict[str, _Node] = {}
    heights: Counter[str] = Counter()
    left_out, upstream = 0, {stage.key for candidate in record.candidates for stage in candidate.stages[:-1]}
    for candidate in {each.number: each for each in order if each.stages}.values():
        keys = [
            stage.key if stage.key in upstream else " ".join((stage.kind, *stage.parents)) for stage in candidate.stages
        ]
        new = {key: stage for key, stage in zip(keys, candidate.stages, strict=True) if key not in nodes}
        if any(heights[stage.kind] >= _TALLEST for stage in new.values()):
            left_out += 1
            continue
        heights.update({stage.kind for stage in new.values()})
        nodes |= {key: _Node(stage, last=key != stage.key) for key, stage in new.items()}
        for key in keys:
            nodes[key].candidates.append(candidate)
    return nodes, left_out


def _places(
    nodes: dict[str, _Node], depth: dict[str, int], columns: list[tuple[int, str]]
) -> dict[str, tuple[float, float]]:
    """A stage sits level with the last stages that need it, so that each family reads along one line."""
    families = sorted(
        {tuple(stage.key for stage in each.stages[:-1]) for node in nodes.values() for each in node.candidates}
    )
    rows = {family: row for row, family in enumerate(families)}
    level = {
        key: statistics.fmean({rows[tuple(stage.key for stage in each.stages[:-1])] for each in node.candidates})
        for key, node in nodes.items()
    }
    places = {}
    for x, column in enumerate(columns):
        members = sorted(
            (key for key, node in nodes.items() if (depth[key], node.stage.kind) == column), key=level.__getitem__
        )
        for index, key in enumerate(members):
            places[key] = (float(x), (index + 0.5) / len(members))
    return places


def _curve(start: tuple[float, float], end: tuple[float, float], bow: float) -> list[tuple[float | None, float | None]]:
    """A line that bows around any column that it skips. None ends it."""
    (x, y), across, down = start, end[0] - start[0], end[1] - start[1]
    steps = [step / 12 for step in range(13)] if across > 1 else [0, 1]
    return [*((x + t * across, y + t * down + 4 * t * (1 - t) * bow) for t in steps), (None, None)]


def _about(node: _Node) -> str:
    labels = [plain(candidate.label) for candidate in node.candidates[:8]] + ["…"] * (len(node.candidates) > 8)
    head = f"one {node.stage.kind} for each of" if node.last else f"{node.stage.key}, {node.stage.seconds:.1f} s, for"
    return "<br>".join([plain(head), *labels])
