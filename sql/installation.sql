-- Records what is installed. This is a view of constants, so that a dump of the schema alone keeps
-- it.

CREATE OR REPLACE VIEW pglof.installation AS
SELECT @version@::text AS version, @schema_name@::text AS schema_name, @runtime@::text[] AS runtime,
       @build@::text AS build, @max_memory@::bigint AS max_memory, @revision@::text AS revision;

-- Grant only if the privilege is missing. Any GRANT on this schema changes the fingerprint of every
-- tracked view, which forces a rebuild.
DO $$
BEGIN
    IF NOT pg_catalog.has_schema_privilege('public', 'pglof', 'USAGE') THEN
        GRANT USAGE ON SCHEMA pglof TO PUBLIC;
    END IF;
END $$;
