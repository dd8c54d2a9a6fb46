import pytest
from pytest_kubernetes.providers.external import ExternalManagerBase


@pytest.fixture
def k8s(apiserver):
    return ExternalManagerBase(kubeconfig=apiserver.kubeconfig)
