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
        """
        texts = {
            "license": " AND ".join(self.licenses),
            "attribution": "; ".join(self.attributions),
        }
        return {name: text for name, text in texts.items() if text}

    @property
    def spdx(self) -> str | None:
        """The licences as STAC takes them: an SPDX expression, or "other" if any is no SPDX id."""
        is_spdx = all(map(_SPDX_ID.fullmatch, self.licenses))
        return self.texts.get("license") if is_spdx else "other"
