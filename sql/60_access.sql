-- Who may see, read, refresh and manage a tracked view. Roles reach the catalog only through here.

CREATE OR REPLACE FUNCTION pglof.owner_of(relation regclass) RETURNS oid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT c.relowner FROM pg_catalog.pg_class AS c WHERE c.oid = relation);

-- Stored stages bypass row-level security and outlive a REVOKE, so the source decides each time.
-- After a rename, a stored column could be the one with its name or the one with its number.
CREATE OR REPLACE FUNCTION pglof.may_read(
    source regclass, reads text[], attnums integer[], view regclass
) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF NOT EXISTS (
        SELECT FROM pg_class AS c
        WHERE c.oid = source AND has_schema_privilege(c.relnamespace, 'USAGE')
          AND has_table_privilege(view, 'SELECT') AND NOT row_security_active(c.oid)
    ) THEN
        RETURN false;
    ELSIF has_table_privilege(source, 'SELECT') THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM unnest(reads, attnums) AS r(name, attnum)
        WHERE (SELECT bool_and(has_column_privilege(source, a.attnum, 'SELECT') IS TRUE)
               FROM pg_attribute AS a
               WHERE a.attrelid = source AND (a.attname = r.name OR a.attnum = r.attnum)) IS NOT TRUE
    );
END $$;

-- Dropping the source drops the view with it. A regclass that is left behind is a bare number,
-- which may name another relation after a restore; the dependency tells the two apart.
CREATE OR REPLACE FUNCTION pglof.is_alive(source regclass, view regclass) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN EXISTS (
        SELECT FROM pg_rewrite AS r JOIN pg_depend AS d
            ON d.classid = 'pg_rewrite'::regclass AND d.objid = r.oid
        WHERE r.ev_class = view AND d.refclassid = 'pg_class'::regclass AND d.refobjid = source
    );
END $$;

-- A tracked view belongs to whoever owns its storage: the source's owner when tracking began.
CREATE OR REPLACE VIEW pglof.visible WITH (security_barrier) AS
SELECT t.id, t.format, t.source, t.view, t.options, t.reads, t.key_count, t.attnums, t.source_oid,
       t.watched, t.tile_size, t.generation, t.dimensions, t.fingerprint, t.refreshed_at,
       CASE WHEN a.may_read THEN t.rows END AS rows,
       CASE WHEN a.may_read THEN t.outliers END AS outliers,
       n.nspowner AS owner, a.may_read, a.may_refresh
FROM pglof.tracked AS t
JOIN pg_catalog.pg_namespace AS n ON n.nspname = ('pglof_' || t.id)::name
CROSS JOIN LATERAL (
    SELECT pglof.may_read(t.source, t.reads, CASE t.source_oid WHEN t.source::oid::bigint
                                             THEN t.attnums END, t.view) AS may_read,
           pg_has_role(n.nspowner, 'USAGE')
               OR coalesce(has_table_privilege(t.view, 'UPDATE'), false) AS may_refresh
    OFFSET 0
) AS a
WHERE a.may_read OR a.may_refresh;

CREATE OR REPLACE VIEW pglof.owned WITH (security_barrier) AS
SELECT t.* FROM pglof.tracked AS t
WHERE pg_has_role(pglof.owner_of(t.source), 'USAGE')
   OR pg_has_role((SELECT n.nspowner FROM pg_catalog.pg_namespace AS n
                   WHERE n.nspname = ('pglof_' || t.id)::name), 'USAGE')
WITH CHECK OPTION;

GRANT SELECT ON pglof.visible TO PUBLIC;
GRANT SELECT, DELETE, INSERT (source, options, reads, key_count, attnums, source_oid, watched),
      UPDATE (view, options, reads, attnums, source_oid, tile_size, generation, dimensions,
              fingerprint, rows, outliers, refreshed_at, last_refresh)
ON pglof.owned TO PUBLIC;

-- The first step of every read of stored stages. Gives the generation that is current.
CREATE OR REPLACE FUNCTION pglof.guard(tracked integer) RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    current bigint;
BEGIN
    SELECT v.generation INTO current FROM pglof.visible AS v WHERE v.id = tracked AND v.may_read;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING
            MESSAGE = 'permission denied for the stored scores of a tracked view',
            HINT = 'They need SELECT on the source''s key, coordinate and partition columns, with no '
                   'row-level security. lof_scores() scores the rows that you can see.';
    END IF;
    RETURN current;
END $$;
