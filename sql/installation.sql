-- What is installed. A view of constants, so that a dump of the schema alone keeps it.

CREATE OR REPLACE VIEW pglof.installation AS
SELECT @version@::text AS version, @schema_name@::text AS schema_name, @runtime@::text[] AS runtime,
       @build@::text AS build, @max_memory@::bigint AS max_memory, @revision@::text AS revision;

-- Only where it is missing: any GRANT on this schema changes every view's fingerprint.
DO $$
BEGIN
    IF NOT pg_catalog.has_schema_privilege('public', 'pglof', 'USAGE') THEN
        GRANT USAGE ON SCHEMA pglof TO PUBLIC;
    END IF;
END $$;
