"""Decides which requests are recorded, and writes their events."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager

from apiserver.audit.events import Event, legacy_line
from apiserver.audit.files import RotatingFile, StandardOutput
from apiserver.audit.policy import Policy, Stage, read_policy
from apiserver.audit.requests import AuditedRequest
from apiserver.clock import Clock, real_monotonic
from apiserver.codec import json
from apiserver.config import Config, StartupError
from apiserver.meta.names import new_uid
from apiserver.metrics import Counter, Metric

log = logging.getLogger(__name__)
_LONGEST_ID = 64
# A full disk would otherwise fill the server's own log too.
_SECONDS_BETWEEN_COMPLAINTS = 60


class Auditor:
    def __init__(self, policy: Policy, output: RotatingFile | StandardOutput, format_: str, clock: Clock) -> None:
        self._policy = policy
        self._output = output
        self._format = format_
        self._clock = clock
        self._next_complaint = 0.0
        self._written = Counter("apiserver_audit_event_total", "Audit events that were written.")
        self._lost = Counter("apiserver_audit_error_total", "Audit events that could not be written.", "plugin")

    def begin(self, request: AuditedRequest) -> Event | None:
        """Gives the request its Audit-Id, and an event if the policy wants one."""
        audit_id = request.headers.get("audit-id", "")[:_LONGEST_ID]
        if not audit_id or not audit_id.isprintable():
            audit_id = new_uid()
        request.response_headers.append(("Audit-Id", audit_id))
        rule = self._policy.rule_for(request.user, request.info)
        if rule is None:
            return None
        event = Event(request, rule, audit_id, self._clock.now())
        request.audit = event.notes
        return event

    def write(self, event: Event, stage: Stage) -> None:
        """As in upstream's usual mode, the request goes on if the log cannot be written."""
        if stage in event.rule.omit_stages:
            return
        fields = event.at(stage, self._clock.now())
        line = json.encode(fields) if self._format == "json" else legacy_line(fields).encode()
        try:
            self._output.write(line + b"\n")
        except (OSError, ValueError) as error:
            self._lost.increment(("log",))
            if real_monotonic() >= self._next_complaint:
                self._next_complaint = real_monotonic() + _SECONDS_BETWEEN_COMPLAINTS
                log.error("cannot write to the audit log: %s", error)
        else:
            self._written.increment()

    def metrics(self) -> list[Metric]:
        return [self._written, self._lost]


@contextmanager
def auditing(config: Config, clock: Clock) -> Iterator[Auditor | None]:
    """None if there is to be no audit log. Raises StartupError."""
    policy = read_policy(config.audit_policy_file) if config.audit_policy_file else None
    if policy is None or not config.audit_log_path:
        if policy or config.audit_log_path:
            log.warning("nothing is audited: that takes both --audit-policy-file and --audit-log-path")
        yield None
        return
    file = config.audit_log_file
    try:
        output = RotatingFile(file, config) if file else StandardOutput()
    except OSError as error:
        raise StartupError(f"cannot write the audit log {config.audit_log_path}: {error.strerror}") from None
    with closing(output):
        yield Auditor(policy, output, config.audit_log_format, clock)
