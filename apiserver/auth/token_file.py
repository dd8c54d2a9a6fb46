"""The tokens of `--token-auth-file`: lines of CSV with a token, a user, a uid, and optionally groups."""

import csv
import json
from pathlib import Path

from apiserver.auth.identities import with_implied_group
from apiserver.auth.keys import read_file
from apiserver.config import StartupError
from apiserver.meta.users import User


def read_token_file(path: Path) -> dict[str, User]:
    """Raises StartupError, which never quotes a token."""
    raw = read_file(path)
    try:
        rows = list(csv.reader(raw.decode(json.detect_encoding(raw)).splitlines()))
    except (UnicodeError, csv.Error):
        raise StartupError(f"{path} is not CSV in UTF-8") from None
    users = {}
    for number, row in enumerate(rows, 1):
        if not "".join(row).strip():
            continue
        if len(row) < 3 or not row[0] or not row[1]:
            raise StartupError(f'{path}, line {number}: expected TOKEN,USER,UID and optionally ,"GROUP,GROUP"')
        token, name, uid = row[:3]
        groups = row[3].split(",") if len(row) > 3 and row[3] else []
        users[token] = User(name, with_implied_group(name, groups), uid)
    return users
