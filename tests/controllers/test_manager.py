"""How the chosen controllers start and stop."""

from dataclasses import replace

import pytest

from apiserver.controllers.manager import controlling
from apiserver.controllers.service_account import ServiceAccountController
from apiserver.meta import errors
from tests.support.serving import served


async def test_a_start_that_fails_leaves_no_subscription_behind(monkeypatch):
    told = []

    async def refuse(self):
        raise errors.unavailable("storage is down")

    async with served() as api:
        context = api.server.context
        monkeypatch.setattr(ServiceAccountController, "prepare", refuse)
        monkeypatch.setattr(ServiceAccountController, "on_change", lambda self, old, new: told.append(new))
        config = replace(context.config, controllers=("service-account",))
        with pytest.raises(errors.ApiError):
            async with controlling(replace(context, config=config), {}):
                pass
        await context.client.create("namespaces", {"metadata": {"name": "later"}})
        await context.informers.sync()
        assert "later" not in [namespace["metadata"]["name"] for namespace in told]
