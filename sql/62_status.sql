-- Whether stored scores are current, and if not, why.

CREATE OR REPLACE FUNCTION pglof.family(source regclass) RETURNS SETOF oid
LANGUAGE sql STABLE PARALLEL SAFE ROWS 2
BEGIN ATOMIC
    WITH RECURSIVE family(member) AS (
        SELECT source::oid
        UNION SELECT i.inhrelid FROM pg_catalog.pg_inherits AS i JOIN family ON i.inhparent = member
    )
    SELECT member FROM family;
END;

-- Changes whenever the source may have changed in a way that no trigger saw: TRUNCATE, a rewrite,
-- ATTACH, DETACH, a restore, or triggers that for a while were off or could not write to the log.
CREATE OR REPLACE FUNCTION pglof.fingerprint(tracked integer, source regclass, reads text[])
RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    log oid := to_regclass('pglof.changes_' || tracked);
    storage oid := to_regnamespace('pglof_' || tracked);
BEGIN
    RETURN (
        SELECT encode(sha256(convert_to(string_agg(concat_ws(':',
            member,
            (SELECT c.relfilenode FROM pg_class AS c WHERE c.oid = member),
            ARRAY(SELECT i.xmin::text FROM pg_inherits AS i WHERE i.inhrelid = member ORDER BY 1),
            ARRAY(SELECT g.xmin || '/' || g.cmin FROM pg_trigger AS g
                  WHERE g.tgrelid = member AND starts_with(g.tgname, format('pglof_%s_', tracked))
                  ORDER BY g.tgname),
            ARRAY(SELECT concat_ws('/', a.attnum, a.attname, a.atttypid, CASE a.attgenerated
                         WHEN 'v' THEN (SELECT d.oid FROM pg_attrdef AS d
                                        WHERE d.adrelid = member AND d.adnum = a.attnum) END)
                  FROM pg_attribute AS a
                  WHERE a.attrelid = member AND a.attname = ANY (reads) ORDER BY a.attnum)
        ), ' ' ORDER BY member) || concat_ws(':',
            (SELECT n.xmin FROM pg_namespace AS n WHERE n.nspname = 'pglof'),
            (SELECT c.xmin FROM pg_class AS c WHERE c.oid = log),
            (SELECT p.xmin FROM pg_proc AS p WHERE p.proname = 'log' AND p.pronamespace = storage)
        ), 'UTF8')), 'hex')
        FROM pglof.family(source) AS member
    );
END $$;

-- Why triggers could never see every change to a relation, or NULL if they can.
CREATE OR REPLACE FUNCTION pglof.unwatchable(source regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT min(CASE
            WHEN c.relkind IN ('v', 'm') THEN 'the source is a view'
            WHEN c.relkind = 'f' THEN 'the source holds a foreign table'
            WHEN c.relpersistence <> 'p' THEN 'the source is unlogged'
            WHEN c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
                THEN 'other tables inherit from the source'
        END)
        FROM pglof.family(source) AS member,
        LATERAL (SELECT * FROM pg_class WHERE oid = member OFFSET 0) AS c
    );
END $$;

-- The schema of the equality operator of each key column, or NULL if they are no unique key.
CREATE OR REPLACE FUNCTION pglof.key_equality(source regclass, key text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT array_agg((SELECT o.opcnamespace::regnamespace::text FROM pg_opclass AS o
                          WHERE o.oid = i.indclass[place])
                         ORDER BY array_position(key, a.attname::text))
        FROM pg_index AS i, generate_series(0, i.indnkeyatts - 1) AS place,
        LATERAL (SELECT * FROM pg_attribute
                 WHERE attrelid = source AND attnum = i.indkey[place] OFFSET 0) AS a
        WHERE i.indrelid = source AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
          AND i.indnkeyatts = cardinality(key) AND a.attname = ANY (key)
        GROUP BY i.indexrelid HAVING count(DISTINCT a.attnum) = cardinality(key) LIMIT 1
    );
END $$;

-- 'on' if every write fires a trigger; 'unfit' if the triggers are enabled for the wrong kind of
-- write, which a refresh mends; 'off' if one is disabled or gone.
CREATE OR REPLACE FUNCTION pglof.trigger_state(tracked integer, source regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    prefix text := format('pglof_%s_', tracked);
BEGIN
    RETURN (
        SELECT CASE WHEN bool_or(each_row IS NULL OR each_row = 'D') THEN 'off'
                    WHEN bool_and(each_row = 'A' OR each_row = 'R' AND statements = 3 AND alone)
                        THEN 'on'
                    WHEN bool_or(disabled) THEN 'off' ELSE 'unfit' END
        FROM pglof.family(source) AS member, LATERAL (
            SELECT min(g.tgenabled::text) FILTER (WHERE g.tgname = prefix || 'row') AS each_row,
                   count(*) FILTER (WHERE g.tgenabled IN ('O', 'A') AND g.tgname IN (
                       prefix || 'insert', prefix || 'update', prefix || 'delete')) AS statements,
                   bool_or(g.tgenabled = 'D') AS disabled,
                   NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = member) AS alone
            FROM pg_trigger AS g WHERE g.tgrelid = member AND starts_with(g.tgname, prefix)
        ) AS triggers
    );
