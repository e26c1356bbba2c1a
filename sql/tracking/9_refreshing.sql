-- Refreshing a view for a role that is not its owner.

-- Runs a refresh for a role that may not read the source. Notices and error messages could quote
-- the source's values, so the caller is told only an error's SQLSTATE.
CREATE OR REPLACE FUNCTION pglof.refresh_silently(tracked integer, view regclass, query text)
RETURNS void LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp
SET client_min_messages = error AS $$
BEGIN
    PERFORM pglof.run_as_owner(tracked, query);
EXCEPTION WHEN OTHERS OR query_canceled OR assert_failure THEN
    RAISE LOG 'the refresh of % failed: %', view, SQLERRM;
    RAISE USING ERRCODE = SQLSTATE,
        MESSAGE = format('the refresh of %s failed (SQLSTATE %s)', view, SQLSTATE),
        HINT = 'The cause is in the server''s log. A role that may read the source is told it.';
END $$;

-- Refreshes a view for a role that is not its owner.
CREATE OR REPLACE FUNCTION pglof.refresh_as_owner() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    query text := format('pglof.act(%L, %L)', 'refresh',
                         jsonb_build_object('source', OLD.view::oid::bigint, 'rebuild', NEW.rebuild));
BEGIN
    IF NOT pglof.claim(OLD.id) THEN
        RETURN NULL;
    ELSIF OLD.may_read THEN
        PERFORM pglof.run_as_owner(OLD.id, query);
    ELSE
        PERFORM pglof.refresh_silently(OLD.id, OLD.view, query);
    END IF;
    SELECT t.stage_rows, t.stage_seconds INTO NEW.stage_rows, NEW.stage_seconds
    FROM pglof.tracked AS t WHERE t.id = OLD.id;
    RETURN NEW;
END $$;

-- The tracked views that the caller may refresh. Updating a row here refreshes that view.
CREATE OR REPLACE VIEW pglof.refreshable AS
SELECT t.id, t.view, t.may_read, false AS rebuild,
       NULL::bigint[] AS stage_rows, NULL::float8[] AS stage_seconds
FROM pglof.visible AS t WHERE t.may_refresh AND t.view IS NOT NULL;

CREATE OR REPLACE TRIGGER refresh INSTEAD OF UPDATE ON pglof.refreshable
FOR EACH ROW EXECUTE FUNCTION pglof.refresh_as_owner();
