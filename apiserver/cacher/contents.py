"""The present objects of one resource, in key order, with indexes for selective lists."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable
from heapq import merge
from itertools import chain, islice
from operator import attrgetter

from sortedcontainers import SortedKeyList

from apiserver.cacher.records import Record, Selection

# Below this size a scan is as quick as keeping an index up to date.
INDEXED_FROM = 100
# An index costs memory and a step in every write. The one used longest ago makes room for a new one.
MOST_INDEXES = 16
# What an index is by: a label's key, or a position in `Record.fields`.
Subject = str | int


class _Bucket:
    """The records that have one value of an index's subject. It is sorted when it is read, so writes stay cheap."""

    __slots__ = ("is_sorted", "records")

    def __init__(self) -> None:
        self.records: dict[str, Record] = {}
        self.is_sorted = True

    def put(self, record: Record) -> None:
        self.is_sorted = self.is_sorted and record.key in self.records
        self.records[record.key] = record

    def between(self, start: str, end: str) -> list[Record]:
        if not self.is_sorted:
            self.records = dict(sorted(self.records.items()))
            self.is_sorted = True
        keys = list(self.records)
        return list(self.records.values())[bisect_left(keys, start) : bisect_left(keys, end)]


Index = defaultdict[str, _Bucket]
_by_key = attrgetter("key")


class Contents:
    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.records = {record.key: record for record in records}
        self._sorted = SortedKeyList(self.records.values(), key=_by_key) if self.records else None
        self._indexes: dict[Subject, Index] = {}

    @property
    def _in_order(self) -> "SortedKeyList[Record, str]":
        """The records and not their keys: to look each one up would make a long list hold everyone else up."""
        # It is made at its first use, since most resources of a test's cluster stay empty.
        if self._sorted is None:
            self._sorted = SortedKeyList(key=_by_key)
        return self._sorted

    def replace(self, key: str, new: Record | None) -> Record | None:
        """Sets or removes a key's record, and returns the one it had."""
        old = self.records.get(key)
        if old:
            self._in_order.remove(old)
        if new:
            self.records[key] = new
            self._in_order.add(new)
        elif old:
            del self.records[key]
        for subject, index in self._indexes.items():
            before = _value(old, subject)
            after = _value(new, subject)
            if before is not None and before != after:
                del index[before].records[key]
                if not index[before].records:
                    del index[before]
            if new and after is not None:
                index[after].put(new)
        return old

    def select(
        self, selection: Selection, after: str, limit: int, past: dict[str, Record | None]
    ) -> tuple[list[Record], int]:
        """A page of matches, and how many keys follow it. `past` overrides keys, to show an earlier revision."""
        start, end = selection.bounds(after)
        found, all_match = self._candidates(selection, start, end)
        if past:
            past = {key: record for key, record in past.items() if start <= key < end}
            unchanged = (record for record in found if record.key not in past)
            found = merge(unchanged, sorted(filter(None, past.values()), key=_by_key), key=_by_key)
        page = list(islice(found if all_match and not past else filter(selection.matches, found), limit or None))
        if not limit or len(page) < limit:
            return page, 0
        last = page[-1].key
        correction = sum(bool(record) - (key in self.records) for key, record in past.items() if key > last)
        return page, self._in_order.bisect_key_left(end) - self._in_order.bisect_key_right(last) + correction

    def _candidates(self, selection: Selection, start: str, end: str) -> tuple[Iterable[Record], bool]:
        """What may match, in order, from the narrowest index or else the whole range. And whether all of it does."""
        first = self._in_order.bisect_key_left(start)
        last = self._in_order.bisect_key_left(end)
        if last - first >= INDEXED_FROM:
            wanted: list[tuple[Subject, Collection[str]]]
            wanted = [(term.key, term.values) for term in selection.labels if term.operator == "In"]
            wanted += [(position, [value]) for position, value, equal in selection.fields if equal]
            choices = [self._look_up(subject, values) for subject, values in wanted[:2]]
            narrowest = min(choices, key=_size, default=None)
            if narrowest is not None and _size(narrowest) * 2 < last - first:
                parts = [bucket.between(start, end) for bucket in narrowest]
                is_only_term = len(selection.labels) + len(selection.fields) == 1
                return parts[0] if len(parts) == 1 else sorted(chain(*parts), key=_by_key), is_only_term
        return self._in_order.islice(first, last), not selection.is_selective

    def _look_up(self, subject: Subject, values: Collection[str]) -> list[_Bucket]:
        index = self._indexes.pop(subject, None)
        if index is None:
            index = defaultdict(_Bucket)
            for record in self.records.values():
                if (value := _value(record, subject)) is not None:
                    index[value].put(record)
            if len(self._indexes) == MOST_INDEXES:
                del self._indexes[next(iter(self._indexes))]
        self._indexes[subject] = index
        return [index[value] for value in values if value in index]


def _size(buckets: list[_Bucket]) -> int:
    return sum(len(bucket.records) for bucket in buckets)


def _value(record: Record | None, subject: Subject) -> str | None:
    if record is None:
        return None
    return record.labels.get(subject) if isinstance(subject, str) else record.fields[subject]
