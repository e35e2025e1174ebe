import os
import site
import sys
import venv
from pathlib import Path

import pyspark
import pytest

from nmfspark.spark.runtime.delta_jars import delta_jars
from tests.operations.drivers import ROOT, Driver, completed
from tests.operations.nights import fitted, save_source
from tests.operations.platforms import connect_server, one_machine, two_executors


@pytest.fixture(scope="session")
def package_zip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    make = ["make", "dist", f"DIST={folder}", f"BIN={Path(sys.executable).parent}", "INSTALLED="]
    completed(make, ROOT, None)
    return folder / "nmfspark.zip"


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    """A Python with every dependency, but without nmfspark, whose install is editable."""
    folder = tmp_path_factory.mktemp("python")
    venv.create(folder, symlinks=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    return folder / "bin/python"


@pytest.fixture(scope="session")
def spark_home(tmp_path_factory):
    """A local cluster's workers write under SPARK_HOME."""
    folder = tmp_path_factory.mktemp("spark")
    for name in ("bin", "jars", "python"):
        (folder / name).symlink_to(Path(pyspark.__file__).with_name(name))
    (folder / "RELEASE").touch()
    return folder


@pytest.fixture(scope="module")
def new_driver(spark, tmp_path_factory):
    """Makes drivers that end with the module. By now `spark` has fetched Delta's JARs."""
    drivers = []

    def make(session=one_machine, python=sys.executable, **environment):
        folder = tmp_path_factory.mktemp("driver")
        defaults = {"PYTHONPATH": ROOT, "SPARK_LOCAL_DIRS": folder, "TMPDIR": folder}
        drivers.append(Driver(python, folder, session, **defaults | environment))
        return drivers[-1]

    yield make
    for driver in drivers:
        driver.kill()


@pytest.fixture(scope="module")
def cluster(new_driver, bare_python, package_zip, spark_home):
    def session():
        del os.environ["PYTHONPATH"]  # executors would inherit it
        return two_executors(package_zip)

    return new_driver(session, bare_python, PYTHONPATH=package_zip, SPARK_HOME=spark_home)


@pytest.fixture(scope="module")
def connect(spark, new_driver):
    if pyspark.__version__.startswith("3."):
        pytest.skip("pyspark 3.5 does not ship the Connect server")
    jars = delta_jars(spark._jvm, spark.sparkContext.getConf())
    return new_driver(lambda: connect_server(jars))


@pytest.fixture(scope="session")
def source(spark, tmp_path_factory):
    """A Delta table that no test changes."""
    return save_source(spark, tmp_path_factory.mktemp("source") / "rows")


@pytest.fixture(scope="session")
def local_model(spark, source):
    """What local Spark fits to `source`, for other platforms to match."""
    return fitted(spark.read.format("delta").load(source))
