"""What a request asks for, in the terms that authorization, faults and metrics use."""

import msgspec


class RequestInfo(msgspec.Struct, gc=False):
    """Read from the method and the URL alone: the resource that it names need not exist."""

    # get, list, watch, create, update, patch, delete or deletecollection; off the resource paths, the method.
    verb: str
    path: str
    # "" for a path such as /version or /apis/apps.
    resource: str = ""
    group: str = ""
    version: str = ""
    subresource: str = ""
    namespace: str = ""
    name: str = ""
    # Set for a list, a watch or a deletecollection. The node authorizer reads it.
    field_selector: str = ""
    # Set for the same verbs. Only an authorization webhook reads it.
    label_selector: str = ""

    @property
    def api_version(self) -> str:
        return f"{self.group}/{self.version}" if self.group else self.version
