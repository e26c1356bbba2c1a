"""Keep the installing role's default privileges off pglof's objects."""

from collections.abc import Iterator
from contextlib import contextmanager

from pglof.install.session import Connection

# PUBLIC's right to call functions is left alone: it is PostgreSQL's own default, which the
# scripts expect and revoke where they must.
_DEFAULT_GRANTS = """
SELECT format('%s REVOKE %s ON %s FROM %s', command, a.privilege_type, kind, who),
       format('%s GRANT %s ON %s TO %s%s', command, a.privilege_type, kind, who,
              CASE WHEN a.is_grantable THEN ' WITH GRANT OPTION' END)
FROM pg_default_acl d,
     aclexplode(d.defaclacl) a,
     concat('ALTER DEFAULT PRIVILEGES',
            CASE WHEN d.defaclnamespace <> 0 THEN ' IN SCHEMA pglof' END) command,
     concat(CASE WHEN a.grantee = 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END) who,
     (VALUES ('r', 'TABLES'), ('S', 'SEQUENCES'), ('f', 'FUNCTIONS'), ('n', 'SCHEMAS'))
         kinds (code, kind)
WHERE pg_get_userbyid(d.defaclrole) = current_user
  AND d.defaclnamespace IN (0, to_regnamespace('pglof')::oid)
  AND d.defaclobjtype::text = code
  AND a.grantee <> d.defaclrole
  AND (code, a.grantee) <> ('f', 0)
"""


@contextmanager
def default_grants_suspended(connection: Connection) -> Iterator[None]:
    """Lift the defaults for a part of one transaction, so that nobody else sees them change."""
    grants = connection.execute(_DEFAULT_GRANTS).fetchall()
    for revoke, _ in grants:
        connection.execute(revoke)
    yield  # After an error, the rollback restores them.
    for _, grant in grants:
        connection.execute(grant)
