import shutil

import pytest

from mclsearch.config.options import Places
from mclsearch.tracking.connection import configure, connect

configure()  # The test modules import MLflow themselves.


@pytest.fixture(scope="session")
def empty_output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("empty")
    connect(Places(out=folder))
    return folder


@pytest.fixture
def out(empty_output, tmp_path):
    """An output folder with an awkward name. Its database is a copy, since making one takes seconds."""
    return shutil.copytree(empty_output, tmp_path / "my runs é%41?#'")


@pytest.fixture
def client(out):
    return connect(Places(out=out)).client
