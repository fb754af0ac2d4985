"""Parse a JSON file of features one feature at a time."""

import json
import re
from collections.abc import Iterator
from typing import Any, TextIO

_BLOCK = 2**20
_LONGEST_NUMBER = 100
_BETWEEN_VALUES = re.compile(r"[\s\x1e,:]*")
_DECODER = json.JSONDecoder(strict=False)


class JsonValues:
    """Reads JSON a value at a time.

    Streaming libraries would refuse the NaN that GDAL and Python allow.
    """

    def __init__(self, file: TextIO) -> None:
        self._file, self._text, self._at = file, "", 0
        self.collection: dict[str, Any] = {}
        """The members of the outermost object that have been read so far, without its features."""

    def members(self) -> Iterator[tuple[Any, bool]]:
        """Yield each feature of a collection, or else each object in the file.

        Each comes with whether it was listed in a collection.
        """
        if not self._takes("{"):
            return
        first, is_collection = self.collection, False
        while not self._takes("}"):
            key = self._value()
            if key == "features" and self._takes("["):
                is_collection = True
                while not self._takes("]"):
                    yield self._value(), True
            else:
                first[str(key)] = self._value()
        if not is_collection:
            yield first, False
        while self._next_character() == "{":
            yield self._value(), False

    def _read_on(self) -> bool:
        rest = self._text[self._at :]
        more = self._file.read(max(_BLOCK, len(rest)))  # doubling keeps a huge feature linear
        self._text, self._at = rest + more, 0
        return bool(more)

    def _next_character(self) -> str:
        while True:
            if gap := _BETWEEN_VALUES.match(self._text, self._at):
                self._at = gap.end()
            if self._at < len(self._text) or not self._read_on():
                return self._text[self._at : self._at + 1]

    def _takes(self, character: str) -> bool:
        found = self._next_character() == character
        self._at += found
        return found

    def _value(self) -> Any:
        self._next_character()
        if len(self._text) - self._at < _LONGEST_NUMBER:  # part of a number would parse too
            self._read_on()
        while True:
            try:
                value, self._at = _DECODER.raw_decode(self._text, self._at)
            except json.JSONDecodeError:
                if not self._read_on():
                    raise
            else:
                return value
