"""The schema that a table's bare name means."""

import re

from resources.errors import ServiceError
from resources.postgis.session import Cursor

_OPTIONAL = "$user"  # it heads the default path, and few users have such a schema


def require_first_schema(cursor: Cursor) -> None:
    """Postgres passes over a schema that is missing or forbidden, and would use `public`."""
    cursor.execute(
        "SELECT reset_val, current_schema(), current_user FROM pg_settings"
        " WHERE name = 'search_path'"
    )
    path, used, user = cursor.fetchone()
    names = _names_in(path)
    if names[:1] == [_OPTIONAL]:
        names = [user] if used == user or len(names) == 1 else names[1:]
    if names and names[0] != used:
        raise ServiceError(
            f'The search_path for PostGIS names schema "{names[0]}", which does not exist or which '
            f"{user} may not use. Create it and grant USAGE on it, or correct the search_path."
        )


def _names_in(path: str) -> list[str]:
    """
    >>> _names_in('"$user", GIS,"Open, Data"')
    ['$user', 'gis', 'Open, Data']
    """
    found = re.findall(r'"((?:[^"]|"")*)"|([^,\s]+)', path)
    return [quoted.replace('""', '"') or bare.lower() for quoted, bare in found]
