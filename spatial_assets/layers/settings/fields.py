"""The types of the values in `layers.yaml`."""

import re
from collections.abc import Iterable, Mapping
from datetime import time, timedelta
from typing import Annotated, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, SecretStr

from spatial_assets.layers.settings.values import (
    parse_crs,
    parse_duration,
    parse_export_crs,
    parse_working_crs,
)
from spatial_assets.resources.errors import redact

FUNCTION = r"^[^:]+:\w+$"
"""The pattern of a reference to a user's function, which is written `module:function`."""
PYTHON = "python://"
"""The prefix of a source's address when the source is a function: `python://module:function`."""
# Postgres and poll() take a limit in milliseconds, as a 32-bit number.
LONGEST_TIMEOUT = timedelta(days=24)
_OWNER = re.compile(r"team:.+|\w[\w.%+-]*@[A-Za-z0-9.-]+\.[A-Za-z]{2,7}", re.ASCII)
_TAG_KEY = re.compile(r"([\w.-]{1,63}/|dagster/kind/)?[\w.-]{1,63}", re.ASCII)
_TAG_VALUE = re.compile(r"[\w.-]{0,63}", re.ASCII)


def _layer_name(name: str) -> str:
    # The name is used for a file, a table, an asset key and a metrics label.
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,62}", name):
        raise ValueError("a layer's name is a letter, then up to 62 letters, digits or underscores")
    return name


def _sql_name(name: str) -> str:
    if not 0 < len(name.encode()) <= 63 or not name.isprintable():
        raise ValueError("a name in Postgres is one line of up to 63 bytes")
    if "." in name:
        raise ValueError("give the schema as `export_schema`, and the table as `export_table`")
    return name


def as_list(value: object) -> object:
    """Split text at its commas into a list of trimmed words. Return any other value as it is."""
    return [word.strip() for word in value.split(",")] if isinstance(value, str) else value


def _address(value: object) -> str:
    """Return a path with forward slashes, or a URL. Refuse a URL whose password needs escaping."""
    if isinstance(value, list | dict):
        raise ValueError("give one path or address")
    text = str(value).strip()
    if re.match(r"[\w+]+://[^/#?@]*:(?!\d*(/|$))[^/#?]*[/#][^?]*@", text):
        raise ValueError("in a password, write / as %2F, # as %23 and @ as %40")
    if re.match(r"(?i)(https?|ftp)://[^/#?@]*:(?!\d+\?)[^/#?@]*\?[^/]*@", text):
        raise ValueError("in a password, write ? as %3F")
    return text if "://" in text else text.replace("\\", "/")


def _source(value: object) -> object:
    """Turn `{python: "module:function"}` into an address, and refuse a list of sources."""
    if isinstance(value, list):
        raise ValueError(
            "give one source. For many files, use a glob with `matches: all`; for several "
            "publishers, a layer for each and a `union`"
        )
    if not isinstance(value, dict):
        return value
    if [*value] != ["python"] or not re.fullmatch(FUNCTION, str(value["python"])):
        raise ValueError('a function is written {python: "module:function"}')
    return PYTHON + value["python"]


def _word(text: str) -> str:
    if not re.fullmatch(r"\w+", text, re.ASCII):
        raise ValueError("Dagster allows only the letters A to Z, digits and _ here")
    return text


def require_dagster_owners_and_tags(owners: Iterable[str], tags: Mapping[str, str]) -> None:
    """Raise a `ValueError` for an owner or a tag that Dagster would refuse.

    This repeats Dagster's own rules, for the commands that never import Dagster.
    """
    for owner in owners:
        if not _OWNER.fullmatch(owner):
            raise ValueError(f'Invalid owner "{owner}". Give an email address, or team:NAME')
    for key, value in tags.items():
        if not (_TAG_KEY.fullmatch(key) and _TAG_VALUE.fullmatch(value)):
            raise ValueError(
                f'Invalid tag "{key}: {value}". Dagster allows up to 63 of the letters A to Z, '
                "digits, _, - and . on each side, and a namespace/ before the key"
            )


