"""A standalone master with two workers, and SeaweedFS as S3. `make test-cluster` runs these."""

import pytest

from benchmarks import cluster as servers
from tests.tables import QUICK_JVM


@pytest.fixture(scope="session")
def platform(tmp_path_factory):
    with servers.running(tmp_path_factory.mktemp("platform")) as running:
        yield running


@pytest.fixture(scope="session")
def workers(platform):
    """A session on the two workers."""
    quick = {f"spark.{side}.extraJavaOptions": QUICK_JVM for side in ("driver", "executor")}
    with platform.session(**quick, **{"spark.sql.session.timeZone": "UTC"}) as spark:
        yield spark


@pytest.fixture
def folder(request):
    """A place in the bucket for one test."""
    return f"s3a://{servers.BUCKET}/{request.node.name.replace('[', '-').strip(']')}"
