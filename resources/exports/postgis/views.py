"""The views that stand on a column, saved so that they can be dropped and made again.

Postgres itself writes and quotes the SQL. Nothing is dropped with CASCADE, so it refuses to drop
a view that something else needs, such as a function.
"""

from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from spatial_assets.resources.errors import ServiceError
from spatial_assets.resources.exports.postgis.grants import Grant, grants_on, restore_grants
from spatial_assets.resources.exports.postgis.triggers import triggers_of
from spatial_assets.resources.postgis.session import Cursor

# The views that depend on a column, each with the relations that its own query reads.
_DEPENDENTS = """
WITH RECURSIVE uses AS (
  SELECT ev_class, rulename, refobjid, refobjsubid
  FROM pg_depend JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND objid = r.oid
  JOIN pg_class c ON c.oid = ev_class AND relkind IN ('v', 'm')
  WHERE refclassid = 'pg_class'::regclass AND refobjid <> ev_class
), above(oid) AS (
  SELECT ev_class FROM uses JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid
  WHERE refobjid = %s AND attname = %s
  UNION
  SELECT ev_class FROM uses JOIN above ON refobjid = above.oid
)
SELECT oid, ARRAY(
  SELECT refobjid::bigint FROM uses WHERE ev_class = oid AND rulename = '_RETURN' ORDER BY 1)
FROM above ORDER BY oid
"""

_HEAD = """
SELECT format('%%I.%%I', nspname, relname),
       CASE relkind WHEN 'm' THEN 'MATERIALIZED VIEW' ELSE 'VIEW' END,
       relowner::regrole::text, pg_has_role(relowner, 'USAGE'), quote_ident(current_user),
       relkind = 'm' AND relispopulated
FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = %s
"""

_CREATE = """
SELECT concat_ws(' ', 'CREATE', %(kind)s, %(name)s,
  (SELECT '(' || string_agg(quote_ident(attname), ', ' ORDER BY attnum) || ')' FROM pg_attribute
   WHERE attrelid = c.oid AND attnum > 0),
  (SELECT 'USING ' || quote_ident(amname) FROM pg_am WHERE oid = relam),
  (SELECT 'WITH (' || string_agg(format('%%s%%I = %%L', prefix, option_name, option_value), ', ')
          || ')'
   FROM (SELECT '', c.reloptions
         UNION ALL SELECT 'toast.', reloptions FROM pg_class WHERE oid = c.reltoastrelid
   ) lists(prefix, options), pg_options_to_table(options)),
  (SELECT 'TABLESPACE ' || quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace),
  'AS', rtrim(pg_get_viewdef(c.oid), ';'), CASE relkind WHEN 'm' THEN 'WITH NO DATA' END)
FROM pg_class c WHERE oid = %(oid)s
"""

# The statements that restore a view's comments, column defaults, rules and indexes.
_FITTINGS = """
SELECT statement FROM (
  SELECT ARRAY[
    format('COMMENT ON %%s %%s IS %%L', %(kind)s, %(name)s, obj_description(%(oid)s, 'pg_class'))]
  UNION ALL
  SELECT ARRAY[
    format('COMMENT ON COLUMN %%s.%%I IS ', %(name)s, attname)
      || quote_literal(col_description(attrelid, attnum)),
    format('ALTER VIEW %%s ALTER %%I SET DEFAULT ', %(name)s, attname)
      || pg_get_expr(adbin, adrelid)]
  FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
  WHERE attrelid = %(oid)s AND attnum > 0
  UNION ALL
  SELECT ARRAY[
    pg_get_ruledef(oid),
    format('COMMENT ON RULE %%I ON %%s IS %%L', rulename, %(name)s,
           obj_description(oid, 'pg_rewrite'))]
  FROM pg_rewrite WHERE ev_class = %(oid)s AND rulename <> '_RETURN'
  UNION ALL
  SELECT ARRAY[
    pg_get_indexdef(c.oid),
    format('COMMENT ON INDEX %%s IS %%L', c.oid::regclass, obj_description(c.oid, 'pg_class')),
    (SELECT format('ALTER INDEX %%s SET TABLESPACE %%I', c.oid::regclass, spcname)
     FROM pg_tablespace WHERE oid = reltablespace),
    CASE WHEN indisclustered THEN format('ALTER TABLE %%s CLUSTER ON %%I', %(name)s, relname) END]
  FROM pg_index JOIN pg_class c ON c.oid = indexrelid WHERE indrelid = %(oid)s
) lists(statements), unnest(statements) statement WHERE statement IS NOT NULL
"""

_DROP_RULES = """
SELECT format('DROP RULE %%I ON %%s', rulename, %(name)s) FROM pg_rewrite
WHERE ev_class = %(oid)s AND rulename <> '_RETURN'
"""