def _key_parts(value: object) -> object:
    return [part for part in value.split("/") if part] if isinstance(value, str) else value


def _header_name(name: str) -> str:
    if not re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII):
        raise ValueError("this is not the name of an HTTP header")
    return name


def _header_value(value: SecretStr) -> SecretStr:
    """Return a header's value trimmed, and refuse one that is not a line of ASCII.

    A token that was read from a file often ends in a line break.
    """
    text = value.get_secret_value().strip()
    if not re.fullmatch(r"[ -~]+", text):
        raise ValueError("a header's value is one line of ASCII text")
    return SecretStr(text)


def _web_page(address: str) -> str:
    if not re.fullmatch(r"https?://[^\s@<>()\"]+", address):
        raise ValueError("give an http:// or https:// address, with no password or space in it")
    return address


def _one_or_several(value: object) -> object:
    """Put a lone address in a list. It is not split, since an address may hold commas."""
    return [value] if isinstance(value, str) else value


def _apprise_address(address: SecretStr) -> SecretStr:
    text = address.get_secret_value().strip()
    if not re.match(r"\w+://|\$\{\w+\}", text):
        raise ValueError(
            "give an Apprise address, such as mailtos://mail.example.org?to=gis@example.org, or "
            '"${NAME}" for one that is in the environment'
        )
    return SecretStr(text)


def _share(value: object) -> object:
    """Turn a percentage such as "5%" into a fraction."""
    return float(value[:-1]) / 100 if isinstance(value, str) and value.endswith("%") else value


def _timeout(limit: timedelta) -> timedelta:
    if not timedelta(0) < limit <= LONGEST_TIMEOUT:
        raise ValueError(f"give a time above 0s, and of {LONGEST_TIMEOUT.days}d at most")
    return limit


def _clock(value: object) -> object:
    """Return None for words such as "off", and pad a time such as "3:00" to "03:00"."""
    if value is False or str(value).lower() in ("off", "false", "no", "never"):
        return None
    return value.zfill(5) if isinstance(value, str) else value


Name = Annotated[str, AfterValidator(_layer_name)]
Names = Annotated[tuple[str, ...], BeforeValidator(as_list), Field(min_length=1)]
Address = Annotated[str, BeforeValidator(_address), Field(min_length=1)]
SourceAddress = Annotated[Address, BeforeValidator(_source)]
Word = Annotated[str, AfterValidator(_word)]
KeyPrefix = Annotated[tuple[Word, ...], BeforeValidator(_key_parts)]
Words = Annotated[tuple[str, ...], BeforeValidator(as_list)]
Clock = Annotated[time | None, BeforeValidator(_clock)]
Crs = Annotated[str, BeforeValidator(parse_crs)]
ExportCrs = Annotated[str, BeforeValidator(parse_export_crs)]
WorkingCrs = Annotated[str, BeforeValidator(parse_working_crs)]
SqlName = Annotated[str, AfterValidator(_sql_name)]
Duration = Annotated[timedelta, BeforeValidator(parse_duration)]
Timeout = Annotated[Duration, AfterValidator(_timeout)]
Headers = dict[
    Annotated[str, AfterValidator(_header_name)],
    Annotated[SecretStr, AfterValidator(_header_value)],
]
WebPage = Annotated[Address, AfterValidator(_web_page)]
Notify = Annotated[
    tuple[Annotated[SecretStr, AfterValidator(_apprise_address)], ...],
    BeforeValidator(_one_or_several),
]
Growth = Annotated[float, Field(ge=1, allow_inf_nan=False)]
LongEdges = Literal["straight", "shortest"] | None
Share = Annotated[float, BeforeValidator(_share), Field(ge=0, le=1)]


class Model(BaseModel):
    """The base of every model of `layers.yaml`.

    A model is frozen and refuses unknown keys. Its `repr` hides passwords, and its errors do not
    quote the input.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, hide_input_in_errors=True)

    def __repr__(self) -> str:
        return redact(super().__repr__())

    __str__ = __repr__
