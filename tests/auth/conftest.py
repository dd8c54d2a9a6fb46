import pytest

from tests.support.issuer import serving_issuer


@pytest.fixture(scope="module")
def issuer(tmp_path_factory):
    with serving_issuer(tmp_path_factory.mktemp("issuer") / "tls") as issuer:
        yield issuer
