"""The present objects of one resource, in key order, with indexes for selective lists."""

from collections.abc import Collection, Iterable
from heapq import merge
from itertools import islice
from operator import attrgetter

from sortedcontainers import SortedList

from apiserver.cacher.records import Record, Selection

# Below this size a scan is as quick as keeping an index up to date.
INDEXED_FROM = 100
# An index costs memory and a step in every write. The one used longest ago makes room for a new one.
MOST_INDEXES = 16
# What an index is by: a label's key, or a position in `Record.fields`.
Subject = str | int
Index = dict[str | None, set[str]]


class Contents:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records = {record.key: record for record in records}
        self._keys = SortedList(self.records)
        self._indexes: dict[Subject, Index] = {}

    def replace(self, key: str, new: Record | None) -> Record | None:
        """Sets or removes a key's record, and returns the one it had."""
        old = self.records.get(key)
        if new:
            self.records[key] = new
            if not old:
                self._keys.add(key)
        elif old:
            del self.records[key]
            self._keys.remove(key)
        for subject, index in self._indexes.items():
            before, after = _value(old, subject), _value(new, subject)
            if before != after:
                if before is not None:
                    index[before].remove(key)
                    if not index[before]:
                        del index[before]
                if after is not None:
                    index.setdefault(after, set()).add(key)
        return old

    def select(
        self, selection: Selection, after: str, limit: int, past: dict[str, Record | None]
    ) -> tuple[list[Record], int]:
        """A page of matches, and how many keys follow it. `past` overrides keys, to show an earlier revision."""
        start, end = selection.bounds(after)
        keys, all_match = self._candidates(selection, start, end)
        found: Iterable[Record]
        if past:
            past = {key: record for key, record in past.items() if start <= key < end}
            unchanged = (self.records[key] for key in keys if key not in past)
            by_key = attrgetter("key")
            found = merge(unchanged, sorted(filter(None, past.values()), key=by_key), key=by_key)
        else:
            found = map(self.records.__getitem__, keys)
        page = list(islice(found if all_match and not past else filter(selection.matches, found), limit or None))
        if not limit or len(page) < limit:
            return page, 0
        last = page[-1].key
        correction = sum(bool(record) - (key in self.records) for key, record in past.items() if key > last)
        return page, self._keys.bisect_left(end) - self._keys.bisect_right(last) + correction

    def _candidates(self, selection: Selection, start: str, end: str) -> tuple[Iterable[str], bool]:
        """The keys that may match, in order, from the narrowest index or else the whole range. And whether all do."""
        first, last = self._keys.bisect_left(start), self._keys.bisect_left(end)
        if last - first >= INDEXED_FROM:
            wanted: list[tuple[Subject, Collection[str]]]
            wanted = [(term.key, term.values) for term in selection.labels if term.operator == "In"]
            wanted += [(position, [value]) for position, value, equal in selection.fields if equal]
            choices = [self._look_up(subject, values) for subject, values in wanted[:2]]
            narrowest = min(choices, key=lambda sets: sum(map(len, sets)), default=None)
            if narrowest is not None and sum(map(len, narrowest)) * 2 < last - first:
                is_only_term = len(selection.labels) + len(selection.fields) == 1
                return sorted([key for keys in narrowest for key in keys if start <= key < end]), is_only_term
        return self._keys.islice(first, last), not selection.is_selective

    def _look_up(self, subject: Subject, values: Collection[str]) -> list[set[str]]:
        index = self._indexes.pop(subject, None)
        if index is None:
            index = {}
            for key, record in self.records.items():
                if (value := _value(record, subject)) is not None:
                    index.setdefault(value, set()).add(key)
            if len(self._indexes) == MOST_INDEXES:
                del self._indexes[next(iter(self._indexes))]
        self._indexes[subject] = index
        return [index[value] for value in values if value in index]


def _value(record: Record | None, subject: Subject) -> str | None:
    if record is None:
        return None
    return record.labels.get(subject) if isinstance(subject, str) else record.fields[subject]
