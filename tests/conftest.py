import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from tests.tables import QUICK_SPARK

settings.register_profile(
    "repeatable",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=30,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("repeatable")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One process has the Spark session, while another runs the tests that need no JVM.

    umap's tests are slow, since numba takes a minute to compile it.
    """
    for item in items:
        if "spark" in item.fixturenames:
            item.add_marker(pytest.mark.xdist_group("spark"))
        elif "umap" in item.name:
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="session")
def spark(tmp_path_factory):
    from nmfspark.spark.runtime.session import spark_session

    chosen = QUICK_SPARK | {"spark.sql.warehouse.dir": str(tmp_path_factory.mktemp("warehouse"))}
    with spark_session("nmfspark tests", settings=chosen) as session:
        yield session


@pytest.fixture(scope="session")
def data_dir():
    default = Path(__file__).resolve().parents[2] / "shared" / "data"
    folder = Path(os.environ.get("NMFSPARK_DATA", default))
    if not folder.is_dir():
        pytest.skip("set NMFSPARK_DATA to the folder of real tables")
    return folder
