-- Making and removing each tracked view's storage, and reading its packed tiles in plain SQL.

GRANT SELECT ON pglof.template_rows, pglof.template_scores, pglof.template_groups,
    pglof.template_directory, pglof.template_tiles TO PUBLIC;

-- Takes back whatever default privileges gave to other roles.
CREATE OR REPLACE FUNCTION pglof.revoke_all(object text, acl aclitem[], owner oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE a.grantee WHEN 0 THEN 'PUBLIC' ELSE a.grantee::regrole::text END
        FROM aclexplode(acl) AS a WHERE a.grantee <> owner
    LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', object, grantee);
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION pglof.make_private(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pglof.revoke_all(relation::text, c.relacl, c.relowner)
    FROM pg_class AS c WHERE c.oid = relation
$$;

-- The views that lof_track made, wherever they have moved: they read the stages, behind the guard.
CREATE OR REPLACE FUNCTION pglof.views_of(tracked integer) RETURNS SETOF regclass
LANGUAGE sql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
    SELECT DISTINCT r.ev_class::regclass
    FROM pg_class AS stored
    JOIN pg_depend AS d ON (d.refclassid, d.refobjid) = (stored.tableoid, stored.oid)
    JOIN pg_rewrite AS r ON (r.tableoid, r.oid) = (d.classid, d.objid)
    JOIN pg_depend AS g ON (g.classid, g.objid) = (d.classid, d.objid)
    WHERE stored.relnamespace = to_regnamespace('pglof_' || tracked) AND stored.relkind = 'r'
      AND g.refclassid = 'pg_proc'::regclass AND g.refobjid = 'pglof.guard(integer)'::regprocedure
$$;

-- Closes a view's storage to all but its owner, and opens the guarded views to everyone.
CREATE OR REPLACE FUNCTION pglof.share(t pglof.visible) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || t.id);
    -- What a view or a foreign table shows can depend on who asks, so its owner grants its scores.
    is_table boolean := (SELECT bool_and(relkind IN ('r', 'p', 'm'))
                         FROM pglof.family(t.source) AS member JOIN pg_class ON oid = member);
    view record;
BEGIN
    PERFORM pglof.revoke_all('SCHEMA ' || nspname, nspacl, nspowner)
    FROM pg_namespace WHERE oid = storage;
    PERFORM pglof.revoke_all('ROUTINE ' || oid::regprocedure,
                             coalesce(proacl, acldefault('f', proowner)), proowner)
    FROM pg_proc WHERE proname = 'log' AND pronamespace = storage;
    PERFORM pglof.make_private(oid) FROM pg_class
    WHERE relnamespace = storage AND relkind IN ('r', 'S');
    EXECUTE format('GRANT USAGE ON SCHEMA %s TO PUBLIC', storage::regnamespace);
    FOR view IN
        SELECT v AS name, c.relnamespace = storage AND starts_with(c.relname, 'shared_') AS is_inner
        FROM pglof.views_of(t.id) AS v JOIN pg_class AS c ON c.oid = v WHERE c.relowner = t.owner
    LOOP
        PERFORM pglof.make_private(view.name);
        IF is_table OR view.is_inner THEN
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', view.name);
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION pglof.share_log(tracked integer, owner regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    log regclass := format('pglof.changes_%s', tracked);
    pending regclass := format('pglof.pending_%s', tracked);
BEGIN
    PERFORM pglof.make_private(log), pglof.make_private(pending);
    EXECUTE format('GRANT SELECT, INSERT, DELETE ON %s TO %s', log, owner);
    EXECUTE format('GRANT SELECT ON %s TO PUBLIC', pending);
END $$;

CREATE OR REPLACE FUNCTION pglof.may_log(tracked integer, who oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    log oid := to_regclass('pglof.changes_' || tracked);
BEGIN
    RETURN has_schema_privilege(who, 'pglof', 'USAGE') AND has_table_privilege(who, log, 'INSERT')
       AND has_table_privilege(who, log, 'SELECT') AND has_table_privilege(who, log, 'DELETE');
END $$;

-- Gives the source's owner a schema for the stages, and a log. The log stays the installer's, so
-- that lof_status can count it without running anything that the source's owner could change.
CREATE OR REPLACE FUNCTION pglof.make_storage(tracked integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := (SELECT pglof.owner_of(t.source) FROM pglof.tracked AS t WHERE t.id = tracked);
    log text := format('pglof.changes_%s', tracked);
BEGIN
    BEGIN
        EXECUTE format('CREATE SCHEMA pglof_%s AUTHORIZATION %I', tracked, pg_get_userbyid(owner));
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%I installed pglof, and cannot make a schema for %s', current_user, owner),
            HINT = format('It needs CREATE on the database, and GRANT %s TO %I.', owner, current_user);
    END;
    EXECUTE format('CREATE TABLE %s (LIKE pglof.template_changes INCLUDING STORAGE)', log);
    EXECUTE format('ALTER TABLE %s REPLICA IDENTITY FULL', log);
    EXECUTE format(
        'CREATE VIEW pglof.pending_%1$s WITH (security_barrier) AS
         SELECT coalesce(sum(count), 0)::bigint AS count FROM %2$s
         WHERE EXISTS (SELECT FROM pglof.visible WHERE id = %1$s)', tracked, log);
    PERFORM pglof.share_log(tracked, owner);
END $$;

-- Storage that has no row in the catalog. A restore makes the storage before it loads the catalog,
-- and the catalog's key after: until then nothing is an orphan.
CREATE OR REPLACE FUNCTION pglof.orphans() RETURNS SETOF integer
LANGUAGE sql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
    SELECT substr(c.relname, 9)::integer FROM pg_class AS c
    WHERE c.relname ~ '^changes_\d+$' AND c.relnamespace = 'pglof'::regnamespace
      AND to_regclass('pglof.tracked_pkey') IS NOT NULL
    EXCEPT SELECT t.id FROM pglof.tracked AS t
$$;

CREATE OR REPLACE FUNCTION pglof.discard(orphan integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
SET client_min_messages = warning AS $$
DECLARE
    views text := (SELECT string_agg(v::text, ', ') FROM pglof.views_of(orphan) AS v);
BEGIN
    IF orphan IN (SELECT pglof.orphans()) THEN
        -- No CASCADE: a user's own view on these stops the call rather than vanishing.
        IF views IS NOT NULL THEN
            EXECUTE 'DROP VIEW ' || views;
        END IF;
        EXECUTE format('DROP SCHEMA IF EXISTS pglof_%s CASCADE', orphan);
        EXECUTE format('DROP TABLE IF EXISTS pglof.changes_%s CASCADE', orphan);
    END IF;
END $$;

-- Removes what is left when a source or its view was dropped. It runs inside other people's calls,
-- so it leaves whatever is in use for next time. Dropping triggers locks their table until the
-- commit: a caller with long work ahead names the one live table that it may lock.
CREATE OR REPLACE FUNCTION pglof.sweep(only_source regclass DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 100 AS $$
DECLARE
    gone integer;
BEGIN
    FOR gone IN
        SELECT t.id FROM pglof.tracked AS t
        WHERE NOT pglof.is_alive(t.source, t.view)
          AND (only_source IS NULL OR t.source = only_source OR pglof.owner_of(t.source) IS NULL)
        UNION SELECT pglof.orphans() ORDER BY 1
    LOOP
        BEGIN
            DELETE FROM pglof.tracked WHERE id = gone;
            PERFORM pglof.discard(gone);
        EXCEPTION WHEN lock_not_available OR dependent_objects_still_exist OR insufficient_privilege
            THEN NULL;
        END;
    END LOOP;
END $$;

-- Runs a statement that takes strong locks. It asks briefly and often, since others would queue
-- behind a request that waits for a long transaction, or deadlock with it.
CREATE OR REPLACE FUNCTION pglof.patiently(statement text, source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = 100 AS $$
BEGIN
    FOR attempt IN 1..100 LOOP
        BEGIN
            EXECUTE statement;
            RETURN;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.4);
        END;
    END LOOP;
    RAISE lock_not_available USING
        MESSAGE = format('a long transaction is using %s, so its triggers cannot be changed', source),
        HINT = 'Try again when it has ended; pg_stat_activity shows it.';
END $$;

-- A key as the calls print it, whatever the session's settings, so that it can be indexed.
CREATE OR REPLACE FUNCTION pglof.key_text(key anyelement) RETURNS text
LANGUAGE plpgsql IMMUTABLE STRICT PARALLEL SAFE @pinned@ AS $$
BEGIN
    RETURN concat(key);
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
