"""Who may do what with a view and its columns, and who allowed it."""

from typing import NamedTuple

from psycopg2 import sql

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.postgis.session import Cursor, execute

# In the order of Postgres's access lists, where a role's right to grant precedes what it granted.
_GRANTS = """
SELECT pg_get_userbyid(grantor), pg_get_userbyid(nullif(grantee, 0)), privilege_type, attname,
       is_grantable
FROM (
  SELECT NULL::name, coalesce(relacl, acldefault('r', relowner)) FROM pg_class
  WHERE oid = %(view)s::regclass
  UNION ALL
  SELECT attname, attacl FROM pg_attribute WHERE attrelid = %(view)s::regclass
) lists(attname, acl), aclexplode(acl) WITH ORDINALITY
ORDER BY attname NULLS FIRST, ordinality
"""


class Grant(NamedTuple):
    """One privilege that a role has on a view, or on one of its columns."""

    grantor: str
    grantee: str | None
    """The role that has the privilege. None means PUBLIC."""
    privilege: str
    column: str | None
    """The column that the privilege is on. None means the whole view."""
    is_grantable: bool


def grants_on(cursor: Cursor, view: str) -> list[Grant]:
    """Return the grants on a view and its columns. `view` is its name, already quoted as SQL."""
    cursor.execute(_GRANTS, {"view": view})
    return [Grant(*row) for row in cursor]


def restore_grants(cursor: Cursor, view: str, grants: list[Grant]) -> None:
    """Give a view exactly these grants, and revoke any that default privileges gave it.

    Raises:
        ServiceError: The grants could not be given as they were.
    """
    present = grants_on(cursor, view)
    if present == grants:
        return

    for grantee in {grant.grantee for grant in present}:
        execute(cursor, "REVOKE ALL ON {} FROM {}", sql.SQL(view), _role(grantee))
    for grant in grants:
        execute(
            cursor,
            "SET LOCAL ROLE {}; GRANT {} {} ON {} TO {} {}; RESET ROLE",
            _role(grant.grantor),
            sql.SQL(grant.privilege),
            sql.SQL("({})").format(sql.Identifier(grant.column)) if grant.column else sql.SQL(""),
            sql.SQL(view),
            _role(grant.grantee),
            sql.SQL("WITH GRANT OPTION" if grant.is_grantable else ""),
        )

    if set(grants_on(cursor, view)) != set(grants):  # a GRANT that does less only warns
        raise ServiceError(f"the grants on view {view} cannot be given again as they were")


def _role(name: str | None) -> sql.Composable:
    return sql.Identifier(name) if name else sql.SQL("PUBLIC")
