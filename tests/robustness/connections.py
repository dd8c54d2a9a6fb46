"""The least HTTP that a client needs. A library's request costs more than the server's answer, and would set the pace.

It never sends a request twice, so each answer belongs to exactly one attempt.
"""

import asyncio
import re

import aiohttp
import msgspec

FAILURES = aiohttp.ClientError, OSError, EOFError
# Longer than the server's own deadlines, so that its answers to a failing etcd are seen.
REQUEST_SECONDS = 8
_LENGTH = re.compile(rb"content-length: (\d+)", re.IGNORECASE)


class Connections:
    """One client's connection to each server."""

    def __init__(self):
        self._open = {}

    async def request(self, server, method, path, body=None):
        """Returns the status and the decoded answer. Raises one of FAILURES."""
        content = b"" if body is None else msgspec.json.encode(body)
        media_type = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = f"Host: 127.0.0.1\r\nContent-Type: {media_type}\r\nContent-Length: {len(content)}"
        try:
            async with asyncio.timeout(REQUEST_SECONDS):
                if server not in self._open:
                    self._open[server] = await asyncio.open_connection("127.0.0.1", server.port)
                reader, writer = self._open[server]
                if writer.is_closing():
                    raise ConnectionResetError
                writer.write(f"{method} {path} HTTP/1.1\r\n{headers}\r\n\r\n".encode() + content)
                head = await reader.readuntil(b"\r\n\r\n")
                length = _LENGTH.search(head)
                answer = await (reader.readexactly(int(length[1])) if length else _read_chunks(reader))
        except BaseException:
            self._drop(server)
            raise
        return int(head[9:12]), msgspec.json.decode(answer)

    def close(self):
        for server in list(self._open):
            self._drop(server)

    def _drop(self, server):
        if connection := self._open.pop(server, None):
            connection[1].transport.abort()


async def _read_chunks(reader):
    chunks = []
    while True:
        size = int(await reader.readuntil(b"\r\n"), 16)
        chunks.append((await reader.readexactly(size + 2))[:-2])
        if not size:
            return b"".join(chunks)
