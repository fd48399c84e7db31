"""One MLflow experiment, brought in line with what its runs should show."""

import hashlib
import itertools
import re
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from mlflow.entities import Experiment as MlflowExperiment
from mlflow.entities import Metric, Param, Run, RunTag, ViewType
from mlflow.exceptions import MlflowException
from mlflow.store.artifact.artifact_repository_registry import get_artifact_repository
from mlflow.store.artifact.local_artifact_repo import LocalArtifactRepository
from mlflow.utils import validation

from mclsearch.tracking.connection import Connection
from trainables.frozen import digest

# The UI hides tags that start with "mlflow.", and these mean nothing to a reader.
KEY, _OUTCOME, _FILES, _CONFIG, _GAPS = map("mlflow.mclsearch.{}".format, ("key", "outcome", "files", "config", "gaps"))
NOTE = "mlflow.note.content"
_PLAIN_NAME = re.compile(r"\w[\w.-]*")
Curves = dict[str, dict[int, float]]
"""Values by epoch, for each metric."""


@dataclass(frozen=True)
class RunView:
    """What one run should show."""

    key: str
    name: str
    status: str
    outcome: str
    """Changes when what was logged is no longer true. MLflow cannot take that back, so the run is replaced."""
    config: str
    params: Mapping[str, object]
    metrics: Mapping[str, float]
    tags: Mapping[str, str | None]
    """None removes a tag."""
    seconds: float = 0
    """Shown as the run's duration."""
    withdrawn: Collection[str] = ()
    """Metrics that the run must not have."""
    curves: Callable[[], tuple[Curves, bool]] = field(default=lambda: ({}, True))
    """And whether they are whole. If not, the next write asks again."""
    files: Mapping[str, Path] | None = None
    """Artifacts by name. None leaves them as they are."""


class Experiment:
    """Found by its key, never by its name, which users may change and other searches may have."""

    def __init__(self, connection: Connection, key: str, name: str) -> None:
        self.client = connection.client
        found = find_experiment(connection, key) or _create(connection, key, name)
        self.id: str = found.experiment_id
        self._tags = dict(found.tags)
        if found.lifecycle_stage == "deleted":
            self.client.restore_experiment(self.id)
        self.runs: dict[str, Run] = {}
        """By key, as they were read. Those written since are read again only if they are written again."""
        self._written: set[str] = set()

    def read(self) -> None:
        self.runs, self._written, token = {}, set(), None
        surplus = []
        while token != "":
            page = self.client.search_runs([self.id], max_results=1000, order_by=["start_time DESC"], page_token=token)
            for run in page:
                # Pages are offsets, so a run that somebody adds meanwhile makes another come twice.
                if (
                    KEY in (tags := run.data.tags)
                    and self.runs.setdefault(tags[KEY], run).info.run_id != run.info.run_id
                ):
                    surplus.append(run)
            token = page.token or ""
        for run in surplus:
            self._remove(run)

    def tag(self, tags: Mapping[str, str]) -> None:
        for name, value in tags.items():
            if self._tags.get(name) != value:
                self.client.set_experiment_tag(self.id, name, value)
                self._tags[name] = value

    def remove(self, key: str) -> None:
        self._written.discard(key)
        self._remove(self.runs.pop(key))

    def write(self, view: RunView) -> str:
        """Log what the run lacks, and return its id. It is ended last, so one that is still running is half written."""
        if view.key in self._written:
            self.runs[view.key] = self.client.get_run(self.runs[view.key].info.run_id)
        run = self.runs.get(view.key)
        if run and (run.data.tags.get(_OUTCOME) != view.outcome or run.data.metrics.keys() & view.withdrawn):
            self.remove(view.key)
            run = None
        now, duration = time.time_ns() // 1_000_000, round(1000 * view.seconds)
        run = run or self.client.create_run(self.id, now - duration, {KEY: view.key, _OUTCOME: view.outcome}, view.name)
        info, data = run.info, run.data
        unfinished = info.status != view.status
        values = {metric_name(name): rounded(value) for name, value in view.metrics.items()}
        metrics = [Metric(name, value, now, 0) for name, value in values.items() if data.metrics.get(name) != value]
        wanted = {**view.tags, **_config_tags(view.config)}
        if unfinished or _GAPS in data.tags:
            curves, whole = view.curves()
            wanted[_GAPS] = None if whole else "true"
            # With one timestamp, points that are logged again are dropped as duplicates.
            metrics += [
                Metric(metric_name(name), rounded(value), info.start_time, epoch)
                for name, curve in curves.items()
                for epoch, value in curve.items()
            ]
        params = [Param(name, _text(value)) for name, value in view.params.items() if name not in data.params]
        if view.files is not None:
            wanted[_FILES] = self._put_files(run, view.files)
        cut = {name: value[: validation.MAX_TAG_VAL_LENGTH] for name, value in wanted.items() if value is not None}
        tags = [RunTag(name, value) for name, value in cut.items() if data.tags.get(name) != value]
        removed = [name for name in wanted if name not in cut and name in data.tags]
        if metrics or params or tags:
            self.client.log_batch(info.run_id, metrics, params, tags, synchronous=True)  # It splits large batches.
        for name in removed:
            self.client.delete_tag(info.run_id, name)
        if unfinished:
            self.client.set_terminated(info.run_id, view.status, info.start_time + duration)
        self.runs[view.key] = run
        self._written.add(view.key)
        return str(info.run_id)

    def _put_files(self, run: Run, files: Mapping[str, Path]) -> str | None:
        """Returns DIGEST/NAME/NAME…, which the run keeps as a tag once the files are all there."""
        if not files:
            self._remove_files(run)
            return None
        hashes = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files.values()]
        content = "/".join([digest(hashes), *files])
        present = {each.path for each in self.client.list_artifacts(run.info.run_id)}
        for name, file in files.items():
            if name not in present or run.data.tags.get(_FILES) != content:
                self.client.log_artifact(run.info.run_id, str(file))
        return content

    def _remove_files(self, run: Run) -> None:
        """Only what was put there from here: users may add files of their own."""
        for name in filter(_PLAIN_NAME.fullmatch, run.data.tags.get(_FILES, "").split("/")[1:]):
            repository = get_artifact_repository(run.info.artifact_uri, tracking_uri=self.client.tracking_uri)
            if isinstance(repository, LocalArtifactRepository):  # Its own deletion misreads a % in the path.
                Path(repository.artifact_dir, name).unlink(missing_ok=True)
            else:
                repository.delete_artifacts(name)

    def _remove(self, run: Run) -> None:
        if run.info.status == "RUNNING":
            self.client.set_terminated(run.info.run_id, "KILLED")
        self._remove_files(run)
        self.client.delete_run(run.info.run_id)


