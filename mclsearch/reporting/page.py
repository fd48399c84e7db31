"""Puts the report together."""

from collections import Counter
from importlib.resources import files

import jinja2

from mclsearch.files import csv_text
from mclsearch.reporting import charts, sharing, tables
from mclsearch.reporting.examples import data_uri, example_rows
from mclsearch.reporting.exhibits import exhibits
from mclsearch.reporting.tables import duration
from mclsearch.search.record import Record
from mclsearch.search.results import candidate_rows

_SHOWN = 50
"""Rows of the leaderboard on the page. Its files hold them all."""


def page(record: Record) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("mclsearch.reporting", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["download"] = lambda text: data_uri("text/plain;charset=utf-8", text.encode())
    definition = record.header.definition
    costs = [
        charts.against_cost(record, "measurement_rate", "measurement rate", ".3~%"),
        charts.against_cost(record, "student_size", "student size (parameters)", ".3~s"),
        charts.against_cost(record, "experts_size", "experts' size (parameters)", ".3~s"),
    ]
    effects = [charts.effect(record, name, values) for name, values in definition.ranges.items()]
    ranks = {candidate.number: rank for rank, candidate in enumerate(record.leaderboard)}
    rows = sorted(candidate_rows(record), key=lambda row: ranks.get(int(str(row["number"])), len(ranks)))
    return environment.get_template("page.html").render(
        record=record,
        metric=record.header.metric,
        headlines=_headlines(record),
        finalists=tables.finalists(record),
        thresholds=tables.threshold_table(record),
        exhibits=exhibits(record),
        grid=tables.grid(record),
        against_teacher=charts.against_teacher(record),
        curves=charts.learning_curves(record),
        effects=list(filter(None, effects)),
        importance=charts.importance(record),
        costs=list(filter(None, costs)),
        graph=sharing.stage_graph(record),
        savings=sharing.savings(record),
        examples=example_rows(record),
        leaderboard=tables.leaderboard(record),
        shown=_SHOWN,
        csv=csv_text(rows),
        failures=_failures(record),
        provenance=_provenance(record),
        settings={name: tables.value_text(value) for name, value in definition.settings.items()},
        plotly=(files("plotly") / "package_data" / "plotly.min.js").read_text(encoding="utf-8"),
    )


def _headlines(record: Record) -> dict[str, str]:
    states = Counter(candidate.state for candidate in record.candidates)
    counts = ", ".join(
        f"{states[state]:,} {state}" for state in ("complete", "pruned", "failed", "open") if states[state]
    )
    best, verdict = record.best, record.header.verdict
    headlines = {"winner" if verdict else "leader": best.label} if best else {}
    return headlines | {"candidates": counts or "none", "training saved by sharing": duration(record.seconds_saved)}


def _failures(record: Record) -> dict[str, list[str]]:
    """The candidates' labels, by cause."""
    failures: dict[str, list[str]] = {}
    for candidate in record.candidates:
        if candidate.state == "failed":
            failures.setdefault(candidate.error, []).append(candidate.label)
    return failures


def _provenance(record: Record) -> dict[str, str]:
    header, definition = record.header, record.header.definition
    data, done = definition.data, header.invocation
    names = ", ".join(data.classes[:20]) + ", …" * (len(data.classes) > 20)
    confirming = f"; {', '.join(map(str, header.verdict.seeds))} for confirmation" if header.verdict else ""
    training = sum({stage.key: stage.seconds for stage in record.stages if stage.seconds}.values())
    last = f"trained {done.trained:,} stages and reused {done.reused:,} in {duration(done.seconds)}; {done.hardware}"
    return {
        "own settings": ", ".join(f"{name}={tables.value_text(value)}" for name, value in header.config.items()),
        "searched": "; ".join(f"{name}={str(values)[:200]}" for name, values in definition.ranges.items()) or "nothing",
        "data": f"{data.train:,} training, {data.validation:,} validation and {data.unlabelled:,} unlabelled signals "
        f"of {'×'.join(map(str, data.shape))}",
        "targets": f"{len(data.classes):,} classes: {names}" if data.classes else f"{data.outputs} numbers",
        "data fingerprint": data.fingerprint,
        "seeds": f"{definition.seed} for the search{confirming}",
        "compute": f"{duration(training)} of training in {definition.precision}",
        **({"last command": last} if done.hardware else {}),
        "versions": ", ".join(f"{name} {version}" for name, version in header.versions.items()),
        "training code": definition.code,
    }
