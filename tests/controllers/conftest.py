import pytest

from tests.controllers.support import cluster_of


@pytest.fixture
async def cluster(tmp_path):
    async with cluster_of(tmp_path, nodes=7) as started:
        yield started