def find_experiment(connection: Connection, key: str) -> MlflowExperiment | None:
    found = connection.client.search_experiments(
        ViewType.ALL, filter_string=f"tags.`{KEY}` = '{key}'", order_by=["creation_time"]
    )
    return next(iter(found), None)


def config_in(run: Run) -> str:
    parts = (run.data.tags.get(f"{_CONFIG}.{index}", "") for index in itertools.count())
    return "".join(itertools.takewhile(bool, parts))


def metric_name(name: str) -> str:
    return re.sub(r"[^\w./ -]", "_", name)


def rounded(value: float) -> float:
    """The UI shows every digit. Counts stay exact."""
    return float(value) if float(value).is_integer() else float(f"{value:.4g}")


def markdown(text: str) -> str:
    """Text that a note shows as it is. The UI's dialect leaves some backslashes in, so these are HTML entities."""
    return re.sub(r"[\\`*_\[\]<>&~|#@]|:(?=\S)", lambda sign: f"&#{ord(sign[0])};", " ".join(text.split()))


def _create(connection: Connection, key: str, name: str) -> MlflowExperiment:
    client = connection.client
    location = (connection.artifacts / key[:12]).as_uri() if connection.artifacts else None
    try:
        created = client.create_experiment(name, location, {KEY: key})
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
        if found := find_experiment(connection, key):  # Another command made it just now.
            return found
        created = client.create_experiment(f"{name} ({key[:6]})", location, {KEY: key})
    return client.get_experiment(created)


def _config_tags(config: str) -> dict[str, str]:
    size = validation.MAX_TAG_VAL_LENGTH
    return {f"{_CONFIG}.{start // size}": config[start : start + size] for start in range(0, len(config), size)}


def _text(value: object) -> str:
    return (str(value).lower() if isinstance(value, bool) else str(value))[: validation.MAX_PARAM_VAL_LENGTH]
