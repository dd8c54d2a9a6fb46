"""A folder of recordings, so that a real cluster need play each story only once for many comparisons."""

import json


class Recordings:
    def __init__(self, folder):
        self._folder = folder
        folder.mkdir(parents=True, exist_ok=True)

    def of(self, story):
        return [json.loads(path.read_text()) for path in self._paths(story)]

    def count(self, story):
        return len(self._paths(story))

    def lacking(self, stories, runs):
        """A story for each run that it lacks. Its runs are far apart, so that they meet different loads."""
        return [story for run in range(runs) for story in stories if self.count(story) <= run]

    def add(self, story, recording):
        path = self._folder / f"{story.name}.{story.fingerprint}.{self.count(story) + 1}.json"
        path.write_text(json.dumps(recording))

    def _paths(self, story):
        return sorted(self._folder.glob(f"{story.name}.{story.fingerprint}.*.json"))
