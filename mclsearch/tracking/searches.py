"""A search as an MLflow experiment: one run for each settled candidate."""

import json
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path

from mclsearch.config.options import Places
from mclsearch.files import config_text
from mclsearch.search.record import Candidate, Header, Record
from mclsearch.tracking.connection import Connection
from mclsearch.tracking.experiment import NOTE, Curves, Experiment, RunView, markdown, metric_name
from trainables.errors import InputError, RunError
from trainables.frozen import digest

_STATUS = {"complete": "FINISHED", "pruned": "KILLED", "failed": "FAILED"}
_VIEW = "leaderboard"


class SearchView:
    def __init__(self, connection: Connection, places: Places, record: Record) -> None:
        self._own, self._store = connection.own, places.store or record.store_location
        self._experiment = Experiment(connection, search_key(record.name, record.header), record.name)
        self._written: dict[int, Candidate] | None = None
        self._curve = lru_cache(maxsize=1024)(self._stored_curve)

    @property
    def link(self) -> str:
        return leaderboard_link(self._experiment.id)

    def follow(self, record: Record) -> None:
        """While the search runs: write the candidates that have changed, and leave the last verdict's marks alone."""
        if self._written is None:
            self._experiment.read()
            self._written = {}
        uses = _uses(record)
        for candidate in record.candidates:
            if candidate.state != "open" and self._written.get(candidate.number) is not candidate:
                self._experiment.write(self._run(record, candidate, uses))
                self._written[candidate.number] = candidate
        self._describe(record)

    def complete(self, record: Record) -> None:
        """Make every run agree with the record, its verdict and its winner."""
        experiment, means, best, uses = self._experiment, record.confirmed, record.best, _uses(record)
        experiment.read()
        confirmed = metric_name(f"confirmed_{record.header.metric.name}")
        for candidate in record.candidates:
            if candidate.state != "open":
                view, mean = self._run(record, candidate, uses), means.get(candidate.number)
                view = replace(
                    view,
                    metrics={**view.metrics, **({} if mean is None else {confirmed: mean})},
                    withdrawn=[confirmed] if mean is None else [],
                    tags={**view.tags, "best": "true" if candidate is best else None},
                    files=_winner_files(record, candidate) if candidate is best else {},
                )
                experiment.write(view)
        settled = {digest(candidate.params) for candidate in record.candidates if candidate.state != "open"}
        for key in experiment.runs.keys() - settled:
            # On a team's server these may come from a colleague's copy of the same search.
            if self._own or experiment.runs[key].info.status == "RUNNING":
                experiment.remove(key)
            elif "best" in experiment.runs[key].data.tags:
                experiment.client.delete_tag(experiment.runs[key].info.run_id, "best")
        self._describe(record)

    def _run(self, record: Record, candidate: Candidate, uses: Counter[str]) -> RunView:
        metric = record.header.metric.name
        names = {"score": f"student_{metric}", "teacher_score": f"teacher_{metric}"}
        stages = _stage_names(candidate)
        tags = {
            "number": str(candidate.number),
            "state": candidate.state,
            "error": candidate.error or None,
            "control": "true" if candidate.control else None,
            "shared_stages": ", ".join(name for name, key in stages.items() if uses[key] > 1) or None,
        }
        return RunView(
            key=digest(candidate.params),
            name=candidate.label[:250],
            status=_STATUS[candidate.state],
            outcome=digest([candidate.state, candidate.scores, sorted(candidate.metrics)]),
            config=config_text(record.config(candidate)),
            params=candidate.params,
            metrics={names.get(name, name): value for name, value in candidate.metrics.items()},
            tags=tags | {f"stage.{name}": key for name, key in stages.items()},
            seconds=sum(stage.seconds for stage in candidate.stages[-1:]),
            curves=partial(self._curves, candidate, metric),
        )

    def _curves(self, candidate: Candidate, metric: str) -> tuple[Curves, bool]:
        curves: Curves = defaultdict(dict, {f"validation_{metric}": dict(enumerate(candidate.scores, 1))})
        for stage, key in _stage_names(candidate).items():
            for epoch, values in enumerate(self._curve(key) or (), 1):
                for name, value in values.items():
                    curves[f"training/{stage}/{name}"][epoch] = value
        return curves, all(self._curve(stage.key) is not None for stage in candidate.stages)

    def _stored_curve(self, key: str) -> list[dict[str, float]] | None:
        # Imported late: it brings in torch, which a view that is up to date does not need.
        from trainables.store import Store

        with suppress(RunError, InputError):  # Scores are worth showing even where the store is out of reach.
            return next((manifest.curve for manifest in Store(self._store).manifests(key)), [])
        return None

    def _describe(self, record: Record) -> None:
        header, metric = record.header, record.header.metric
        lines = [
            *(f"{name}: {value}" for name, value in header.config.items()),
            *(f"{name}: {values}" for name, values in header.definition.ranges.items()),
            f"data fingerprint: {header.definition.data.fingerprint}",
        ]
        note = "\n".join([markdown(record.conclusion), "", *(f"- {markdown(line[:300])}" for line in lines)])
        scores = [metric_name(f"{who}_{metric.name}") for who in ("student", "confirmed", "teacher")]
        state = {
            "orderByKey": f"metrics.`{scores[0]}`",
            "orderByAsc": not metric.maximise,
            "selectedColumns": [
                *(f"metrics.`{name}`" for name in (*scores, "student_size", "teacher_size")),
                *(f"params.`{name}`" for name in header.definition.ranges),
                "tags.`best`",
                "tags.`state`",
            ],
            "runsHiddenMode": "SHOWALL",
        }
        view = {"name": "Leaderboard", "createdAt": 0, "state": json.dumps(state)}
        self._experiment.tag(
            {
                NOTE: note[:20_000],
                "mlflow.experimentKind": "custom_model_development",
                f"mlflow.sharedViewState.{_VIEW}": json.dumps(view),
            }
        )


def search_key(name: str, header: Header) -> str:
    """A name can be used again for another search, whose scores must not join the old ones."""
    return digest([name, header.definition.model_dump(mode="json")])


def leaderboard_link(experiment_id: str) -> str:
    """What follows the UI's address."""
    return f"#/experiments/{experiment_id}/runs?workflowType=machine_learning&viewStateShareKey={_VIEW}"


def _uses(record: Record) -> Counter[str]:
    return Counter(stage.key for candidate in record.candidates for stage in candidate.stages)


def _stage_names(candidate: Candidate) -> dict[str, str]:
    """Each stage's key under its kind, numbered where a kind comes again."""
    seen: Counter[str] = Counter()
    names = {}
    for stage in candidate.stages:
        seen[stage.kind] += 1
        names[metric_name(stage.kind + (f"_{seen[stage.kind]}" if seen[stage.kind] > 1 else ""))] = stage.key
    return names


def _winner_files(record: Record, best: Candidate) -> dict[str, Path]:
    config = record.folder / "best.yaml"
    # After an interruption the folder may still hold an earlier winner's files.
    if not config.exists() or config.read_text(encoding="utf-8") != config_text(record.config(best)):
        return {}
    weights = [
        file for file in sorted(record.folder.glob("pair/*.safetensors")) if file.stem not in ("examples", "exhibits")
    ]
    files = [config, record.folder / "resolved.yaml", record.folder / "report.html", *weights]
    return {file.name: file for file in files if file.exists()}
