"""The candidates of a search, kept as an Optuna study in a journal file."""

from pathlib import Path
from typing import Literal

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.storages.journal import JournalFileBackend, JournalStorage
from optuna.trial import FrozenTrial, TrialState

from mclsearch.config.ranges import Choice, Range
from mclsearch.search.record import Candidate, Definition
from trainables.errors import InputError
from trainables.frozen import digest
from trainables.metric import Metric

optuna.logging.set_verbosity(optuna.logging.ERROR)

NAME = "search"
_STATES = {"complete": TrialState.COMPLETE, "pruned": TrialState.PRUNED, "failed": TrialState.FAIL}


class Study:
    """The writer. Only the holder of the search's lock makes one."""

    def __init__(self, file: Path, metric: Metric, definition: Definition) -> None:
        if file.exists():
            # A kill or a full disk can leave half a line, after which Optuna could read nothing.
            with file.open("r+b") as journal:
                journal.truncate(journal.read().rfind(b"\n") + 1)
        self._ranges, self._storage = definition.ranges, _storage(file)
        self._study = optuna.create_study(
            storage=self._storage, study_name=NAME, direction=direction(metric), load_if_exists=True
        )
        identity = digest(definition.model_dump(mode="json"))
        if "definition" not in self._study.user_attrs:
            self._study.set_user_attr("definition", identity)
        if self._study.user_attrs["definition"] != identity:
            raise InputError(f"{file} holds the scores of another search. Give another name, or remove its folder.")
        self._id = self._storage.get_study_id_from_name(NAME)
        self._open = {
            trial.user_attrs["candidate"]["number"]: trial.number
            for trial in self._study.get_trials(deepcopy=False, states=[TrialState.RUNNING])
        }

    def write(self, candidate: Candidate) -> None:
        """Record a new state. A candidate that is opened again gets a new trial, and its last trial counts."""
        if candidate.number not in self._open:
            trial = self._storage.create_new_trial(self._id, running_trial(candidate, self._ranges))
            self._open[candidate.number] = self._storage.get_trial_number_from_id(trial)
        if candidate.state != "open":
            number = self._open.pop(candidate.number)
            trial = self._storage.get_trial_id_from_study_id_trial_number(self._id, number)
            self._storage.set_trial_user_attr(trial, "candidate", candidate.model_dump(mode="json"))
            self._study.tell(number, candidate.score, _STATES[candidate.state])


def read_candidates(file: Path) -> tuple[Candidate, ...]:
    studies = _storage(file).get_all_studies() if file.exists() else []
    trials = optuna.load_study(study_name=NAME, storage=_storage(file)).get_trials(deepcopy=False) if studies else []
    latest = {trial.user_attrs["candidate"]["number"]: trial.user_attrs["candidate"] for trial in trials}
    return tuple(Candidate.model_validate(latest[number]) for number in sorted(latest))


def direction(metric: Metric) -> Literal["maximize", "minimize"]:
    return "maximize" if metric.maximise else "minimize"


def distribution(values: Range) -> BaseDistribution:
    if isinstance(values, Choice):
        return CategoricalDistribution(values.values)
    if isinstance(values.low, int):
        return IntDistribution(values.low, int(values.high), log=values.log)
    return FloatDistribution(values.low, values.high, log=values.log)


def running_trial(candidate: Candidate, ranges: dict[str, Range]) -> FrozenTrial:
    return optuna.trial.create_trial(
        state=TrialState.RUNNING,
        params=candidate.params,
        distributions={name: distribution(ranges[name]) for name in candidate.params},
        user_attrs={"candidate": candidate.model_dump(mode="json")},
    )


def _storage(file: Path) -> JournalStorage:
    return JournalStorage(JournalFileBackend(str(file), lock_obj=_AlreadyLocked()))  # type: ignore[arg-type]


class _AlreadyLocked:
    """Optuna's own lock is a file, which would stall the next command for 30 s after a kill."""

    def acquire(self) -> bool:
        return True

    def release(self) -> None:
        pass
