-- Whether stored scores are current, and if not, why.

-- A hash that changes whenever the source may have changed in a way that no trigger saw: TRUNCATE,
-- a rewrite, ATTACH, DETACH, a restore, or a time when the triggers were off or could not log.
--
-- It is made of the xmin and ctid of catalog rows. Together they name one version of a row, even
-- within a transaction, after a crash and on a standby.
--
-- Writes through a parent table do not fire the source's statement triggers, and the parent may be
-- gone again by the next refresh. But it leaves new versions of the columns that it shared. Those
-- need not be stored columns, so without the event trigger every column is hashed.
--
-- Keys are logged as text, so the enum labels and the fields of the key's types are hashed too.
CREATE OR REPLACE FUNCTION pglof.fingerprint(
    tracked integer, source regclass, reads text[], key_count integer, options jsonb
) RETURNS text LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    log oid := to_regclass('pglof.changes_' || tracked);
    storage oid := to_regnamespace('pglof_' || tracked);
    every_column boolean := NOT pglof.hears_ddl();
    key_types oid[] := ARRAY(
        SELECT a.atttypid FROM pg_attribute AS a
        WHERE a.attrelid = source AND a.attname = ANY (reads[:key_count]) AND a.atttypid >= 16384);
    labels text;
BEGIN
    IF key_types <> '{}' THEN
        SELECT string_agg(version, ',' ORDER BY version) INTO labels
        FROM pglof.type_parts(key_types) AS part, LATERAL (
            SELECT concat(e.xmin, e.ctid) FROM pg_enum AS e WHERE e.enumtypid = part
            UNION ALL
            SELECT concat(a.xmin, a.ctid) FROM pg_attribute AS a
            WHERE a.attrelid = (SELECT t.typrelid FROM pg_type AS t WHERE t.oid = part)
        ) AS versions(version);
    END IF;
    RETURN (
        SELECT encode(sha256(convert_to(string_agg(concat_ws(':',
            member,
            (SELECT c.relfilenode FROM pg_class AS c WHERE c.oid = member),
            ARRAY(SELECT concat(i.xmin, i.ctid) FROM pg_inherits AS i WHERE i.inhrelid = member
                  ORDER BY 1),
            ARRAY(SELECT concat(g.xmin, g.ctid) FROM pg_trigger AS g
                  WHERE g.tgrelid = member AND starts_with(g.tgname, format('pglof_%s_', tracked))
                  ORDER BY g.tgname),
            ARRAY(SELECT concat(a.xmin, a.ctid, CASE a.attgenerated
                         WHEN 'v' THEN (SELECT d.oid FROM pg_attrdef AS d
                                        WHERE d.adrelid = member AND d.adnum = a.attnum) END)
                  FROM pg_attribute AS a
                  WHERE a.attrelid = member AND a.attnum > 0
                    AND (every_column OR a.attname = ANY (reads)) ORDER BY a.attnum)
        ), ' ' ORDER BY member) || concat_ws(':',
            labels, encode(pglof.as_bytes(options), 'hex'),
            (SELECT n.xmin FROM pg_namespace AS n WHERE n.nspname = 'pglof'),
            (SELECT c.xmin FROM pg_class AS c WHERE c.oid = log),
            (SELECT c.oid FROM pg_class AS c WHERE c.relname = 'changes' AND c.relnamespace = storage),
            (SELECT p.xmin FROM pg_proc AS p
             WHERE (p.proname, p.pronargs, p.pronamespace) = ('log', 0, storage))
        ), 'UTF8')), 'hex')
        FROM pglof.family(source) AS member
    );
END $$;

-- Each stored column, with the source's column that it now stands for, if there is one. OFFSET 0
-- keeps the lookup of each an index probe, rather than a join that could scan pg_attribute.
CREATE OR REPLACE FUNCTION pglof.stored_columns(t pglof.visible)
RETURNS TABLE (place bigint, first_name text, name text, stored_type oid, type oid, has_new_type boolean)
LANGUAGE plpgsql STABLE ROWS 4 SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || t.id);
    stored oid := (SELECT oid FROM pg_class WHERE relname = 'rows' AND relnamespace = storage);
