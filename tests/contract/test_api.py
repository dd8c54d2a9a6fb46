"""The HTTP-level tests that also pass on kube-apiserver, here on every store and in both cacher states."""

from tests.api.test_lists import *  # noqa: F403
from tests.api.test_watches import *  # noqa: F403
from tests.api.test_writes import *  # noqa: F403