END $$;

-- What stops a refresh altogether, with the way to mend it; NULL if nothing does.
CREATE OR REPLACE FUNCTION pglof.fault(t pglof.visible) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || t.id);
    stored oid := (SELECT oid FROM pg_class WHERE relname = 'rows' AND relnamespace = storage);
    logger oid := (SELECT proowner FROM pg_proc WHERE proname = 'log' AND pronamespace = storage);
    fault text;
    names text[];
BEGIN
    IF NOT pglof.is_alive(t.source, t.view) THEN
        RETURN 'the source or the view was dropped: lof_refresh() removes what is left, '
               'once no view of yours depends on it';
    ELSIF pglof.owner_of(t.source) <> t.owner THEN
        fault := 'the source has a new owner';
    ELSIF pglof.may_log(t.id, t.owner) IS NOT TRUE THEN
        RETURN 'its owner has lost the grants on pglof''s log: run pglof install';
    ELSIF logger <> t.owner THEN
        fault := 'its trigger function has a new owner';
    ELSE
        SELECT min(CASE
                   WHEN a.attnum IS NULL THEN format('column %I of the source is gone', r.name)
                   WHEN (a.atttypid, a.atttypmod, a.attcollation)
                        IS DISTINCT FROM (s.atttypid, s.atttypmod, s.attcollation)
                       THEN format('column %I of the source has a new type', r.name) END),
               array_agg(a.attname::text ORDER BY place)
        INTO fault, names
        FROM unnest(t.reads, t.attnums) WITH ORDINALITY AS r(name, attnum, place)
        LEFT JOIN LATERAL (
            SELECT * FROM pg_attribute WHERE attrelid = t.source AND NOT attisdropped
              AND (attname = r.name OR attnum = r.attnum AND t.source_oid = t.source::oid)
            ORDER BY attname = r.name DESC LIMIT 1) AS a ON true
        LEFT JOIN LATERAL (
            SELECT * FROM pg_attribute WHERE attrelid = stored AND attname = ('c' || place)::name
            OFFSET 0) AS s ON true;
        IF fault IS NULL AND t.watched
           AND pglof.key_equality(t.source, names[:t.key_count]) IS NULL THEN
            fault := 'the source''s key is no longer unique';
        END IF;
    END IF;
    RETURN fault || format(': run lof_untrack(%L), then lof_track again', t.view);
END $$;

-- Why changes may go unseen, so that every refresh is a rebuild; NULL if none can.
CREATE OR REPLACE FUNCTION pglof.blind_spot(t pglof.visible) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    why text := pglof.unwatchable(t.source);
BEGIN
    IF why IS NOT NULL OR NOT t.watched THEN
        RETURN coalesce(why, 'the source had no unique key when it was tracked')
            || ', so changes go unseen and each lof_refresh is a rebuild';
    END IF;
    RETURN CASE pglof.trigger_state(t.id, t.source)
        WHEN 'off' THEN format('pglof''s triggers are disabled or gone: run ALTER TABLE %s ENABLE '
                               'TRIGGER USER, or lof_untrack and lof_track again', t.source)
        WHEN 'unfit' THEN 'pglof''s triggers miss some kinds of write: lof_refresh resets them'
    END;
END $$;

CREATE OR REPLACE FUNCTION pglof.health(
    t pglof.visible, OUT pending_changes bigint, OUT is_fresh boolean, OUT problem text
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    is_fresh := false;
    problem := pglof.fault(t);
    IF t.watched THEN
        BEGIN
            EXECUTE format('SELECT count FROM pglof.pending_%s', t.id) INTO pending_changes;
        EXCEPTION WHEN undefined_table THEN
            problem := 'it has just been untracked';
        END;
    END IF;
    IF problem IS NOT NULL THEN
        RETURN;
    ELSIF t.generation IS NULL THEN
        problem := 'it was never built: run lof_refresh';
        RETURN;
    END IF;
    problem := pglof.blind_spot(t);
    IF t.watched AND t.fingerprint IS DISTINCT FROM pglof.fingerprint(t.id, t.source, t.reads) THEN
        problem := coalesce(problem, 'the source was altered, truncated or restored: '
                                     'the next lof_refresh is a rebuild');
    ELSIF coalesce(pending_changes, 0) = 0 THEN
        is_fresh := CASE WHEN problem IS NULL THEN true END;
    END IF;
END $$;

CREATE OR REPLACE VIEW @public@.lof_status AS
SELECT t.view, t.source, (t.options ->> 'k')::integer AS k, t.options ->> 'metric' AS metric,
       t.options - 'k' - 'metric' AS options, t.rows, t.outliers,
       h.pending_changes, h.is_fresh, t.refreshed_at, h.problem
FROM pglof.visible AS t, pglof.health(t) AS h;

GRANT SELECT ON @public@.lof_status TO PUBLIC;

COMMENT ON VIEW @public@.lof_status IS
'Each tracked view that you may read or refresh. is_fresh is NULL where pglof cannot know, and
problem then says why.';