BEGIN
    RETURN QUERY
    SELECT r.place, r.name, a.attname::text, s.atttypid, a.atttypid,
           a.attcollation IS DISTINCT FROM s.attcollation
           OR (a.atttypid, a.atttypmod) IS DISTINCT FROM (s.atttypid, s.atttypmod)
              AND pglof.plain_type(a.atttypid, a.atttypmod)::text
                  <> pglof.plain_type(s.atttypid, s.atttypmod)::text
    FROM unnest(t.reads, t.attnums) WITH ORDINALITY AS r(name, attnum, place)
    LEFT JOIN LATERAL (
        SELECT * FROM pg_attribute WHERE attrelid = t.source AND NOT attisdropped
          AND (attname = r.name OR attnum = r.attnum AND t.source_oid = t.source::oid)
        ORDER BY attname = r.name DESC LIMIT 1) AS a ON true
    LEFT JOIN LATERAL (
        SELECT * FROM pg_attribute WHERE attrelid = stored AND attname = ('c' || r.place)::name
        OFFSET 0) AS s ON true;
END $$;

-- What stops a refresh altogether, and what to run to mend it. The cause is NULL if nothing does.
CREATE OR REPLACE FUNCTION pglof.fault(
    t pglof.visible, OUT cause text, OUT remedy text, OUT must_track_again boolean
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || t.id);
    logger oid := (SELECT proowner FROM pg_proc
                   WHERE (proname, pronargs, pronamespace) = ('log', 0, storage));
    names text[];
BEGIN
    IF t.view IS NULL AND (SELECT count(*) >= 3 FROM pglof.views_of(t.id) WHERE NOT is_inner) THEN
        cause := format('its first view has a new owner, or has lost the rule pglof_%s', t.id);
        remedy := format('ALTER VIEW ... OWNER TO %s, or lof_untrack and lof_track again',
                         t.owner::regrole);
    ELSIF t.view IS NULL THEN
        cause := 'the source or the view was dropped: lof_refresh() removes what is left, '
                 'once no view of yours depends on it';
    ELSIF t.is_ended THEN
        cause := 'the source has a new owner, who could not be given the stored stages';
    ELSIF pglof.owner_of(t.source) <> t.owner THEN
        cause := 'the source has a new owner';
        remedy := 'lof_refresh as that role';
    ELSIF pglof.may_log(t.id, t.owner) IS NOT TRUE THEN
        cause := 'its owner has lost the grants on pglof''s log';
        remedy := 'pglof install';
    ELSIF logger <> t.owner THEN
        cause := 'its trigger function has a new owner';
    ELSE
        SELECT min(CASE
                   WHEN c.name IS NULL THEN format('column %I of the source is gone', c.first_name)
                   WHEN c.has_new_type
                       THEN format('column %I of the source has a new type', c.first_name) END),
               array_agg(c.name ORDER BY c.place)
        INTO cause, names FROM pglof.stored_columns(t) AS c;
        IF cause IS NULL AND t.watched
           AND pglof.key_equality(t.source, names[:t.key_count]) IS NULL THEN
            cause := 'the source''s key is no longer unique';
        END IF;
    END IF;
    must_track_again := cause IS NOT NULL AND remedy IS NULL AND t.view IS NOT NULL;
    IF must_track_again THEN
        remedy := format('lof_untrack(%L), then lof_track again', t.view);
    END IF;
END $$;

-- A fault as one sentence, or NULL if there is none.
CREATE OR REPLACE FUNCTION pglof.fault_text(cause text, remedy text) RETURNS text
LANGUAGE sql IMMUTABLE RETURN cause || coalesce(': run ' || remedy, '');

-- Why changes may go unseen, so that every refresh is a rebuild. The problem is NULL if none can.
CREATE OR REPLACE FUNCTION pglof.blind_spot(
    t pglof.visible, OUT problem text, OUT needs_new_triggers boolean
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    why text := pglof.unwatchable(t.source);
BEGIN
    needs_new_triggers := false;
    IF why IS NOT NULL OR NOT t.watched THEN
        problem := coalesce(why, 'the source had no key that triggers can log when it was tracked')
                || ', so changes go unseen and each lof_refresh is a rebuild';
        RETURN;
    END IF;
    CASE pglof.trigger_state(t.id, t.source)
    WHEN 'off' THEN
        problem := format('pglof''s triggers are disabled or gone: run ALTER TABLE %s ENABLE '
                          'TRIGGER USER, or lof_untrack and lof_track again', t.source);
    WHEN 'unfit' THEN
        problem := 'pglof''s triggers miss some kinds of write: lof_refresh resets them';
        needs_new_triggers := true;
    ELSE NULL;
    END CASE;
END $$;

-- Whether the stored tables have row-level security if, and only if, the source has it.
CREATE OR REPLACE FUNCTION pglof.follows_policies(tracked integer, source regclass) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || tracked);
    is_secured boolean := EXISTS (SELECT pglof.secured_tables(source));
