"""Fill in the `${NAME}`s of a setting from the environment."""

import os
import re
from urllib.parse import quote

from spatial_assets.resources.errors import ConfigError

VARIABLE = re.compile(r"\$\{(\w+)\}")


def filled_in(text: str) -> str:
    """Return the text with each variable's value, or raise `ConfigError` if one is unset."""

    def value_of(found: re.Match[str]) -> str:
        if not (value := os.environ.get(found[1])):
            raise ConfigError(f"the environment has no {found[1]}.")
        # A password within an address may hold any character, so it is percent-encoded.
        before, after = text[: found.start()], text[found.end() :]
        if re.search(r"://[^/@]*$", before) and re.match(r"[^/]*@", after):
            return quote(value, safe="%:")
        return value

    return VARIABLE.sub(value_of, text)
