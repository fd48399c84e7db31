"""Finding the settings that ``train`` is given: a file, a search's name or an MLflow run id."""

import re
import tempfile
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from mclsearch.config.keys import keys_of
from mclsearch.config.options import Places, TrainOptions
from mclsearch.config.reading import Given, read_file
from mclsearch.config.request import Request, parse, request
from trainables.errors import InputError

FINAL_SEEDS = 2000
"""Final training counts up from the search's seed plus this, past the seeds of confirmation."""


def train_request(given: Mapping[str, object]) -> Request[TrainOptions]:
    """Its ``seed`` is the first of the seeds to train."""
    config = keys_of(TrainOptions)["config"].validated(given.get("config"))
    places = parse(Places, {name: value for name, value in given.items() if name in keys_of(Places)})
    file = Given() if config is None else _read(config, places)
    asked = request(TrainOptions, file, given)
    if asked.ranges:
        name, values = next(iter(asked.ranges.items()))
        raise InputError(f"{name}={values} is a range, and train needs one value. Give one, or search with tune.")
    # The seed in a best.yaml is its search's. A model's own config gives ``seeds`` beside it, and means it.
    exact = "seed" in given or {"seed", "seeds"} <= file.keys()
    seed = asked.options.seed + (0 if exact else FINAL_SEEDS)
    return replace(asked, options=asked.options.model_copy(update={"seed": seed}))


def _read(config: str, places: Places) -> Given:
    from mclsearch.search.folder import HEADER, find_search, read_header

    path = Path(config).expanduser()
    if path.is_file():
        best = path.resolve()
    elif (path / HEADER).is_file():
        best = path.resolve() / "best.yaml"
    elif re.fullmatch(r"[0-9a-f]{32}", config):
        from mclsearch import tracking

        with tempfile.TemporaryDirectory() as scratch:
            (text := Path(scratch) / "config.yaml").write_text(tracking.config_of_run(places, config), encoding="utf-8")
            return read_file(text)
    elif path.suffix in (".yaml", ".yml") or len(path.parts) > 1:
        raise InputError(f"config={config} does not exist. Give a best.yaml, a search's name or an MLflow run id.")
    else:
        best = find_search(places.folder, config) / "best.yaml"
    if not best.exists():
        raise InputError(f"The search {best.parent.name} has no winner yet. Run it to its end first.")
    file = read_file(best)
    # The search's own output folder and store hold the stages to reuse and the runs to link back to.
    if (best.parent / HEADER).exists():
        file.setdefault("out", str(best.parents[2]))
        file.setdefault("store", read_header(best.parent).store or str(best.parents[2] / "store"))
    return file