BEGIN
    RETURN (SELECT bool_and(c.relrowsecurity = is_secured) AND (count(*) = 2 OR NOT is_secured)
            FROM pg_class AS c WHERE c.relname IN ('rows', 'changes') AND c.relnamespace = storage)
        IS NOT FALSE;
END $$;

-- Notes the SQLSTATE of a failed refresh, as the five bytes of a number. NULL notes a success.
-- The message is not kept, because it could show the source's values to roles that may not read.
CREATE OR REPLACE FUNCTION pglof.note_outcome(tracked integer, failure text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    note oid := to_regclass('pglof.failure_' || tracked);
BEGIN
    IF has_sequence_privilege(note, 'UPDATE') AND NOT current_setting('transaction_read_only')::boolean
    THEN
        PERFORM setval(note, coalesce(('x' || encode(failure::bytea, 'hex'))::bit(40)::bigint, 0));
    END IF;
END $$;

CREATE OR REPLACE FUNCTION pglof.failure_text(note bigint, view regclass) RETURNS text
LANGUAGE sql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('the last refresh failed%s (SQLSTATE %s): lof_refresh(%L) tells its owner why',
                  CASE WHEN state ~ '^22' THEN ' on the source''s data'
                       WHEN state = '42501' THEN ' for want of a privilege'
                       WHEN state = '53200' THEN ' at the memory limit'
                       WHEN state = '57014' THEN ' by a cancel or a timeout' END, state, view)
    FROM encode(substr(int8send(note), 4), 'escape') AS state WHERE note <> 0
$$;

-- The columns of lof_status that say whether a view is fresh.
CREATE OR REPLACE FUNCTION pglof.health(
    t pglof.visible, OUT pending_changes bigint, OUT is_fresh boolean, OUT problem text
) LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
-- If one view's owner locks its log, the status of the other views must still come.
SET lock_timeout = '10s' AS $$
DECLARE
    fault record := pglof.fault(t);
    failure bigint;
BEGIN
    is_fresh := false;
    problem := pglof.fault_text(fault.cause, fault.remedy);
    BEGIN
        EXECUTE format('SELECT CASE WHEN $1 THEN count END, failure FROM pglof.pending_%s', t.id)
        INTO pending_changes, failure USING t.watched;
    EXCEPTION
        WHEN undefined_table THEN problem := 'it has just been untracked';
        WHEN lock_not_available THEN problem := 'another transaction has locked its log';
        WHEN insufficient_privilege THEN
            problem := coalesce(problem, 'pglof''s log has lost its grants: run pglof install');
    END;
    IF problem IS NOT NULL THEN
        RETURN;
    ELSIF NOT pglof.follows_policies(t.id, t.source) THEN
        problem := 'the source''s row-level security has changed: run lof_refresh';
    ELSIF t.generation IS NULL THEN
        problem := 'it was never built: run lof_refresh';
    ELSE
        problem := (pglof.blind_spot(t)).problem;
        IF t.fingerprint IS NULL THEN
            problem := coalesce(problem, 'pglof was upgraded: the next lof_refresh is a rebuild');
        ELSIF t.is_inherited THEN
            problem := 'the source has a new owner: the next lof_refresh is a rebuild';
        ELSIF t.watched
              AND t.fingerprint <> pglof.fingerprint(t.id, t.source, t.reads, t.key_count, t.options)
        THEN
            problem := coalesce(problem, 'the source was altered, truncated or restored: '
                                         'the next lof_refresh is a rebuild');
        ELSIF coalesce(pending_changes, 0) = 0 THEN
            is_fresh := CASE WHEN problem IS NULL THEN true END;
        END IF;
    END IF;
    IF EXISTS (SELECT FROM pg_class AS c WHERE c.oid = t.source
                 AND c.relrowsecurity AND c.relforcerowsecurity)
       AND NOT (SELECT r.rolsuper OR r.rolbypassrls FROM pg_roles AS r WHERE r.oid = t.owner) THEN
        problem := format('row-level security is forced on the source''s owner, which stops '
                          'refreshes: run ALTER TABLE %s NO FORCE ROW LEVEL SECURITY, or give '
                          'that role BYPASSRLS', t.source);
    ELSIF is_fresh IS NOT TRUE AND failure <> 0 THEN
        problem := pglof.failure_text(failure, t.view);
    END IF;
END $$;
