"""MLflow's UI, served from this process so that nothing can outlive the command."""

import os
import socket
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from mclsearch.tracking.connection import configure
from trainables.errors import InputError

if TYPE_CHECKING:
    from starlette.routing import BaseRoute

_USUAL_PORT = 5000


def listen(port: int | None) -> socket.socket:
    """A socket on loopback: on ``port``, or else on MLflow's usual port or any free one."""
    try:
        return socket.create_server(("127.0.0.1", _USUAL_PORT if port is None else port))
    except OSError as error:
        if port is None:
            return listen(0)
        reason = os.strerror(error.errno or 0)
        raise InputError(f"port={port} cannot be used: {reason}. Give another, or none.") from None


def serve(listener: socket.socket, uri: str, artifacts: Path, ready: Callable[[], None]) -> None:
    """Serve the database at ``uri`` until a signal comes, which is then raised again."""
    configure()
    # MLflow's server looks for uvicorn when it is imported, to decide whether to guard against other origins.
    import uvicorn

    with warnings.catch_warnings(action="ignore"):
        from mlflow.server import app as pages
        from mlflow.server import constants

        os.environ[constants.BACKEND_STORE_URI_ENV_VAR] = os.environ[constants.REGISTRY_STORE_URI_ENV_VAR] = uri
        os.environ[constants.ARTIFACT_ROOT_ENV_VAR] = artifacts.as_uri()
        os.environ["MLFLOW_SERVER_ENABLE_JOB_EXECUTION"] = "false"
        from mlflow.server.fastapi_app import create_fastapi_app

        app = create_fastapi_app()
    app.router.routes[:0] = _without_assistant(Path(str(pages.static_folder), "index.html"))
    # MLflow's start-up hooks only tend its assistant's containers and its job runners.
    config = uvicorn.Config(app, lifespan="off", log_level="critical", timeout_graceful_shutdown=2)
    ready()  # The socket is listening already, so a browser that comes now waits its turn.
    uvicorn.Server(config).run([listener])


def _without_assistant(index: Path) -> list["BaseRoute"]:
    """MLflow's assistant covers a quarter of the table, looks for language models unasked, and runs commands here."""
    from starlette.responses import HTMLResponse, JSONResponse
    from starlette.routing import Mount, Route

    seen = '<script>localStorage.setItem("mlflow.assistant.fab.autoOpenedOnFirstLoad_v1", "true")</script>'
    page = index.read_text(encoding="utf-8").replace("<head>", f"<head>{seen}", 1)
    refusal = JSONResponse({"detail": "The assistant is off in mclsearch.ui."}, status_code=403)
    return [Route("/", lambda request: HTMLResponse(page)), Mount("/ajax-api/3.0/mlflow/assistant", refusal)]
