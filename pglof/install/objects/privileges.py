"""Keep the installing role's default privileges off pglof's objects."""

from collections.abc import Iterator
from contextlib import contextmanager

from pglof.install.session import Connection

# Each row holds two statements: one suspends a default privilege, and the other restores it. The
# scripts expect PostgreSQL's built-in defaults, under which PUBLIC may call functions and use
# types, and they revoke whatever PUBLIC must not have.
_DEFAULT_GRANTS = """
SELECT format('%%s REVOKE %%s ON %%s FROM %%s', command, a.privilege_type, kind, who),
       format('%%s GRANT %%s ON %%s TO %%s%%s', command, a.privilege_type, kind, who,
              CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
FROM pg_default_acl d,
     aclexplode(d.defaclacl) a,
     concat('ALTER DEFAULT PRIVILEGES',
            ' IN SCHEMA ' || nullif(d.defaclnamespace, 0)::regnamespace) command,
     concat(CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END) who,
     (VALUES ('r', 'TABLES'), ('S', 'SEQUENCES'), ('f', 'FUNCTIONS'), ('n', 'SCHEMAS'))
         kinds (code, kind)
WHERE pg_get_userbyid(d.defaclrole) = current_user
  AND d.defaclnamespace IN (
      SELECT oid FROM pg_namespace WHERE nspname IN ('pglof', %s) UNION SELECT 0)
  AND d.defaclobjtype::text = code
  AND a.grantee <> d.defaclrole
  AND (code, a.grantee, d.defaclnamespace) <> ('f', 0, 0)
UNION ALL
SELECT format('ALTER DEFAULT PRIVILEGES GRANT ALL ON %%s TO PUBLIC', kind),
       format('ALTER DEFAULT PRIVILEGES REVOKE ALL ON %%s FROM PUBLIC', kind)
FROM pg_default_acl d, (VALUES ('f', 'FUNCTIONS'), ('T', 'TYPES')) kinds (code, kind)
WHERE pg_get_userbyid(d.defaclrole) = current_user
  AND d.defaclnamespace = 0
  AND d.defaclobjtype::text = code
  AND 0 NOT IN (SELECT grantee FROM aclexplode(d.defaclacl))
"""


@contextmanager
def default_grants_suspended(connection: Connection, schema: str) -> Iterator[None]:
    """Suspend the defaults for part of one transaction, so that no other session sees a change."""
    grants = connection.execute(_DEFAULT_GRANTS, [schema]).fetchall()
    for lift, _ in grants:
        connection.execute(lift)
    yield  # After an error, the rollback restores them.
    for _, restore in grants:
        connection.execute(restore)
