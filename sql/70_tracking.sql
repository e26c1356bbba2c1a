-- Starting, refreshing and ending stored stages.

CREATE OR REPLACE FUNCTION pglof.act(call text, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT (pglof.checked(b)).result FROM pglof.write(call, arguments) AS b);
END $$;

-- Refreshes a view for a role that is not its owner. A refresh runs the owner's code (views, casts,
-- checks, triggers), which must get no rights but the owner's. SET ROLE is no barrier, since that
-- code could reset it or leave a deferred trigger behind. REFRESH MATERIALIZED VIEW is one: it runs
-- its query as the view's owner, with both of those forbidden.
CREATE OR REPLACE FUNCTION pglof.refresh_as_owner(tracked integer, rebuild boolean) RETURNS jsonb
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    caller name := coalesce(nullif(current_setting('role'), 'none'), session_user);
    owner regrole := (SELECT nspowner FROM pg_namespace WHERE nspname = 'pglof_' || tracked);
    view regclass;
    runner regclass;
BEGIN
    SELECT t.view INTO view FROM pglof.tracked AS t
    WHERE t.id = tracked AND (pg_has_role(caller, owner, 'USAGE')
                              OR has_table_privilege(caller, t.view, 'UPDATE'))
    FOR UPDATE;
    IF NOT FOUND THEN
        RAISE insufficient_privilege USING MESSAGE = 'permission denied to refresh a tracked view';
    END IF;
    EXECUTE format(
        'CREATE MATERIALIZED VIEW pglof.refresh_%s AS SELECT pglof.act(%L, %L) IS NULL WITH NO DATA',
        tracked, 'refresh', jsonb_build_object('source', view::oid::bigint, 'rebuild', rebuild));
    runner := format('pglof.refresh_%s', tracked);
    EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s', runner, owner);
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', runner);
    EXECUTE format('DROP MATERIALIZED VIEW %s CASCADE', runner);
    RETURN (SELECT t.last_refresh FROM pglof.tracked AS t WHERE t.id = tracked);
END $$;

CREATE OR REPLACE FUNCTION @public@.lof_track(
    source regclass, k integer DEFAULT NULL, @options@,
    name text DEFAULT NULL, build boolean DEFAULT true
) RETURNS regclass
LANGUAGE sql VOLATILE
RETURN (pglof.act('track', jsonb_build_object(
    'source', source::oid::bigint, 'k', k, @options_json@, 'name', name, 'build', build
)) -> 0 ->> 'view')::regclass;

COMMENT ON FUNCTION @public@.lof_track IS
'Stores a table''s scores and logs its changes: SELECT lof_track(''sites'', 10). Makes the views
sites_lof (or name), sites_lof_outliers and sites_lof_neighbors. Writers wait until it commits; with
build => false that is at once, and the first lof_refresh builds. Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_refresh(
    source regclass DEFAULT NULL, rebuild boolean DEFAULT false
) RETURNS TABLE (view regclass, stage text, rows_changed bigint, duration interval)
LANGUAGE plpgsql VOLATILE ROWS 4 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY
    SELECT r.view::regclass, r.stage, r.rows_changed, make_interval(secs => r.duration)
    FROM jsonb_to_recordset(pglof.act('refresh', jsonb_build_object(
        'source', source::oid::bigint, 'rebuild', rebuild
    ))) AS r(view text, stage text, rows_changed bigint, duration float8);
END $$;

COMMENT ON FUNCTION @public@.lof_refresh IS
'Brings tracked views up to date: SELECT * FROM lof_refresh(''sites''). source is a tracked view, a
tracked table, or left out for all that you may refresh. rebuild recomputes everything.';

CREATE OR REPLACE FUNCTION @public@.lof_untrack(source regclass) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
    views text;
    any_found boolean := false;
BEGIN
    FOR t IN
        SELECT * FROM pglof.owned AS o
        WHERE lof_untrack.source IN (o.source, o.view) ORDER BY o.id FOR UPDATE
    LOOP
        any_found := true;
        -- Dropping the triggers needs this lock. Writers take it first, and so must we.
        IF t.watched THEN
            EXECUTE format('LOCK TABLE %s', t.source);
        END IF;
        -- No CASCADE: a user's own view on these stops the call rather than vanishing.
        SELECT string_agg(DISTINCT r.ev_class::regclass::text, ', ') INTO views
        FROM pg_depend AS d JOIN pg_rewrite AS r ON r.oid = d.objid
        JOIN pg_class AS stored ON stored.oid = d.refobjid
        WHERE d.classid = 'pg_rewrite'::regclass AND d.refclassid = 'pg_class'::regclass
          AND stored.relnamespace = to_regnamespace('pglof_' || t.id) AND stored.relkind = 'r'
          AND pg_has_role(stored.relowner, 'USAGE');
        IF views IS NOT NULL THEN
            EXECUTE 'DROP VIEW ' || views;
        END IF;
        DELETE FROM pglof.owned AS o WHERE o.id = t.id;
    END LOOP;
    IF any_found THEN
        PERFORM pglof.sweep();
    ELSIF EXISTS (SELECT FROM pglof.visible AS v WHERE lof_untrack.source IN (v.source, v.view)) THEN
        RAISE insufficient_privilege USING MESSAGE = format('must be owner of %s', source);
    ELSE
        RAISE undefined_object USING
            MESSAGE = format('%s is not tracked', coalesce(source::text, 'NULL')),
            HINT = 'lof_status lists what is.';
    END IF;
END $$;

COMMENT ON FUNCTION @public@.lof_untrack IS
'Removes all that lof_track made, for one tracked view or for every view of a table:
SELECT lof_untrack(''sites'').';
