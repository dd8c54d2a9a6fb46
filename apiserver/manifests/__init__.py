"""Users' files to objects in the server, for `--load` and the fixture."""

from apiserver.config import StartupError


class ManifestError(StartupError):
    """The message names the file, the document and, where there is one, the field."""
