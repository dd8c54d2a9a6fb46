import random
from urllib.parse import parse_qsl

import pytest

from apiserver.endpoints.messages import Request
from apiserver.meta.errors import ApiError

PIECES = ["a", "b", "=", "&", "+", "%", "%2", "%20", "%2B", "%26", "%3D", "%C3%A9", "%C3", "%ff", "%zz", ";", "?"]


def parameters(query):
    return Request("GET", f"/api?{query}", [], b"", None).parameters


def test_a_query_is_read_as_the_standard_library_reads_it():
    chance = random.Random(1)
    for _ in range(2000):
        query = "".join(chance.choices(PIECES, k=chance.randrange(12)))
        assert parameters(query) == parse_qsl(query, keep_blank_values=True), query


def test_a_query_may_have_a_thousand_parameters():
    assert len(parameters("&".join(["a=b"] * 1000))) == 1000
    with pytest.raises(ApiError, match="at most 1000 parameters"):
        parameters("&".join(["a=b"] * 1001))
