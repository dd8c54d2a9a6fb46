"""Gzip, for answers that are large enough to gain by it."""

import zlib
from collections.abc import Iterator

from apiserver.endpoints.messages import Request, Response

# Upstream's threshold and level. A smaller answer or a higher level costs more time than it saves.
THRESHOLD_BYTES = 128 * 1024
_LEVEL = 1
_GZIP_FRAMING = 16 + zlib.MAX_WBITS


def accepts_gzip(request: Request) -> bool:
    if request.call and not request.call.collection.context.release.has("APIResponseCompression"):
        return False
    return "gzip" in map(str.strip, request.headers.get("accept-encoding", "").split(","))


def compress(request: Request, response: Response) -> Response:
    """Compresses the response in place if the client accepts that."""
    if accepts_gzip(request):
        response.headers += [("Content-Encoding", "gzip"), ("Vary", "Accept-Encoding")]
        if response.pieces:
            response.pieces = _compressed(response.pieces)
        else:
            response.body = zlib.compress(response.body, _LEVEL, _GZIP_FRAMING)
    return response


def _compressed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(_LEVEL, wbits=_GZIP_FRAMING)
    for piece in pieces:
        yield compressor.compress(piece)
    yield compressor.flush()
