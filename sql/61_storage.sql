-- Making and removing each tracked view's storage, and reading its packed tiles in plain SQL.

GRANT SELECT ON pglof.template_rows, pglof.template_scores, pglof.template_groups,
    pglof.template_directory, pglof.template_tiles TO PUBLIC;

-- Takes back whatever default privileges gave to other roles.
CREATE OR REPLACE FUNCTION pglof.make_private(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM pg_class AS c, aclexplode(c.relacl) AS a
        WHERE c.oid = relation AND a.grantee <> c.relowner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s', relation, grantee);
    END LOOP;
END $$;

-- Gives the source's owner a schema for the stages, and a log. The log stays the installer's, so
-- that lof_status can count it without running anything that the source's owner could change.
CREATE OR REPLACE FUNCTION pglof.make_storage(tracked integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT pglof.owner_of(t.source) FROM pglof.tracked AS t WHERE t.id = tracked);
    log text := format('pglof.changes_%s', tracked);
    pending text := format('pglof.pending_%s', tracked);
BEGIN
    EXECUTE format('CREATE SCHEMA pglof_%s AUTHORIZATION %I', tracked, pg_get_userbyid(owner));
    EXECUTE format('CREATE TABLE %s (LIKE pglof.template_changes INCLUDING STORAGE)', log);
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', log);
    EXECUTE format(
        'CREATE VIEW %s WITH (security_barrier) AS
         SELECT coalesce(sum(count), 0)::bigint AS count FROM %s
         WHERE EXISTS (SELECT FROM pglof.visible WHERE id = %s)', pending, log, tracked);
    PERFORM pglof.make_private(log::regclass), pglof.make_private(pending::regclass);
    EXECUTE format('GRANT SELECT, INSERT, DELETE ON %s TO %s', log, owner);
    EXECUTE format('GRANT SELECT ON %s TO PUBLIC', pending);
END $$;

-- Removes what belongs to no tracked view any longer: it was untracked, or dropped with its source.
CREATE OR REPLACE FUNCTION pglof.sweep() RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning AS $$
DECLARE
    gone integer;
BEGIN
    DELETE FROM pglof.tracked WHERE id IN (
        SELECT t.id FROM pglof.tracked AS t WHERE NOT pglof.is_alive(t.source, t.view)
        FOR UPDATE SKIP LOCKED);
    FOR gone IN
        SELECT substr(c.relname, 9)::integer FROM pg_class AS c
        WHERE c.relnamespace = 'pglof'::regnamespace AND c.relname ~ '^changes_\d+$'
        EXCEPT SELECT t.id FROM pglof.tracked AS t ORDER BY 1
    LOOP
        EXECUTE format('DROP SCHEMA IF EXISTS pglof_%s CASCADE', gone);
        EXECUTE format('DROP TABLE IF EXISTS pglof.changes_%s CASCADE', gone);
    END LOOP;
END $$;

-- A tile is big-endian 8-byte words, counted from 0.
CREATE OR REPLACE FUNCTION pglof.word(data bytea, index bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN ('x' || encode(substr(data, index::integer * 8 + 1, 8), 'hex'))::bit(64)::bigint;

-- The float with these bits, exactly. It must be zero, or positive and normal, as a distance is.
CREATE OR REPLACE FUNCTION pglof.bits_to_float(bits bigint) RETURNS float8
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE bits WHEN 0 THEN 0 ELSE
    ((bits & 4503599627370495) + 4503599627370496)::float8 * 2::float8 ^ ((bits >> 52) - 1075) END;
