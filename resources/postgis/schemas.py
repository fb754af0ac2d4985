"""The schema that a table is in: the one named, or the one that its bare name means."""

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.postgis.session import Cursor, names_in

_OPTIONAL = "$user"  # it heads the default path, and few users have such a schema


def usable_schema(cursor: Cursor, named: str | None) -> str:
    """Return the named schema, or else the first of the search path. Refuse one we may not use."""
    if not named:
        return require_first_schema(cursor)
    cursor.execute(
        "SELECT current_user,"
        " (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = %s)",
        [named],
    )
    user, is_usable = cursor.fetchone()
    if not is_usable:
        raise ServiceError(
            f'`export_schema` names schema "{named}", which does not exist in PostGIS or which '
            f"{user} may not use. Create it and grant USAGE and CREATE on it, or correct the name."
        )
    return named


def require_create(cursor: Cursor, schema: str) -> None:
    """Raise `ServiceError` unless this user may create a table in the schema."""
    cursor.execute("SELECT current_user, has_schema_privilege(%s, 'CREATE')", [schema])
    user, may_create = cursor.fetchone()
    if not may_create:
        raise ServiceError(
            f'{user} may not create a table in schema "{schema}" of PostGIS. Grant CREATE on it, '
            "or give the layer another `export_schema`."
        )


def require_first_schema(cursor: Cursor) -> str:
    """Return the first schema of the search path, and refuse one that is missing or forbidden.

    Postgres would silently pass over such a schema, and use the next, such as `public`.
    """
    cursor.execute(
        "SELECT reset_val, current_schema(), current_user FROM pg_settings"
        " WHERE name = 'search_path'"
    )
    path, used, user = cursor.fetchone()
    names = names_in(path)
    if names[:1] == [_OPTIONAL]:
        names = [user] if used == user or len(names) == 1 else names[1:]

    if names and names[0] != used:
        raise ServiceError(
            f'The search_path for PostGIS names schema "{names[0]}", which does not exist or which '
            f"{user} may not use. Create it and grant USAGE on it, or correct the search_path."
        )
    return str(used)
