"""Under which licences a layer may be used, and whom its users must name."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

_SPDX_ID = re.compile(r"[A-Za-z0-9][\w.+]*-[\w.+-]+|MIT|Unlicense")


@dataclass(frozen=True)
class Credit:
    """The `license` and `attribution` of a layer, and of all the layers that it is built from."""

    licenses: tuple[str, ...] = ()
    attributions: tuple[str, ...] = ()

    @classmethod
    def of(cls, given: Iterable[tuple[str | None, str | None]]) -> Self:
        """Gather some layers' licences and attributions, each once."""
        licenses, attributions = zip(*given, strict=True)
        return cls(*(tuple(dict.fromkeys(filter(None, each))) for each in (licenses, attributions)))

    @property
    def texts(self) -> dict[str, str]:
        """The licences as one text and the attributions as another, without any that is empty.

        >>> Credit(("ODbL-1.0", "CC-BY-4.0"), ("The county",)).texts
        {'license': 'ODbL-1.0 AND CC-BY-4.0', 'attribution': 'The county'}
        >>> Credit(("MIT OR Apache-2.0", "OGL-UK-3.0")).spdx
        '(MIT OR Apache-2.0) AND OGL-UK-3.0'
        """
        # In SPDX, AND binds more tightly than OR.
        is_joined = len(self.licenses) > 1
        terms = (f"({each})" if is_joined and " OR " in each else each for each in self.licenses)
        texts = {
            "license": " AND ".join(terms),
            "attribution": "; ".join(self.attributions),
        }
        return {name: text for name, text in texts.items() if text}

    @property
    def spdx(self) -> str | None:
        """The licences as STAC takes them: an SPDX expression, or "other" if any is no SPDX id."""
        ids = (id_ for each in self.licenses for id_ in re.split(" (?:AND|OR) ", each))
        is_spdx = all(_SPDX_ID.fullmatch(id_.strip("()")) for id_ in ids)
        return self.texts.get("license") if is_spdx else "other"
