"""Where a webhook is: at a URL, or behind a Service."""

import re
from urllib.parse import urlsplit

from apiserver.meta import Object, names
from apiserver.meta.checks import between, fields, holds, required
from apiserver.meta.problems import Problems, invalid, missing

_FORM = "must have the form https://host[/path], with no user, query or fragment"
# Python's parser lets these through: a control character, a broken escape, and a colon with no scheme before it.
_MALFORMED = re.compile(r"[\x00-\x1f\x7f]|%(?![0-9a-fA-F]{2})|^(?![a-zA-Z][-+.a-zA-Z0-9]*+:)[^/?#:]*+:")
_is_host = re.compile(r"(?:\[[^]]*+\]|[^ :{}|\\^`]*+)(?::[0-9]*+)?").fullmatch


def _url(text: str) -> Problems:
    try:
        url = urlsplit(text)
    except ValueError:
        url = None
    if url is None or _MALFORMED.search(text) or not _is_host(url.netloc.rpartition("@")[2]):
        return [missing("", f"not a URL: it {_FORM}")]
    if url.scheme != "https" or not url.netloc or "@" in url.netloc or url.query or url.fragment:
        return [invalid("", text, _FORM)]
    return ()


def _is_path(path: str) -> bool:
    segments = path[1:].removesuffix("/").split("/")
    return path in ("", "/") or (path.startswith("/") and not any(map(names.dns_subdomain, segments)))


_LOCATION = fields(
    url=_url,
    service=fields(
        name=required(),
        namespace=required(),
        port=between(1, 65535),
        path=holds(_is_path, "must start with '/', and each segment must be a lowercase RFC 1123 subdomain"),
    ),
)


def client_config(config: Object) -> Problems:
    if ("url" in config) == ("service" in config):
        return [missing("", "exactly one of url or service is required")]
    return _LOCATION(config)
