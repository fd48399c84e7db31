"""A final model in MLflow: a run with its test scores, and each network as a registered model."""

import platform
import re
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import mlflow.pyfunc
import numpy as np
import yaml
from mlflow.entities import LoggedModel, LoggedModelOutput
from mlflow.exceptions import MlflowException
from mlflow.models import Model, ModelSignature
from mlflow.types import Schema, TensorSpec

from mclsearch.final.record import METRICS, Exported, FinalModel, read_model
from mclsearch.search.folder import read_header
from mclsearch.tracking.connection import Connection
from mclsearch.tracking.experiment import NOTE, Experiment, RunView, find_experiment, markdown
from mclsearch.tracking.searches import leaderboard_link, search_key
from trainables.errors import InputError
from trainables.frozen import digest

EXPERIMENT, ALIAS = "final models", "champion"


def write_model(connection: Connection, folder: Path) -> str:
    """Returns the link to its run, as it follows the UI's address."""
    model = read_model(folder)
    experiment = Experiment(connection, digest(EXPERIMENT), EXPERIMENT)
    experiment.tag({"mlflow.experimentKind": "custom_model_development"})
    experiment.read()
    run_id = experiment.write(_run(connection, folder, model))
    for network in model.networks:
        logged = _logged(experiment, run_id, folder / f"{network}.pt2", model)
        _register(connection, registered_name(folder.name, network), logged)
    return f"#/experiments/{experiment.id}/runs/{run_id}?workflowType=machine_learning"


def registered_name(name: str, network: str) -> str:
    """A name that can stand in ``models:/NAME@ALIAS``."""
    plain = re.sub(r"[^\w.-]", "_", name)
    return f"{plain}-{network}" if plain == name else f"{plain}-{digest(name)[:6]}-{network}"


def _run(connection: Connection, folder: Path, model: FinalModel) -> RunView:
    metric = model.metric.name
    scores = {f"test_{metric}": model.test, f"validation_{metric}": model.validation}
    scores |= {f"teacher_test_{metric}": model.teacher_test} if model.teacher_test else {}
    metrics = {name: each.score for name, each in (scores | model.figures).items()}
    for name, each in scores.items():
        metrics |= {f"{name}_median": each.median} | ({} if each.spread is None else {f"{name}_spread": each.spread})
    for name, network in model.networks.items():
        figures = {"size": network.parameters, "multiply_adds": network.multiply_adds, "latency_ms": network.latency_ms}
        metrics |= {f"{name}_{figure}": value for figure, value in figures.items()}
    search_id = _search_experiment(connection, folder.parent.parent, model.search)
    search = markdown(model.search or "")
    origin = f"[{search}]({leaderboard_link(search_id)})" if search_id else search
    note = f"Test {metric} {model.metric.shown(model.test.score)}, the mean over {len(model.seeds)} seeds."
    # Training the same model again measures another latency, and is still the same model.
    content = digest([folder.name, model.model_dump(mode="json", exclude={"networks", "versions"})])
    files = [folder / name for name in ("config.yaml", METRICS, "sensing.npz", "sensing.json")]
    return RunView(
        key=content,
        name=folder.name,
        status="FINISHED",
        outcome=content,
        config=files[0].read_text(encoding="utf-8"),
        params={**model.config, "seeds": ", ".join(map(str, model.seeds)), "exported_seed": model.exported_seed},
        metrics=metrics,
        tags={
            "search": model.search,
            "search_experiment_id": search_id,
            NOTE: note + (f" Its settings come from the search {origin}." if model.search else ""),
        },
        files={file.name: file for file in files if file.exists()},
    )


def _search_experiment(connection: Connection, out: Path, name: str | None) -> str | None:
    with suppress(OSError, InputError):  # The search may be in another output folder, or removed.
        if name and (found := find_experiment(connection, search_key(name, read_header(out / "searches" / name)))):
            return str(found.experiment_id)
    return None


def _logged(experiment: Experiment, run_id: str, file: Path, model: FinalModel) -> LoggedModel:
    client = experiment.client
    earlier = client.search_logged_models([experiment.id], filter_string=f"source_run_id = '{run_id}'")
    logged = next((each for each in earlier if each.name == file.stem), None)
    logged = logged or client.create_logged_model(experiment.id, file.stem, run_id)
    if logged.status != "READY" or not client.list_logged_model_artifacts(logged.model_id):
        with tempfile.TemporaryDirectory() as folder:
            described = Model(run_id=run_id, model_id=logged.model_id, signature=_signature(model.networks[file.stem]))
            _package(Path(folder), file, described, model.versions.get("torch", ""))
            client.log_model_artifacts(logged.model_id, folder)
        outputs = client.get_run(run_id).outputs
        if not outputs or logged.model_id not in [each.model_id for each in outputs.model_outputs]:
            client.log_outputs(run_id, [LoggedModelOutput(logged.model_id, step=0)])
        client.finalize_logged_model(logged.model_id, "READY")
    return logged


def _signature(network: Exported) -> ModelSignature:
    shapes = (network.input_shape, network.output_shape)
    inputs, outputs = (Schema([TensorSpec(np.dtype("float32"), (-1, *shape))]) for shape in shapes)
    return ModelSignature(inputs, outputs)


def _package(folder: Path, file: Path, described: Model, torch_version: str) -> None:
    """MLflow's PyTorch flavour around the exported file itself. Its ``save_model`` would trace the network again."""
    (folder / "data").mkdir()
    shutil.copyfile(file, folder / "data" / "model.pt2")
    described.add_flavor("pytorch", model_data="data", pytorch_version=torch_version, code=None)
    # The weights were exported on the CPU, and MLflow refuses to load them if it picks a GPU.
    mlflow.pyfunc.add_to_model(
        described, "mlflow.pytorch", data="data", python_env="python_env.yaml", model_config={"device": "cpu"}
    )
    described.save(folder / "MLmodel")
    torch = f"torch=={torch_version.partition('+')[0]}" if torch_version else "torch"
    (folder / "requirements.txt").write_text(f"mlflow=={mlflow.__version__}\n{torch}\n")
    environment = {
        "python": platform.python_version(),
        "build_dependencies": ["pip"],
        "dependencies": ["-r requirements.txt"],
    }
    (folder / "python_env.yaml").write_text(yaml.safe_dump(environment))


def _register(connection: Connection, name: str, logged: LoggedModel) -> None:
    client = connection.client
    try:
        client.create_registered_model(name)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":
            raise
    versions = client.search_model_versions(f"run_id = '{logged.source_run_id}'")
    # A source of models:/ID would be looked up in the process's default database, not in this one.
    version = next((each for each in versions if each.name == name), None) or client.create_model_version(
        name, logged.artifact_location, logged.source_run_id, model_id=logged.model_id
    )
    client.set_registered_model_alias(name, ALIAS, version.version)
