"""Authentication by a front proxy, which presents its client certificate and passes the user in headers.

Follows k8s.io/apiserver's pkg/authentication/request/headerrequest.
"""

from collections.abc import Sequence
from urllib.parse import unquote

from apiserver.auth.chains import Authorities
from apiserver.auth.client_certificates import ClientCertificate
from apiserver.auth.identities import CredentialsError, signed_in
from apiserver.config import RequestHeaderConfig
from apiserver.meta.users import User


class RequestHeaders:
    def __init__(self, config: RequestHeaderConfig, authorities: Authorities) -> None:
        self._config = config
        self._authorities = authorities
        self._names = {name.lower() for name in (*config.username_headers, *config.uid_headers, *config.group_headers)}
        self._extra_prefixes = tuple(prefix.lower() for prefix in config.extra_headers_prefix)

    def user(self, certificate: ClientCertificate, headers: Sequence[tuple[str, str]], now: float) -> User | None:
        """None if the proxy names nobody. Raises CredentialsError if the certificate is not a proxy's."""
        config = self._config
        is_allowed = not config.allowed_names or certificate.common_name in config.allowed_names
        if not is_allowed or not self._authorities.vouch_for(certificate.chain, now):
            raise CredentialsError
        name = _first(headers, config.username_headers)
        if not name:
            return None
        groups = [value for header in config.group_headers for value in _values(headers, header) if value]
        extra: dict[str, list[str]] = {}
        for prefix in self._extra_prefixes:
            for header, value in headers:
                if header.startswith(prefix):
                    extra.setdefault(unquote(header.removeprefix(prefix)), []).append(value)
        return signed_in(User(name, tuple(groups), _first(headers, config.uid_headers), extra))

    def reads(self, header: str) -> bool:
        """Such a header is never passed on: an extension server would trust it as coming from this server."""
        return header in self._names or header.startswith(self._extra_prefixes)


def _values(headers: Sequence[tuple[str, str]], name: str) -> list[str]:
    return [value for header, value in headers if header == name.lower()]


def _first(headers: Sequence[tuple[str, str]], names: Sequence[str]) -> str:
    """Of each header only the first value counts."""
    return next((values[0] for name in names if (values := _values(headers, name)) and values[0]), "")