# What we do not save, and Postgres would drop with the view without a word.
_UNSAVED = """
WITH indexes AS (SELECT indexrelid FROM pg_index WHERE indrelid = %(oid)s)
SELECT pg_describe_object(classid, objid, 0) FROM pg_depend
WHERE refclassid = 'pg_class'::regclass AND refobjid = %(oid)s AND deptype = 'a'
  AND classid NOT IN ('pg_rewrite'::regclass, 'pg_trigger'::regclass, 'pg_attrdef'::regclass)
  AND NOT (classid = 'pg_class'::regclass AND objid IN (TABLE indexes))
UNION
SELECT 'a tie to ' || pg_describe_object(refclassid, refobjid, 0) FROM pg_depend
WHERE classid = 'pg_class'::regclass AND objid = %(oid)s AND deptype IN ('e', 'x')
UNION
SELECT 'a security label' FROM pg_seclabel
WHERE classoid = 'pg_class'::regclass AND objoid = %(oid)s
UNION
SELECT 'grants or a comment on its row type' FROM pg_type
WHERE typrelid = %(oid)s AND (typacl IS NOT NULL OR obj_description(oid, 'pg_type') IS NOT NULL)
UNION
SELECT format('storage or statistics settings on column %%I', attname)
FROM pg_attribute a JOIN pg_type t ON t.oid = atttypid
WHERE attnum > 0 AND (
  attrelid IN (TABLE indexes) AND attstattarget >= 0
  OR attrelid = %(oid)s AND (
    attstattarget >= 0 OR attoptions::text ~ 'n_distinct' OR attstorage <> typstorage
    OR to_jsonb(a) ->> 'attcompression' <> ''))
"""


@dataclass(frozen=True)
class SavedView:
    """A saved view: the SQL that drops it, and all that is needed to make it again as it was."""

    name: str
    """The view's name with its schema, quoted as SQL."""
    drop_rules: list[str]
    """The SQL that drops the view's rules.

    A rule can use a view that stands above its own, so rules go first and come back last.
    """
    drop: str
    create: str
    restoring_statements: list[str]
    """The SQL for its owner, comments, defaults, rules, indexes and triggers."""
    grants: list[Grant]
    holds_rows: bool
    """Whether it is a materialized view that has been filled."""

    def restore(self, cursor: Cursor) -> None:
        """Restore the view's other settings and its grants, once all the views are created."""
        for statement in self.restoring_statements:
            cursor.execute(statement)
        restore_grants(cursor, self.name, self.grants)

    def refresh(self, cursor: Cursor) -> None:
        """Fill the view, if it is materialized and had rows. The query runs as its owner."""
        if not self.holds_rows:
            return
        # Its rows must not depend on the settings that we load with.
        settings = ("row_security", "TimeZone", "DateStyle", "IntervalStyle")
        cursor.execute("SELECT name, setting FROM pg_settings WHERE name IN %s", [settings])
        ours = cursor.fetchall()
        cursor.execute("".join(f"SET LOCAL {name} TO DEFAULT;" for name in settings))
        cursor.execute(f"REFRESH MATERIALIZED VIEW {self.name}; ANALYZE {self.name}")
        cursor.executemany("SELECT set_config(%s, %s, true)", ours)


def dependent_views(cursor: Cursor, table: int, column: str) -> dict[int, list[int]]:
    """Return the views that use a column, directly or through other views.

    Each view's oid maps to the oids of the tables and views that it reads.
    """
    cursor.execute(_DEPENDENTS, [table, column])
    return dict(cursor.fetchall())


def saved_views(cursor: Cursor, table: int, column: str) -> list[SavedView]:
    """Lock and save the views that depend on a column, each after the views that it reads.

    They stay locked until the transaction ends.

    Raises:
        ServiceError: A view could not be made again as it is. The message is a clause on why.
    """
    locked: list[int] = []
    # While we wait, the export of another table under the same view may replace that view.
    while (order := _in_order(cursor, dependent_views(cursor, table, column))) != locked:
        for oid in reversed(order):  # from the top down, as a reader locks them
            _lock(cursor, oid)
        locked = order
    return [_saved(cursor, oid) for oid in locked]


def _in_order(cursor: Cursor, dependents: dict[int, list[int]]) -> list[int]:
    try:
        return [oid for oid in TopologicalSorter(dependents).static_order() if oid in dependents]
    except CycleError as error:
        cursor.execute("SELECT %s::oid::regclass::text", [error.args[1][0]])
        raise ServiceError(f"view {cursor.fetchone()[0]} reads itself") from None


def _lock(cursor: Cursor, oid: int) -> None:
    cursor.execute(_HEAD, [oid])
    for name, kind, owner, is_ours, user, _ in cursor.fetchall():
        if not is_ours:
            raise ServiceError(f"view {name} belongs to {owner}, and {user} is not a member of it")
        # This ALTER changes nothing, but locks the view. LOCK itself refuses a materialized view,
        # and would also lock the tables under a view.
        cursor.execute(f"ALTER {kind} {name} OWNER TO {owner}")


def _saved(cursor: Cursor, oid: int) -> SavedView:
    cursor.execute(_HEAD, [oid])
    name, kind, owner, _, _, holds_rows = cursor.fetchone()

    def texts(query: str) -> list[str]:
        cursor.execute(query, {"oid": oid, "name": name, "kind": kind})
        return [text for (text,) in cursor]

    own = f"ALTER {kind} {name} OWNER TO {owner}"
    if unsaved := texts(_UNSAVED):
        raise ServiceError(f"view {name} would lose {', '.join(sorted(unsaved))}")
    return SavedView(
        name,
        drop_rules=texts(_DROP_RULES),
        drop=f"DROP {kind} {name}",
        create=texts(_CREATE)[0],
        restoring_statements=[
            *texts(_FITTINGS),
            *(each.create for each in triggers_of(cursor, oid)),
            own,
        ],
        grants=grants_on(cursor, name),
        holds_rows=holds_rows,
    )
