"""The tokens of `--token-auth-file`: lines of CSV with a token, a user, a uid, and optionally groups."""

import csv
import io
import logging
from pathlib import Path

from apiserver.auth.identities import with_implied_group
from apiserver.codec import DecodeError
from apiserver.codec.saved_files import as_text
from apiserver.config import StartupError
from apiserver.files import read_file
from apiserver.meta.users import User

log = logging.getLogger(__name__)


def read_token_file(path: Path) -> dict[str, User]:
    """Raises StartupError. No message quotes a token."""
    try:
        reader = csv.reader(io.StringIO(as_text(read_file(path)), newline=None))
        rows = [(reader.line_num, row) for row in reader if "".join(row).strip()]
    except (DecodeError, csv.Error) as error:
        raise StartupError(f"{path}: {error}") from None
    users = {}
    for line, row in rows:
        place = f"{path}, line {line}"
        if len(row) < 3 or not row[0] or not row[1]:
            raise StartupError(f'{place}: expected TOKEN,USER,UID and optionally ,"GROUP,GROUP", with commas between')
        token, name, uid = row[:3]
        groups = row[3].split(",") if len(row) > 3 and row[3] else []
        # kube-apiserver reads these lines in the same way, though their author meant something else.
        if any(value != value.strip() for value in (token, name, uid, *groups)):
            log.warning("%s: a value begins or ends with a space, which counts as a part of it", place)
        if any(row[4:]):
            log.warning('%s: only the fourth column holds groups; write several as "GROUP,GROUP"', place)
        if token in users:
            log.warning("%s: an earlier line has the same token, and this line replaces it", place)
        users[token] = User(name, with_implied_group(name, groups), uid)
    if not users:
        log.warning("%s holds no token", path)
    return users
