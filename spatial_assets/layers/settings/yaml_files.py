"""Read a YAML file that a person has typed, and say on which line it is wrong if it is."""

import re
from pathlib import Path
from typing import Any

import yaml

from spatial_assets.resources.errors import ConfigError


class _Loader(yaml.CSafeLoader):
    """A YAML loader that leaves every scalar but null as text, and refuses a repeated key.

    YAML would read 13:30 as 810, and a layer called no as false.
    """

    yaml_implicit_resolvers = {  # noqa: RUF012
        start: [(tag, pattern) for tag, pattern in resolvers if tag.endswith(("null", "merge"))]
        for start, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(
                    problem=f'"{key.value}" is given twice', problem_mark=key.start_mark
                )
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


def read_yaml(path: Path, if_missing: str = "") -> Any:
    """Return a YAML file's content, in which every scalar but null is text.

    Raises:
        ConfigError: The file cannot be read, or is not YAML. `if_missing` is further advice.
    """
    try:
        return yaml.load(path.read_bytes(), _Loader)
    except FileNotFoundError:
        raise ConfigError(f"There is no {path}. {if_missing}".strip()) from None
    except OSError as error:
        raise ConfigError(f"{path} cannot be read: {error.strerror}.") from None
    except yaml.MarkedYAMLError as error:
        # PyYAML's own message quotes the line, which may hold a password.
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise ConfigError(
            f"{path.name}, line {line}: {error.problem}.{_hint(path, line)}"
        ) from None
    except yaml.YAMLError:
        raise ConfigError(f"{path.name} is not UTF-8 text. Save it as UTF-8.") from None


def _hint(path: Path, line: int) -> str:
    """Return a sentence on the likely cause of a YAML syntax error on this line, or else ""."""
    content = path.read_bytes()
    text = b"".join(content.splitlines()[line - 1 : line])
    if "\N{NO-BREAK SPACE}".encode() in content:
        return " The file has a no-break space where a plain one may be meant."
    if text.startswith(b"```"):
        return " Remove the Markdown fence."
    if b"\t" in text:
        return " Indent with spaces, not tabs."
    if re.search(rb"\$\{|\*|:.*: |\\", text):
        return " Put a value that has ${…}, * or a colon in single quotes."
    return ""
