"""Checks of the security contexts of pods and containers."""

import re

from apiserver.apis.shared.pod.volume_sources import descending_path
from apiserver.meta import Object, names
from apiserver.meta.checks import at, between, each, fields, holds, if_has, if_mentions, max_bytes, one_of, required
from apiserver.meta.problems import Problems, duplicate, invalid, missing, under

unix_id = between(0, 2**31 - 1)
_profile_type = required(one_of("Localhost", "RuntimeDefault", "Unconfined"))

_SYSCTL_PART = r"[a-z0-9](?:[-_a-z0-9]*[a-z0-9])?"
_is_sysctl = re.compile(rf"{_SYSCTL_PART}(?:[./]{_SYSCTL_PART})*").fullmatch
_LONGEST_SYSCTL = 253
_IPC_SYSCTLS = (
    *("sem", "shmall", "shmmax", "shmmni", "shm_rmid_forced", "shm_next_id", "shm"),
    *("msgmax", "msgmnb", "msgmni", "msg_next_id", "msg"),
)
# The sysctls of each namespace that a pod can share with its node.
_SHARED_SYSCTLS = {
    "hostNetwork": re.compile(r"net[./]").match,
    "hostIPC": re.compile(rf"kernel[./](?:{'|'.join(_IPC_SYSCTLS)})\Z|fs[./]mqueue[./]").match,
}

_DNS_PART = r"[a-zA-Z0-9](?:[a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
_is_domain = re.compile(rf"""[^\\/:*?"<>|.][^\\/:*?"<>|]{{0,14}}|{_DNS_PART}(?:\.{_DNS_PART})*""").fullmatch
_is_windows_user = re.compile(r"""(?![. ]+\Z)[^"/\\:;|=,+*?<>@\[\]]{1,104}""").fullmatch
_has_control_character = re.compile(r"[\x00-\x1f\x7f]").search
_LONGEST_DOMAIN = 255


def _is_windows_account(account: str) -> bool:
    domain, backslash, user = account.rpartition("\\")
    if _has_control_character(account) or not _is_windows_user(user):
        return False
    return not backslash or (len(domain) <= _LONGEST_DOMAIN and bool(_is_domain(domain)))


_windows_options = fields(
    gmsaCredentialSpecName=names.dns_subdomain,
    gmsaCredentialSpec=holds(lambda text: 0 < len(text.encode()) <= 64 * 1024, "must have between 1 byte and 64 KiB"),
    runAsUserName=holds(_is_windows_account, "must be a valid USER or DOMAIN\\USER"),
)
_local_seccomp = fields(localhostProfile=descending_path)
_local_app_armor = fields(
    localhostProfile=required(holds(lambda name: name == name.strip(), "must not be padded"), max_bytes(4095))
)


def _seccomp_file(profile: Object) -> Problems:
    if profile["type"] == "Localhost":
        return _local_seccomp(profile) if "localhostProfile" in profile else [missing("localhostProfile")]
    return _no_file(profile)


def _app_armor_file(profile: Object) -> Problems:
    if profile["type"] == "Localhost":
        return _local_app_armor(profile)
    return _no_file(profile) if profile["type"] in ("RuntimeDefault", "Unconfined") else ()


def _no_file(profile: Object) -> Problems:
    if "localhostProfile" in profile:
        yield invalid("localhostProfile", profile["localhostProfile"], "can only be set when the type is Localhost")


app_armor_profile = fields(_app_armor_file, type=_profile_type)
_SHARED = {
    "runAsUser": unix_id,
    "runAsGroup": unix_id,
    "seccompProfile": fields(_seccomp_file, type=_profile_type),
    "appArmorProfile": app_armor_profile,
    "windowsOptions": _windows_options,
}


@if_has("privileged", "capabilities")
def _escalation_agrees(context: Object) -> Problems:
    if context.get("allowPrivilegeEscalation") is False:
        if context.get("privileged"):
            yield invalid("", context, "a privileged container cannot have allowPrivilegeEscalation set to false")
        if "CAP_SYS_ADMIN" in (at(context, "capabilities", "add") or ()):
            yield invalid("", context, "CAP_SYS_ADMIN cannot be added with allowPrivilegeEscalation set to false")


container_context = fields(_escalation_agrees, procMount=one_of("Default", "Unmasked"), **_SHARED)
pod_context = fields(
    fsGroup=unix_id,
    supplementalGroups=each(unix_id),
    fsGroupChangePolicy=one_of("Always", "OnRootMismatch"),
    supplementalGroupsPolicy=one_of("Merge", "Strict"),
    seLinuxChangePolicy=one_of("Recursive"),
    **_SHARED,
)


@if_mentions("sysctls")
def sysctls(spec: Object) -> Problems:
    seen = set()
    for index, name in enumerate(sysctl["name"] for sysctl in spec["securityContext"].get("sysctls", ())):
        problems = []
        if not name:
            problems.append(missing(""))
        elif len(name) > _LONGEST_SYSCTL or not _is_sysctl(name):
            problems.append(invalid("", name, "must be lowercase words joined by '.' or '/', as in kernel.shmmax"))
        elif name in seen:
            problems.append(duplicate("", name))
        seen.add(name)
        shared = (field for field, covers in _SHARED_SYSCTLS.items() if field in spec and covers(name))
        problems += [invalid("", name, f"may not be set when {field} is true") for field in shared]
        yield from under(f"securityContext.sysctls[{index}].name", problems)
