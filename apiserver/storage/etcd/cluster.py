"""Calls to an etcd cluster: which member gets them, authentication, deadlines, and what may be tried again.

All calls go to one member until it fails one, and then to the next. A read is repeated until its time is up.
A write is repeated only if etcd said that it did not take it.
"""

import asyncio
import logging
from collections.abc import AsyncGenerator
from contextlib import aclosing

from apiserver.clock import real_monotonic
from apiserver.config import EtcdConfig, StartupError
from apiserver.meta import errors
from apiserver.storage.etcd.failures import CallError, Failure
from apiserver.storage.etcd.member import Member, Message, messages
from apiserver.storage.protocol import OutcomeUnknownError, UnavailableError

log = logging.getLogger(__name__)
# Outlasts an election (1 to 2 s by etcd's defaults), and still fails a request within 5 s.
CALL_SECONDS = 4.0
# After this long without an answer to a small read, another member gets the question.
ATTEMPT_SECONDS = 1.0
# A large read may take this long, as long as its member answers small ones.
LARGE_READ_SECONDS = 60.0
_PAUSE_SECONDS = 0.05
_TRANSIENT = (Failure.NO_ANSWER, Failure.NOT_NOW)


class DeniedError(UnavailableError):
    """etcd does not know the user, or does not let it do this."""


class Cluster:
    """Its calls raise ApiError, or CallError for what only the caller can judge: revisions and lack of space."""

    def __init__(self, config: EtcdConfig) -> None:
        """Raises StartupError."""
        if not config.endpoints:
            raise StartupError("no etcd URL was given")
        self._config = config
        self._members = [Member(url, config) for url in config.endpoints]
        self._member = self._members[0]
        self.prefix = f"/{config.prefix.strip('/')}/".replace("//", "/").encode()
        # The cheapest linearizable read: a key that nobody writes, inside the prefix, which any user may read.
        self.probe = messages.RangeRequest(key=self.prefix + b"revision-probe", count_only=True)
        # None until the user has signed in.
        self._token: str | None = None if config.user else ""
        self._signing_in = asyncio.Lock()
        # Set once the server has started. Until then the StartupError says it all.
        self.logs_trouble = False
        self._in_trouble = False

    async def read(self, request: Message, *, large: bool = False) -> Message:
        return await self.repeat("Range", request, large=large)

    async def repeat(self, method: str, request: Message, *, large: bool = False, deadline: float = 0) -> Message:
        """Makes a call that does no harm if etcd gets it twice."""
        deadline = deadline or real_monotonic() + CALL_SECONDS
        reasons: dict[str, str] = {}
        while (left := deadline - real_monotonic()) > 0:
            member = self._member
            seconds = min(left, ATTEMPT_SECONDS) if len(self._members) > 1 else left
            try:
                if large:
                    return await self._call_patiently(member, method, request, seconds)
                return await self._call(member, method, request, seconds)
            except CallError as error:
                self._raise_unless_transient(error)
                # The last try is often cut short, and an earlier one says more.
                reasons.setdefault(member.url, str(error))
                self._leave(member)
            if len(reasons) == len(self._members):
                await asyncio.sleep(_PAUSE_SECONDS)
        raise self._noted(UnavailableError("; ".join(f"etcd at {url}: {why}" for url, why in reasons.items())))

    async def write(self, transaction: Message) -> Message:
        deadline = real_monotonic() + CALL_SECONDS
        while True:
            # A failure to connect or to sign in would look like a lost answer, so a read goes first.
            if self._token is None or self._in_trouble or not self._member.connected:
                await self.repeat("Range", self.probe, deadline=deadline - ATTEMPT_SECONDS / 2)
            member = self._member
            token = self._token
            try:
                return await member.call("Txn", transaction, token or "", deadline - real_monotonic())
            except CallError as error:
                why = f"etcd at {member.url}: {error}"
                if error.failure is Failure.STALE_TOKEN and self._config.user:
                    self._forget(token)
                else:
                    self._raise_unless_transient(error)
                    self._leave(member)
                if error.failure is Failure.NO_ANSWER:
                    raise self._noted(OutcomeUnknownError(why)) from None
            if deadline - real_monotonic() < ATTEMPT_SECONDS:
                raise self._noted(UnavailableError(why))
            await asyncio.sleep(_PAUSE_SECONDS)

    async def watch(self, request: Message) -> AsyncGenerator[Message]:
        """Call it after a read, which finds a member that works and renews the token."""
        member = self._member
        try:
            watch = member.watch(messages.WatchRequest(create_request=request), self._token or "")
            async with aclosing(watch) as responses:
                async for response in responses:
                    yield response
        except CallError as error:
            self._leave(member)
            raise UnavailableError(f"etcd at {member.url}: {error}") from None

    async def close(self) -> None:
        for member in self._members:
            await member.close()

    async def _call(self, member: Member, method: str, request: Message, seconds: float) -> Message:
        deadline = real_monotonic() + seconds
        while True:
            token = await self._sign_in(member, seconds) if self._token is None else self._token
            try:
                response = await member.call(method, request, token, deadline - real_monotonic())
            except CallError as error:
                if error.failure is not Failure.STALE_TOKEN or not self._config.user:
                    raise
                self._forget(token)
                if (seconds := deadline - real_monotonic()) <= 0:
                    raise CallError(Failure.NOT_NOW, str(error)) from None
                continue
            if self._in_trouble:
                self._in_trouble = False
                log.info("etcd answers again, at %s", member.url)
            return response

    async def _call_patiently(self, member: Member, method: str, request: Message, seconds: float) -> Message:
        call = asyncio.ensure_future(self._call(member, method, request, LARGE_READ_SECONDS))
        try:
            while not (await asyncio.wait([call], timeout=ATTEMPT_SECONDS / 4))[0]:
                await self._call(member, "Range", self.probe, seconds)
            return call.result()
        finally:
            if not call.cancel() and not call.cancelled():
                call.exception()

    async def _sign_in(self, member: Member, seconds: float) -> str:
        """One call serves all who wait, since etcd takes its time over a password."""
        request = messages.AuthenticateRequest(name=self._config.user, password=self._config.password)
        try:
            async with asyncio.timeout(seconds), self._signing_in:
                if self._token is None:
                    self._token = (await member.call("Authenticate", request, "", seconds)).token
        except TimeoutError:
            raise CallError(Failure.NO_ANSWER, "no answer in time") from None
        except CallError as error:
            if error.failure is not Failure.AUTH_DISABLED:
                raise
            self._token = ""
        return self._token or ""

    def _forget(self, token: str | None) -> None:
        if self._token == token:
            self._token = None

    def _leave(self, member: Member) -> None:
        if member is self._member and len(self._members) > 1:
            self._member = self._members[(self._members.index(member) + 1) % len(self._members)]
            # A watch on a member that hangs would stay silent until a ping found out.
            member.end_watches()

    def _raise_unless_transient(self, error: CallError) -> None:
        if error.failure is Failure.STALE_TOKEN:
            raise DeniedError(f"etcd wants a user (--etcd-user): {error}") from None
        if error.failure is Failure.DENIED:
            raise DeniedError(f"etcd refuses the user: {error}") from None
        if error.failure is Failure.TOO_LARGE:
            raise errors.too_large(f"etcd takes no object of this size: {error}") from None
        if error.failure not in _TRANSIENT:
            raise error

    def _noted(self, error: errors.ApiError) -> errors.ApiError:
        if self.logs_trouble and not self._in_trouble:
            self._in_trouble = True
            log.error("%s", error.message)
        return error
