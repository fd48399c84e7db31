"""The report's tables, each of which can also be written as LaTeX."""

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mclsearch.config.keys import Value
from mclsearch.config.ranges import Choice
from mclsearch.search.record import Candidate, Record

CHECK = "✓"
_MOST_ROWS, _MOST_COLUMNS = 64, 8
_EXPERTS = ("experts", "experts_size")
_LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"},
    **{"<": r"\textless{}", ">": r"\textgreater{}", "[": "{[}", "*": "{*}", "×": r"$\times$", "−": "$-$"},
    **{CHECK: r"\checkmark{}", "λ": r"$\lambda$", "ρ": r"$\rho$", "Φ": r"$\Phi$"},
    **{"η": r"$\eta$", "∞": r"$\infty$"},
}


@dataclass(frozen=True)
class Table:
    heads: Sequence[str]
    rows: Sequence[Sequence[str]]
    bold: set[tuple[int, int]] = field(default_factory=set)
    """Cells, by row and column."""
    caption: str = ""

    @classmethod
    def of(cls, rows: Sequence[dict[str, str]], bold_row: int | None = None, caption: str = "") -> "Table":
        """Without the columns that are empty."""
        heads = [head for head in (rows[0] if rows else ()) if any(row[head] for row in rows)]
        bold = set() if bold_row is None else {(bold_row, column) for column in range(len(heads))}
        return cls(heads, [[row[head] for head in heads] for row in rows], bold, caption)

    @property
    def latex(self) -> str:
        def line(cells: Sequence[str], row: int) -> str:
            texts = (re.sub(r"\s+", " ", text).translate(str.maketrans(_LATEX)) for text in cells)
            marked = (rf"\textbf{{{text}}}" if (row, i) in self.bold and text else text for i, text in enumerate(texts))
            return " & ".join(marked) + r" \\"

        return "\n".join(
            [
                r"% \usepackage{amssymb,booktabs}",
                rf"\begin{{tabular}}{{{'c' * len(self.heads)}}}",
                r"\toprule",
                line(self.heads, -1),
                r"\midrule",
                *(line(cells, row) for row, cells in enumerate(self.rows)),
                r"\bottomrule",
                "\\end{tabular}\n",
            ]
        )


def value_text(value: Value) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return f"{value:.4g}" if isinstance(value, float) else str(value)


def duration(seconds: float) -> str:
    if seconds < 100:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.1f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def leaderboard(record: Record) -> Table:
    """The complete candidates, best first."""
    ranking, best, confirmed = record.leaderboard, record.best, record.confirmed
    rows = [
        {"rank": str(rank), "candidate": candidate.label + " (control)" * candidate.control}
        | _scores(record, candidate, confirmed.get(candidate.number))
        for rank, candidate in enumerate(ranking, 1)
    ]
    return Table.of(rows, next((row for row, candidate in enumerate(ranking) if candidate is best), None))


def finalists(record: Record) -> Table | None:
    verdict, shown = record.header.verdict, record.header.metric.shown
    if not verdict:
        return None
    rows = [
        {
            "finalist": record.candidates[finalist.number].label,
            "in the search": cell(shown, record.candidates[finalist.number].score),
            **{
                f"seed {seed}": shown(finalist.scores[index]) if finalist.scores else "failed"
                for index, seed in enumerate(verdict.seeds)
            },
            "mean": cell(shown, finalist.mean),
        }
        for finalist in verdict.finalists
    ]
    return Table.of(rows, [finalist.number for finalist in verdict.finalists].index(verdict.winner))


def threshold_table(record: Record) -> Table | None:
    if not record.intervals:
        return None
    metric, count = record.header.metric, "{:,.0f}".format
    rows = [
        {name: value_text(span.params.get(name, "")) for name in record.header.definition.ranges}
        | {"from": value_text(span.low), "below": value_text(span.high) if span.high else "∞"}
        | {"tried at": value_text(span.value)}
        | {name.replace("_", " "): cell(count, found.metrics.get(name) if found else None) for name in _EXPERTS}
        | {f"best {metric.name}": cell(metric.shown, found.score if found else None) or "none"}
        | {"candidate": str(found.number) if found else ""}
        for span, found in record.intervals
    ]
    best = record.best
    won = (
        row
        for row, span in enumerate(record.header.spans)
        if best and span.decisions == best.decisions and span.params.items() <= best.params.items()
    )
    return Table.of(rows, next(won, None), "Within an interval, every threshold trains the same stages on this seed.")


