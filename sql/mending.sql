-- Grants access to pglof's catalog, and puts back what a restore or REASSIGN OWNED left out.

-- A restore applies default privileges, which may have let other roles write to pglof's relations.
DO $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE %s ON %s FROM %s CASCADE', a.privilege_type, c.oid::regclass,
                      pglof.grantee_name(a.grantee))
        FROM pg_class AS c JOIN pg_namespace AS n ON n.oid = c.relnamespace, aclexplode(c.relacl) AS a
        WHERE a.grantee <> c.relowner AND a.privilege_type <> 'SELECT'
          AND (n.nspname = 'pglof' AND c.relname !~ '^(changes|failure)_\d+$'
               OR c.relname = 'lof_status' AND n.nspname = (SELECT schema_name FROM pglof.installation))
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

GRANT SELECT ON pglof.installation, pglof.alembic_version, pglof.template_changes,
    pglof.template_rows, pglof.template_groups, pglof.template_points, pglof.template_lists,
    pglof.template_scores, pglof.template_directory, pglof.template_outliers,
    pglof.visible, pglof.unrecorded TO PUBLIC;
GRANT SELECT, UPDATE (options, reads, attnums, source_oid, tile_size, generation, dimensions,
    variant, fingerprint, is_inherited, rows, outliers, refreshed_at, stage_rows, stage_seconds)
ON pglof.owned TO PUBLIC;
GRANT SELECT, UPDATE (definition) ON pglof.trackable TO PUBLIC;
GRANT SELECT, UPDATE (rebuild) ON pglof.refreshable TO PUBLIC;
GRANT SELECT, UPDATE (remove) ON pglof.removable TO PUBLIC;
-- The database's owner needs these to run pg_dump.
GRANT SELECT ON pglof.tracked, pglof.tracked_id_seq TO pg_database_owner;

-- These functions trust the rows that they are given. A role that could attach one to its own view
-- could make it act on any table.
REVOKE ALL ON FUNCTION pglof.make_storage(), pglof.remove_storage(), pglof.refresh_as_owner(),
    pglof.rewrite_link(), pglof.follow_ddl() FROM PUBLIC;

DO $$
DECLARE
    t record;
    definition jsonb;
BEGIN
    FOR t IN
        SELECT id, l.* FROM pglof.storages() AS id, pglof.links(id) AS l ORDER BY id
    LOOP
        PERFORM pglof.show_pending(t.id);
        CONTINUE WHEN t.view IS NULL;
        EXECUTE format('SELECT definition FROM pglof.source_%s', t.id) INTO definition;
        IF definition IS NOT NULL AND NOT EXISTS (SELECT FROM pglof.tracked WHERE id = t.id) THEN
            -- The definition's column numbers are from another database. A source OID of 0 marks
            -- them as not to be used.
            PERFORM pglof.add_record(t.id, definition, 0);
        END IF;
        IF t.owner = pglof.owner_of(t.source) AND NOT (
            pglof.may_log(t.id, t.owner)
            AND has_sequence_privilege(t.owner, 'pglof.failure_' || t.id, 'UPDATE')
            AND has_table_privilege('public', 'pglof.pending_' || t.id, 'SELECT')
        ) THEN
            -- A write that could not be logged must commit before any rebuild reads the source.
            IF NOT pglof.may_log(t.id, t.owner) AND pglof.unwatchable(t.source) IS NULL
               AND pg_has_role(t.owner, 'USAGE') THEN
                EXECUTE format('LOCK TABLE %s IN SHARE MODE', t.source);
            END IF;
            PERFORM pglof.share_log(t.id, t.owner);
        END IF;
        PERFORM pglof.follow_partitions(t.id);
    END LOOP;
END $$;

-- Restore the first grants only where the storage's schema has no grants at all, so that what an
-- owner revoked stays revoked.
SELECT pglof.share(t) FROM pglof.visible AS t
WHERE pg_has_role(t.owner, 'USAGE')
  AND (SELECT nspacl IS NULL FROM pg_namespace WHERE nspname = ('pglof_' || t.id)::name);

-- An event trigger usually needs a superuser, but some managed hosts let a database's owner create
-- one. Without the trigger, each refresh catches up with changes to the source.
DO $$
BEGIN
    CREATE EVENT TRIGGER pglof ON ddl_command_end
    WHEN TAG IN ('ALTER TABLE', 'ALTER VIEW', 'ALTER MATERIALIZED VIEW', 'ALTER FOREIGN TABLE',
                 'CREATE TABLE', 'CREATE VIEW', 'GRANT', 'REVOKE')
    EXECUTE FUNCTION pglof.follow_ddl();
    ALTER EVENT TRIGGER pglof ENABLE ALWAYS;
EXCEPTION WHEN insufficient_privilege THEN NULL;
END $$;

SELECT pglof.settle_mine(NULL);
