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
CREATE OR REPLACE FUNCTION pglof.refresh_as_owner() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracked integer := OLD.id;
    view regclass;
    runner regclass;
BEGIN
    SELECT t.view INTO view FROM pglof.tracked AS t WHERE t.id = tracked FOR UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    EXECUTE format(
        'CREATE MATERIALIZED VIEW pglof.refresh_%s AS SELECT pglof.act(%L, %L) IS NULL WITH NO DATA',
        tracked, 'refresh', jsonb_build_object('source', view::oid::bigint, 'rebuild', NEW.rebuild));
    runner := format('pglof.refresh_%s', tracked);
    EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s', runner, OLD.owner);
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', runner);
    EXECUTE format('DROP MATERIALIZED VIEW %s CASCADE', runner);
    NEW.report := (SELECT t.last_refresh FROM pglof.tracked AS t WHERE t.id = tracked);
    RETURN NEW;
END $$;

-- A SECURITY DEFINER function cannot tell who called it, but a view can: to update a row here is
-- to refresh its view.
CREATE OR REPLACE VIEW pglof.refreshable AS
SELECT t.id, t.owner::regrole AS owner, false AS rebuild, NULL::jsonb AS report
FROM pglof.visible AS t WHERE t.may_refresh;

CREATE OR REPLACE TRIGGER refresh INSTEAD OF UPDATE ON pglof.refreshable
FOR EACH ROW EXECUTE FUNCTION pglof.refresh_as_owner();

REVOKE ALL ON FUNCTION pglof.refresh_as_owner() FROM PUBLIC;
GRANT SELECT, UPDATE (rebuild) ON pglof.refreshable TO PUBLIC;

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

CREATE OR REPLACE FUNCTION pglof.untrack(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
BEGIN
    FOR t IN
        SELECT * FROM pglof.owned AS o WHERE relation IN (o.source, o.view) ORDER BY o.id FOR UPDATE
    LOOP
        -- Dropping the triggers needs this lock. Writers take it before the log's, and so must we.
        IF t.watched AND pg_has_role(pglof.owner_of(t.source), 'USAGE') THEN
            EXECUTE format('LOCK TABLE %s', t.source);
        END IF;
        DELETE FROM pglof.owned AS o WHERE o.id = t.id;
        PERFORM pglof.discard(t.id);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION @public@.lof_untrack(source regclass) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pglof.owned AS o WHERE lof_untrack.source IN (o.source, o.view)) THEN
        PERFORM pglof.patiently(format('SELECT pglof.untrack(%L)', source::oid), source);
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
