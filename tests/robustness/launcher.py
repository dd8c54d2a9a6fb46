"""The `apiserver` command as the runs start it: python -m tests.robustness.launcher JOURNAL BUGS serve ...

JOURNAL is where an embedded store notes its writes. BUGS names those to plant, with commas between them.
"""

import sys
from pathlib import Path

from apiserver.cli import main
from apiserver.controllers import election, resource_quota
from tests.robustness import journal, planted

# About a quarter of the real times, so that leaders change often, and a quota does not stay full of failed writes.
LEASE_SECONDS = 4
GIVE_UP_SECONDS = 2.5
RETRY_SECONDS = 0.3
QUOTA_WRITE_SECONDS = 15

if __name__ == "__main__":
    journal.keep(Path(sys.argv.pop(1)))
    for bug in filter(None, sys.argv.pop(1).split(",")):
        getattr(planted, bug)()
    election.LEASE_SECONDS = LEASE_SECONDS
    election.GIVE_UP_SECONDS = GIVE_UP_SECONDS
    election.RETRY_SECONDS = RETRY_SECONDS
    resource_quota.ETCD_WRITE_SECONDS = QUOTA_WRITE_SECONDS
    main()
