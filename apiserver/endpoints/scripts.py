"""/debug/scripts: the data part of scripts, for tests in other languages."""

import msgspec

from apiserver.codec import DecodeError, json
from apiserver.endpoints.encoders import encode
from apiserver.endpoints.messages import JSON, Request, Response
from apiserver.machines.scripts import Script, parse_script
from apiserver.machines.state import Machines
from apiserver.meta import Object, errors
from apiserver.meta.errors import ApiError


async def answer(machines: Machines, request: Request, ids: list[str]) -> Response:
    """POST adds a script. GET shows, and DELETE clears, the one whose id is in the path, or else all."""
    if request.method == "POST" and not ids:
        return encode(request, JSON, _add(machines, await request.read_body()), 201)
    if request.method not in ("GET", "DELETE"):
        raise errors.method_not_allowed()
    chosen = [_shown(each, script) for each, script in machines.scripts.items() if not ids or [str(each)] == ids]
    if ids and not chosen:
        raise ApiError(404, "NotFound", "there is no such script")
    if request.method == "DELETE":
        for script in chosen:
            machines.remove_script(script["id"])
    return encode(request, JSON, chosen[0] if ids else {"items": chosen})


def _add(machines: Machines, body: bytes) -> Object:
    if machines.kubelet is None:
        raise errors.bad_request("a script needs nodes: start the server with --nodes")
    try:
        script = Script(parse_script(json.decode(body)))
    except (DecodeError, ValueError) as error:
        raise errors.bad_request(f"the body does not describe a script: {error}") from None
    return _shown(machines.add_script(script), script)


def _shown(script_id: int, script: Script) -> Object:
    return {"id": script_id, **msgspec.to_builtins(script.data, str_keys=True)}
