-- Starting, refreshing and ending stored stages.

CREATE OR REPLACE FUNCTION @public@.lof_track(@Track.arguments@)
RETURNS regclass LANGUAGE sql VOLATILE
RETURN (@Track.answer@ -> 0 ->> 'view')::regclass;

COMMENT ON FUNCTION @public@.lof_track IS
'Stores a table''s scores and logs its changes: SELECT lof_track(''sites'', 10). Makes the views
sites_lof (or name), sites_lof_outliers and sites_lof_neighbors. Writers wait until it commits; with
build => false that is at once, and the first lof_refresh builds. Takes the options of lof_scores.';

CREATE OR REPLACE FUNCTION @public@.lof_refresh(@Refresh.arguments@)
RETURNS TABLE (@Refresh.columns@)
LANGUAGE plpgsql VOLATILE ROWS 4 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY @Refresh.rows@;
END $$;

COMMENT ON FUNCTION @public@.lof_refresh IS
'Brings tracked views up to date: SELECT * FROM lof_refresh(''sites''). source is a tracked view, a
tracked table, or left out for all that you may refresh. rebuild recomputes everything.';

CREATE OR REPLACE FUNCTION pglof.untrack(relation regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t record;
BEGIN
    FOR t IN SELECT * FROM pglof.removable AS r WHERE relation IN (r.source, r.view) ORDER BY r.id LOOP
        PERFORM pglof.claim(t.id);
        -- Dropping the triggers needs this lock. A writer locks the source before the log, so this
        -- takes them in the same order, to avoid a deadlock.
        IF to_regprocedure(format('pglof_%s.log()', t.id)) IS NOT NULL
           AND pg_has_role(pglof.owner_of(t.source), 'USAGE') THEN
            EXECUTE format('LOCK TABLE %s', t.source);
        END IF;
        UPDATE pglof.removable AS r SET remove = true WHERE r.id = t.id;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION @public@.lof_untrack(@Untrack.arguments@) RETURNS void
LANGUAGE plpgsql VOLATILE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF EXISTS (SELECT FROM pglof.removable AS r WHERE lof_untrack.source IN (r.source, r.view)) THEN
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

CREATE OR REPLACE VIEW @public@.lof_status (@status_columns@) AS
SELECT t.view, t.source, coalesce((t.options ->> 'k')::integer, @default_k@) AS k,
       t.options ->> 'metric' AS metric,
       t.options - 'k' - 'metric' AS options, t.rows, t.outliers,
       h.pending_changes, h.is_fresh, t.refreshed_at, h.problem
FROM pglof.visible AS t, pglof.health(t) AS h
UNION ALL
SELECT u.view, u.source, NULL, NULL, NULL, NULL, NULL, NULL, false, NULL, u.problem
FROM pglof.unrecorded AS u;

GRANT SELECT ON @public@.lof_status TO PUBLIC;

COMMENT ON VIEW @public@.lof_status IS
'Each tracked view that you may read or refresh. is_fresh is NULL where pglof cannot know, and
problem then says why.';
