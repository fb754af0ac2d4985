"""A publisher's data, which a test edits."""

import threading
from itertools import count

import pandas as pd

from tests.support.services.content import Content


class Dataset:
    first_id = 11
    """Publishing numbers the rows afresh from here, with gaps."""

    def __init__(self, frame, label=None):
        self.states = []
        self.edited_at = 1_700_000_000
        """In seconds. Each change adds a minute, so that no test has to wait for the clock."""
        self.lock = threading.RLock()
        self._serials = count(1)
        self.publish(frame, label)

    def publish(self, frame, label=None):
        frame = frame.set_crs(label, allow_override=True) if label else frame.copy()
        ids = [self.first_id + 3 * row + row // 7 for row in range(len(frame))]
        self._retired = set()
        self._become(frame, ids)

    def delete(self, position):
        self._become(*self._without(self.content.frame, self.content.ids, position))

    def insert(self, position):
        """Ids ascend with the rows, so it lands later if the gap at `position` is used up."""
        self._become(*self._with_new_row(position))

    def move_on(self):
        """Deletes the first row and appends another, as one change."""
        self._become(*self._without(*self._with_new_row(len(self.content.ids)), 0))

    def edit(self, position):
        """Changes the last column of text, or failing that of numbers, or else the geometry."""
        frame, kinds = self.content.frame.copy(), self.content.kinds
        texts = [name for name in kinds if kinds[name] == "text"]
        numbers = [name for name in kinds if kinds[name] in ("integer", "float")]
        name = [frame.geometry.name, *numbers, *texts][-1]
        new = self.content.new_rows([next(self._serials)])
        frame.loc[frame.index[position], name] = new[name].iloc[0]
        self._become(frame, self.content.ids)

    def _without(self, frame, ids, position):
        ids = ids.copy()
        self._retired.add(ids.pop(position))
        return frame.drop(frame.index[position]), ids

    def _with_new_row(self, position):
        frame, ids = self.content.frame, self.content.ids
        taken = self._retired.union(ids)
        before = ids[:position]
        new_id = next(n for n in count(before[-1] + 1 if before else 1) if n not in taken)
        ids = sorted([*ids, new_id])
        position = ids.index(new_id)
        row = self.content.new_rows([next(self._serials)])
        parts = [frame.iloc[:position], row, frame.iloc[position:]]
        return pd.concat(parts, ignore_index=True), ids

    def _become(self, frame, ids):
        with self.lock:
            self.content = Content(frame, ids)
            self.states.append(self.content.frame)
            self.edited_at += 60
