"""mclsearch from Python. Keys are those of the commands: as ``"key=value"`` text, or as keywords and nested dicts.

search = api.tune("space=teacher_capacity", candidates=8, distil={"weight": "choice(0, 1)"})
search.candidates, search.load_pair()
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from torch import nn

from mclsearch.config.keys import flattened
from mclsearch.config.reading import read_arguments
from mclsearch.config.request import Params, tune_request
from mclsearch.estimate import Estimate, estimate
from mclsearch.final.config import train_request
from mclsearch.final.prediction import predictions, reconstructions
from mclsearch.final.record import FinalModel, read_model
from mclsearch.final.training import run_training
from mclsearch.pair import load_pair
from mclsearch.search.folder import find_search, read_record
from mclsearch.search.record import Record
from mclsearch.search.results import candidate_rows
from mclsearch.searching import run_search
from mclsearch.terminal import Terminal
from trainables.errors import InputError


@dataclass(frozen=True, repr=False)
class Search:
    record: Record

    def __repr__(self) -> str:
        return f"<Search {self.record.name}: {self.record.conclusion}>"

    @property
    def candidates(self) -> pd.DataFrame:
        """The rows of candidates.csv."""
        return pd.DataFrame(candidate_rows(self.record))

    @property
    def best(self) -> Params:
        """The winner's searched values."""
        return dict(self.record.best.params) if self.record.best else {}

    def load_pair(self) -> dict[str, nn.Module]:
        """The winner's ``student``, and its ``teacher`` if it has one. They take scaled, channels-last batches."""
        return load_pair(self.record)


@dataclass(frozen=True)
class Model:
    folder: Path

    @property
    def metrics(self) -> FinalModel:
        return read_model(self.folder)

    def predict(self, input: Any, kind: str = "auto") -> pd.DataFrame:
        """Predictions for a path, or for an array of signals or of measurements."""
        return pd.DataFrame(predictions(self.folder, input, kind))

    def reconstruct(self, input: Any) -> np.ndarray:
        """A lifelong model's reconstructions, as uint8 images."""
        return reconstructions(self.folder, input)[1]


def tune(*arguments: str, quiet: bool = False, **keys: Any) -> Search:
    """Run a search, or go on with it. ``data`` may also be a torch Dataset, or a dict of them by split."""
    given, data = _given(arguments, keys)
    request = tune_request(given)
    if request.options.dry_run:
        raise InputError("For a dry run, call api.dry_run with the same keys.")
    return Search(run_search(request, Terminal(quiet), data))


def dry_run(*arguments: str, **keys: Any) -> Estimate:
    given, data = _given(arguments, keys)
    return estimate(tune_request(given), data)


def open_search(name: str | None = None, out: str | Path = "mlruns") -> Search:
    """A stored search by name; by default the latest."""
    return Search(read_record(find_search(Path(out).expanduser().resolve(), name)))


def train(*arguments: str, quiet: bool = False, **keys: Any) -> Model:
    """Final training. ``config`` may also be a Search."""
    if isinstance(keys.get("config"), Search):
        keys["config"] = keys["config"].record.folder
    given, data = _given(arguments, keys)
    return Model(run_training(train_request(given), Terminal(quiet), data))


def _given(arguments: Sequence[str], keys: dict[str, Any]) -> tuple[Mapping[str, object], object]:
    data = None if isinstance(keys.get("data", ""), str | Path) else keys.pop("data")
    given, named = read_arguments(arguments), flattened(keys)
    if twice := given.keys() & named.keys():
        raise InputError(f"{min(twice)} is given twice. Give it once.")
    return given | named, data
