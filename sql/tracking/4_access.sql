-- Who may see, read and refresh a tracked view. Roles reach pglof.tracked only through these views.
--
-- No view of pglof's grants INSERT, UPDATE or DELETE on the whole view, only UPDATE on columns. A
-- grant on the whole view would let any role lock every table beneath it.

-- Whether the caller may read a tracked view. Stored stages bypass row-level security and outlive a
-- REVOKE, so every read checks the caller's rights on the source. After a rename, a stored column
-- can match one source column by name and another by number, and the caller needs SELECT on both.
CREATE OR REPLACE FUNCTION pglof.may_read(
    source regclass, reads text[], attnums integer[], view regclass
) RETURNS boolean LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    kind "char" := (
        SELECT c.relkind FROM pg_class AS c
        WHERE c.oid = source AND has_schema_privilege(c.relnamespace, 'USAGE')
          AND has_table_privilege(view, 'SELECT') AND NOT row_security_active(c.oid));
BEGIN
    IF kind IS NULL THEN
        RETURN false;
    ELSIF kind = 'v' THEN
        IF EXISTS (SELECT FROM pglof.secured_tables(source) AS t WHERE row_security_active(t)) THEN
            RETURN false;
        END IF;
    END IF;
    IF has_table_privilege(source, 'SELECT') THEN
        RETURN true;
    END IF;
    RETURN NOT EXISTS (
        SELECT FROM unnest(reads, attnums) AS r(name, attnum)
        WHERE (SELECT bool_and(has_column_privilege(source, a.attnum, 'SELECT') IS TRUE)
               FROM pg_attribute AS a
               WHERE a.attrelid = source AND (a.attname = r.name OR a.attnum = r.attnum)) IS NOT TRUE
    );
END $$;

-- Each row of pglof.tracked with its links. Only the installer may read this view. The column
-- source or view is NULL once that relation has been dropped.
CREATE OR REPLACE VIEW pglof.records AS
SELECT t.*, l.owner, l.source, l.view FROM pglof.tracked AS t, pglof.links(t.id) AS l
WHERE l.owner IS NOT NULL;

-- The records that the caller may read or refresh. The attnums are used only while the source keeps
-- the OID that they were recorded for. OFFSET 0 makes the two checks run once for each record,
-- instead of at every place that uses their result.
CREATE OR REPLACE VIEW pglof.visible WITH (security_barrier) AS
SELECT t.id, t.format, t.source, t.view, t.options, t.reads, t.key_count, t.attnums, t.source_oid,
       t.watched, t.finds_metric, t.tile_size, t.generation, t.dimensions, t.variant, t.fingerprint,
       t.is_inherited, t.is_ended, t.refreshed_at,
       CASE WHEN a.may_read THEN t.rows END AS rows,
       CASE WHEN a.may_read THEN t.outliers END AS outliers,
       t.owner, a.may_read, a.may_refresh
FROM pglof.records AS t
CROSS JOIN LATERAL (
    SELECT pglof.may_read(t.source, t.reads, CASE t.source_oid WHEN t.source::oid::bigint
                                             THEN t.attnums END, t.view) AS may_read,
           (pg_has_role(t.owner, 'USAGE') OR has_table_privilege(t.view, 'UPDATE')
            OR pg_has_role(pglof.owner_of(t.source), 'USAGE')) IS TRUE AS may_refresh
    OFFSET 0
) AS a
WHERE a.may_read OR a.may_refresh;

-- Whether pglof.visible shows this record. A query that is planned afresh each time calls this
-- function, whose plan is cached, so that it need not plan that large view.
CREATE OR REPLACE FUNCTION pglof.is_visible(tracked integer) RETURNS boolean
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN EXISTS (SELECT FROM pglof.visible AS v WHERE v.id = tracked);
END $$;

-- The records of the caller's own tracked views, which a refresh updates. A refresh runs as the
-- owner, so the owner can also update them directly. That is safe: a record describes only the
-- owner's own source, and the constraints on pglof.tracked keep it readable by everyone else.
CREATE OR REPLACE VIEW pglof.owned WITH (security_barrier) AS
SELECT t.* FROM pglof.tracked AS t
WHERE pg_has_role((SELECT n.nspowner FROM pg_catalog.pg_namespace AS n
                   WHERE n.nspname = ('pglof_' || t.id)::name), 'USAGE');

-- Storage that has no record, as after a restore of the schema alone.
CREATE OR REPLACE VIEW pglof.unrecorded WITH (security_barrier) AS
SELECT id, l.source, l.view,
       'its record is missing, as after a restore of the schema alone: run pglof install, or if '
       'that leaves it so, lof_untrack and lof_track again' AS problem
FROM (SELECT pglof.storages() EXCEPT SELECT t.id FROM pglof.tracked AS t) AS lost(id),
     pglof.links(id) AS l
WHERE l.view IS NOT NULL
  AND (pg_has_role(l.owner, 'USAGE') OR has_any_column_privilege(l.source, 'SELECT'));

-- Every read of stored stages calls this first. It returns the current generation, or raises an
-- error if the caller may not read the tracked view.
CREATE OR REPLACE FUNCTION pglof.guard(tracked integer) RETURNS bigint
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    current bigint;
    lost record;
BEGIN
    SELECT v.generation INTO current FROM pglof.visible AS v WHERE v.id = tracked AND v.may_read;
    IF FOUND THEN
        RETURN current;
    END IF;
    SELECT * INTO lost FROM pglof.unrecorded AS u WHERE u.id = tracked;
    IF FOUND THEN
        RAISE object_not_in_prerequisite_state USING
            MESSAGE = format('cannot read %s: %s', lost.view, lost.problem);
    END IF;
    RAISE insufficient_privilege USING
        MESSAGE = 'permission denied for the stored scores of a tracked view',
        HINT = 'They need SELECT on the source''s key, coordinate and partition columns, with no '
               'row-level security. lof_scores() scores the rows that you can see.';
END $$;

-- Returns the views that lof_track made. They may have been moved or renamed, so they are found by
-- what they do: read a stored table and call pglof.guard. Users query the three outer views. Each
-- inner view shows one stored table whole, for the lof_* functions to read.
CREATE OR REPLACE FUNCTION pglof.views_of(tracked integer)
RETURNS TABLE (view regclass, is_inner boolean)
LANGUAGE sql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT v.oid::regclass,
           v.relnamespace = to_regnamespace('pglof_' || tracked)
           AND v.relname IN (SELECT 'shared_' || unnest(pglof.stored_names()))
    FROM pglof.stored_relations(tracked) AS stored
    JOIN pg_depend AS d ON (d.refclassid, d.refobjid) = ('pg_class'::regclass, stored.relation)
    JOIN pg_rewrite AS r ON (r.tableoid, r.oid) = (d.classid, d.objid)
    JOIN pg_class AS v ON v.oid = r.ev_class AND v.relkind = 'v'
    JOIN pg_depend AS g ON (g.classid, g.objid) = (d.classid, d.objid)
    WHERE g.refclassid = 'pg_proc'::regclass AND g.refobjid = 'pglof.guard(integer)'::regprocedure
$$;
