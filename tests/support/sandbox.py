"""The database that a test works in, with its roles and its backends."""

import time

import psycopg
from psycopg.conninfo import conninfo_to_dict

from tests.support.backends import Backends
from tests.support.catalog import Catalog
from tests.support.servers import administer, create_database, create_role, drop_database

_END_OTHERS = """
SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
WHERE datname = current_database() AND backend_type <> 'autovacuum worker'
  AND pid <> pg_backend_pid() AND pid <> ALL (%s)
"""
# All that a role is, apart from what it owns and was granted in a database.
_ROLE = """
SELECT a.xmin::text,
       (SELECT count(*) FROM pg_auth_members WHERE a.oid IN (member, roleid)),
       (SELECT count(*) FROM pg_db_role_setting WHERE setrole = a.oid),
       (SELECT count(*) FROM pg_shdepend WHERE refobjid = a.oid)
FROM pg_authid AS a WHERE rolname = %s
"""


class Sandbox:
    """A copy of a template for one test, in which each connection starts a backend."""

    def __init__(self, server, template, owner=None):
        self.server, self.owner = server, owner or server.user
        self.name = create_database(server, template, self.owner)
        self.dsn = server.dsn(self.name, self.owner)
        self._roles = []

    def connect(self, dsn="", **options):
        return psycopg.Connection.connect(dsn, **options)

    def role(self, prefix):
        """The name of an ordinary role that has nothing, and that this test does not have yet."""
        self._roles.append(create_role(self.server, prefix))
        return self._roles[-1]

    def drop(self):
        drop_database(self.server, self.name)
        # With the database gone, so is all that the roles own or were granted.
        for name in self._roles:
            administer(self.server.dsn(), "DROP ROLE IF EXISTS {}", name)


class ReusableSandbox(Sandbox):
    """A copy for one test after another, which keeps its backends and the roles that they serve."""

    def __init__(self, server, template, owner=None):
        super().__init__(server, template, owner)
        self._backends = Backends()
        self._taken, self._as_new = [], {}
        with self._admin() as admin:
            self._catalog = Catalog(admin)

    def connect(self, dsn="", **options):
        if conninfo_to_dict(dsn).get("dbname") != self.name:
            return super().connect(dsn, **options)
        return self._backends.connect(dsn, **options)

    def role(self, prefix):
        spare = [n for n in self._roles if n.rpartition("_")[0] == prefix and n not in self._taken]
        name = spare[0] if spare else super().role(prefix)
        if not spare:
            with self._admin() as admin:
                self._as_new[name] = admin.execute(_ROLE, [name]).fetchone()
        self._taken.append(name)
        return name

    def reset(self):
        """Undo a test's work, and name whatever could not be undone."""
        try:
            with self._admin() as admin:
                while admin.execute(_END_OTHERS, [self._backends.pids()]).fetchone()[0]:
                    time.sleep(0.002)
                admin.execute(f"ALTER DATABASE {self.name} OWNER TO {self.owner}")
                if self._taken:
                    admin.execute(f"DROP OWNED BY {', '.join(self._taken)} CASCADE")
                if differences := self._catalog.restore(admin):
                    return differences
                self._drop_altered_roles(admin)
        except psycopg.Error as error:
            return [str(error)]
        return []

    def drop(self):
        self._backends.close()
        super().drop()

    def _drop_altered_roles(self, admin):
        while self._taken:
            name = self._taken.pop()
            if admin.execute(_ROLE, [name]).fetchone() != self._as_new[name]:
                self._backends.close(name)
                admin.execute(f"DROP ROLE {name}")
                self._roles.remove(name)

    def _admin(self):
        dsn = self.server.dsn(self.name)
        return self.connect(dsn, autocommit=True, application_name="sandbox")
