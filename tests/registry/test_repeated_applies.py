"""A controller applies the same configuration again and again. That must not wake it."""

import pytest

from apiserver.clock import Clock
from tests.support.serving import served

ONE = "/api/v1/namespaces/default/serviceaccounts/one"


@pytest.mark.parametrize("empty", [{"secrets": []}, {"metadata": {"name": "one", "annotations": {}}}])
async def test_an_empty_field_applied_again_later_changes_nothing(empty):
    clock = Clock()
    config = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "one"}, **empty}
    config["automountServiceAccountToken"] = False
    async with served(clock=clock) as api:
        first = await api.patch(ONE, config, "apply", fieldManager="alice")
        clock.advance(5)
        assert await api.patch(ONE, config, "apply", fieldManager="alice") == first
