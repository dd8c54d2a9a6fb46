import pytest

from tests.support.webhooks import serving_webhooks


@pytest.fixture
async def webhooks(tmp_path):
    async with serving_webhooks(tmp_path) as hooks:
        yield hooks
