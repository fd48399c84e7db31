"""A search's summary.json, candidates.csv and best.yaml."""

import json
import shutil

from mclsearch.files import config_text, csv_text, replace_file
from mclsearch.search.record import FORMAT, Record


def write_results(record: Record) -> None:
    """The files that users and their scripts read."""
    header, best, folder = record.header, record.best, record.folder
    if is_overtaken(record):
        shutil.rmtree(folder / "pair", ignore_errors=True)
        (folder / "resolved.yaml").unlink(missing_ok=True)
    replace_file(folder / "candidates.csv", csv_text(candidate_rows(record)))
    summary = {
        "format": FORMAT,
        "name": record.name,
        "metric": header.metric.model_dump(),
        "best": best and best.model_dump(include={"number", "label", "params", "metrics"}) | {"score": best.score},
        "conclusion": record.conclusion,
        "verdict": header.verdict and header.verdict.model_dump(exclude={"stages"}),
        "candidates": {
            state: sum(candidate.state == state for candidate in record.candidates)
            for state in ("complete", "pruned", "failed", "open")
        },
        "stages": header.invocation.model_dump(include={"trained", "reused"}),
        "seconds": {
            "wall": header.invocation.seconds,
            "training": header.invocation.training_seconds,
            "saved": record.seconds_saved,
        },
        "thresholds": [
            span.model_dump(exclude={"decisions"})
            | {"candidate": found and found.number, "score": found and found.score}
            | {"experts": found and found.metrics.get("experts")}
            for span, found in record.intervals
        ],
        "data": header.definition.data.model_dump(),
    }
    replace_file(folder / "summary.json", json.dumps(summary, indent=1))
    if best:
        replace_file(folder / "best.yaml", config_text(record.config(best)))


def is_overtaken(record: Record) -> bool:
    """Whether the folder holds the weights of a candidate that no longer leads."""
    try:
        written = json.loads((record.folder / "summary.json").read_bytes())["best"]["params"]
    except (OSError, ValueError, KeyError, TypeError):
        return False
    return bool(record.best and record.best.params != written)


def candidate_rows(record: Record) -> list[dict[str, object]]:
    """One row per settled candidate. A pruned one has no score, since it never reached its best epoch."""
    best, confirmed = record.best, record.confirmed
    metrics = dict.fromkeys(name for candidate in record.candidates for name in candidate.metrics if name != "score")
    return [
        {"number": candidate.number, "state": candidate.state, "score": candidate.score}
        | {name: candidate.params.get(name) for name in record.header.definition.ranges}
        | {"best": candidate is best, "confirmed_score": confirmed.get(candidate.number)}
        | {name: candidate.metrics.get(name) for name in metrics}
        | {"epochs_run": len(candidate.scores), "error": candidate.error}
        for candidate in record.candidates
        if candidate.state != "open"
    ]