def grid(record: Record) -> Table | None:
    """The paper's layout: a row for each combination, check marks for switches, and one key across the columns."""
    ranges, metric = record.header.definition.ranges, record.header.metric
    choices = {name: values.values for name, values in ranges.items() if isinstance(values, Choice)}
    settled = [candidate for candidate in record.candidates if candidate.state != "open"]
    pruned = sum(candidate.state == "pruned" for candidate in settled)
    if len(choices) < len(ranges) or len(settled) < 2 or 2 * pruned > len(settled):
        return None
    across = _across(choices, settled)
    down = {name: values for name, values in choices.items() if name != across}
    rows: dict[tuple[int, ...], list[Candidate]] = {}
    for candidate in settled:
        place = (
            values.index(candidate.params[name]) if name in candidate.params else -1 for name, values in down.items()
        )
        rows.setdefault(tuple(place), []).append(candidate)
    if len(rows) > _MOST_ROWS:
        return None
    groups = [rows[place] for place in sorted(rows)]
    keys = [dict(_key_cell(name, values, group[0]) for name, values in down.items()) for group in groups]

    def result(candidate: Candidate | None) -> str:
        return "" if candidate is None else cell(metric.shown, candidate.score) or candidate.state

    columns: list[list[Candidate | None]]
    if across:
        columns = [
            [next((each for each in group if each.params.get(across, value) == value), None) for group in groups]
            for value in choices[across]
        ]
        heads = [*keys[0], *map(value_text, choices[across])]
        cells = [[*key.values(), *(result(column[row]) for column in columns)] for row, key in enumerate(keys)]
    else:
        columns = [[group[0] for group in groups]]
        figures = Table.of([_scores(record, each) | {f"student {metric.name}": result(each)} for each, *_ in groups])
        varying = [i for i in range(len(figures.heads)) if not i or len({row[i] for row in figures.rows}) > 1]
        heads = [*keys[0], *(figures.heads[i] for i in varying)]
        cells = [[*key.values(), *(row[i] for i in varying)] for key, row in zip(keys, figures.rows, strict=True)]
    bold = set()
    for index, column in enumerate(columns, len(down)):
        scores = {
            row: metric.sign * c.score for row, c in enumerate(column) if c and c.score is not None and not c.control
        }
        bold |= {(row, index) for row, score in scores.items() if score == max(scores.values())}
    caption = f"Validation {metric.name} on one seed" + (f", with {across} across the columns" if across else "")
    return Table(heads, cells, bold, f"{caption}. The best of a column is bold, controls aside.")


def _across(choices: dict[str, tuple[Value, ...]], candidates: Sequence[Candidate]) -> str | None:
    """As in the paper, the key that sets the number of measurements; failing that, the one with most values."""

    def sets_measurements(name: str) -> bool:
        pairs = {
            (each.params[name], each.metrics["measurements"])
            for each in candidates
            if name in each.params and "measurements" in each.metrics and not each.control
        }
        return len(pairs) == len(dict(pairs)) and len(set(dict(pairs).values())) > 1

    if len(choices) < 2:
        return None
    fitting = [
        name
        for name, values in choices.items()
        if len(values) <= _MOST_COLUMNS and (len(values) > 2 or sets_measurements(name))
    ]
    return max(fitting, key=lambda name: (sets_measurements(name), len(choices[name])), default=None)


def _key_cell(name: str, values: tuple[Value, ...], candidate: Candidate) -> tuple[str, str]:
    """A head and a cell. A choice between zero and one other number is a switch too."""
    value = candidate.params.get(name)
    switch = len(values) == 2 and 0 in values and all(isinstance(each, int | float) for each in values)
    on = next((each for each in values if each), None)
    head = f"{name} = {value_text(on)}" if switch and on is not True else name
    if name not in candidate.params:
        return head, "–"
    return head, CHECK * bool(value) if switch else value_text(value)


def _scores(record: Record, candidate: Candidate, confirmed: float | None = None) -> dict[str, str]:
    metric, metrics, count = record.header.metric, candidate.metrics, "{:,.0f}".format
    return {
        f"student {metric.name}": cell(metric.shown, candidate.score),
        "confirmed": cell(metric.shown, confirmed),
        f"teacher {metric.name}": cell(metric.shown, metrics.get("teacher_score")),
        "measurements": cell(count, metrics.get("measurements")),
        "student size": cell(count, metrics.get("student_size")),
        "teacher size": cell(count, metrics.get("teacher_size")),
    }


def cell(shown: Callable[[float], str], value: float | None) -> str:
    return "" if value is None or math.isnan(value) else shown(value)
