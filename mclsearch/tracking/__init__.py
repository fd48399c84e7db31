"""MLflow as a view of searches and final models. Whatever it lacks is filled in from the output folder.

MLflow is slow to import and reads its switches then, so the modules that use it are imported after ``connect``.
"""

import re
from collections.abc import Callable
from pathlib import Path

from mclsearch.config.options import Places
from mclsearch.tracking import database
from mclsearch.tracking.connection import check_uri, connect, shown, trouble
from mclsearch.tracking.follower import Follower
from trainables.errors import InputError, RunError

__all__ = ["Follower", "check_uri", "config_of_run", "log_model"]


def log_model(places: Places, folder: Path, warn: Callable[[str], None]) -> None:
    """Show the final model in ``folder`` as a run, and register its networks."""
    try:
        connection = connect(places)
        from mclsearch.tracking.models import write_model

        write_model(connection, folder)
    except Exception as error:  # Whatever ails a view, the model is saved.
        warn(f"{trouble(places, error)} Nothing is lost: mclsearch.ui fills in missing runs.")


def config_of_run(places: Places, run_id: str) -> str:
    """The YAML that trains a candidate's or a final model's run again."""
    check_uri(places)
    unknown = InputError(
        f"MLflow at {shown(places)} has no run {run_id[:80]}. Copy the run id from the run's page, and give the out= "
        "or tracking= that its search had."
    )
    if not re.fullmatch(r"[0-9a-fA-F]{32}", run_id):
        raise unknown
    if not places.tracking and not (places.folder / database.FILE).exists():
        raise unknown
    try:
        run = connect(places).client.get_run(run_id.lower())
    except Exception as error:
        if getattr(error, "error_code", None) == "RESOURCE_DOES_NOT_EXIST":
            raise unknown from None
        raise RunError(f"{trouble(places, error)} Give config= a best.yaml or a search's name instead.") from None
    from mclsearch.tracking.experiment import config_in

    if not (config := config_in(run)):
        raise InputError(f"The run {run_id} holds no settings of mclsearch. Give a candidate's or a final model's run.")
    return config
