"""Helps tests that use a Store directly."""


async def changes_until(batches, revision):
    """Reads a watch until it has reached a revision."""
    changes = []
    async for batch in batches:
        changes += batch.changes
        if batch.revision >= revision:
            return changes
    raise AssertionError("the watch ended")
