"""Define the three views of each tracked source anew, once migrations have changed their tables."""

import psycopg

from pglof.database.stored.catalog import tracked_by_id
from pglof.database.tracking.views import definitions
from pglof.hosts.psycopg.remote import Remote
from pglof.install.progress import Progress
from pglof.install.session import Connection
from pglof.spec.errors import LofError

# A view may have been renamed, so its place in `definitions` is told by its rule and its columns.
_VIEWS = """
SELECT t.id, v.view::text, c.columns,
       coalesce('WITH (' || (SELECT array_to_string(reloptions, ', ') FROM pg_class
                             WHERE oid = v.view) || ')', ''),
       CASE WHEN v.view = t.view THEN 0 WHEN c.last_type = 'text'::regtype THEN 2 ELSE 1 END
FROM pglof.records AS t, pglof.views_of(t.id) AS v, LATERAL (
    SELECT string_agg(quote_ident(attname), ', ' ORDER BY attnum) AS columns,
           (array_agg(atttypid ORDER BY attnum DESC))[1] AS last_type
    FROM pg_attribute WHERE attrelid = v.view AND attnum > 0) AS c
WHERE NOT v.is_inner AND t.source IS NOT NULL ORDER BY t.id
"""


def redefine_tracked_views(connection: Connection, progress: Progress) -> None:
    """Views keep their OIDs, and so their grants and whatever depends on them."""
    db = Remote(connection, lambda *_: None)
    for number, view, columns, options, place in connection.execute(_VIEWS).fetchall():
        try:
            with connection.transaction():
                for tracked in tracked_by_id(db, number):
                    query = definitions(db, tracked)[place]
                    db.rows(f"CREATE OR REPLACE VIEW {view} ({columns}) {options} AS {query}")
        # One owner's altered storage must not keep everyone from upgrading.
        except (psycopg.ProgrammingError, LofError) as error:
            progress(f"{view} shows no rows until it is tracked again: {error}")
