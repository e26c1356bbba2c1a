-- Making and removing each tracked view's record and storage.
--
-- A SECURITY DEFINER function cannot tell who called it, but a view can. So a request is an UPDATE
-- of a view that shows the caller only what is the caller's, and the view's trigger does the work.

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

-- Runs a query as a tracked view's owner, for it may run that owner's code (views, casts, checks,
-- triggers). SET ROLE is no barrier, since that code could reset it or leave a deferred trigger
-- behind. REFRESH MATERIALIZED VIEW is one: it runs as the view's owner, with both forbidden.
CREATE OR REPLACE FUNCTION pglof.run_as_owner(tracked integer, query text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    runner text := format('pglof_%s.%I', tracked, 'runner_' || gen_random_uuid());
BEGIN
    EXECUTE format('CREATE MATERIALIZED VIEW %s AS SELECT (%s) IS NULL WITH NO DATA', runner, query);
    EXECUTE format('ALTER MATERIALIZED VIEW %s OWNER TO %s',
                   runner, (pglof.links(tracked)).owner::regrole);
    EXECUTE format('REFRESH MATERIALIZED VIEW %s', runner);
    EXECUTE format('DROP MATERIALIZED VIEW %s CASCADE', runner);
END $$;

-- Links a view to its source. The link also holds what a record cannot be made again without.
CREATE OR REPLACE FUNCTION pglof.write_link(t pglof.tracked, source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE VIEW pglof.source_%s AS '
        'SELECT %L::regclass IS NOT NULL AS has_source, %L::jsonb AS definition',
        t.id, source::oid, jsonb_build_object(
            'options', t.options, 'reads', t.reads, 'attnums', t.attnums, 'key_count', t.key_count,
            'watched', t.watched, 'finds_metric', t.finds_metric, 'is_ended', t.is_ended));
END $$;

CREATE OR REPLACE FUNCTION pglof.rewrite_link() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pglof.write_link(NEW, source) FROM pglof.source_of(NEW.id) AS source
    WHERE source IS NOT NULL;
    RETURN NULL;
END $$;

CREATE OR REPLACE TRIGGER rewrite_link AFTER UPDATE ON pglof.tracked FOR EACH ROW
WHEN (OLD.options <> NEW.options OR OLD.reads <> NEW.reads OR OLD.is_ended <> NEW.is_ended)
EXECUTE FUNCTION pglof.rewrite_link();

-- The record of a view that is not built yet.
CREATE OR REPLACE FUNCTION pglof.add_record(tracked integer, definition jsonb, source_oid oid)
RETURNS pglof.tracked LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    INSERT INTO pglof.tracked (
        id, source_oid, options, reads, attnums, key_count, watched, finds_metric, is_ended)
    OVERRIDING SYSTEM VALUE
    SELECT tracked, add_record.source_oid, d.options, d.reads, d.attnums, d.key_count, d.watched,
           d.finds_metric, d.is_ended IS TRUE
    FROM jsonb_populate_record(NULL::pglof.tracked, definition) AS d
    RETURNING *
$$;

-- Gives the source's owner a schema for the stages, and a log. The log stays the installer's, so
-- that lof_status can count it without running anything that the source's owner could change.
-- So does the note of a failed refresh: a sequence, because nothing else outlives a rollback.
CREATE OR REPLACE FUNCTION pglof.make_storage() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := pglof.owner_of(OLD.source);
BEGIN
    -- A restore of the schema alone starts the numbers again.
    LOOP
        NEW.id := nextval('pglof.tracked_id_seq');
        EXIT WHEN to_regnamespace('pglof_' || NEW.id) IS NULL
              AND to_regclass('pglof.changes_' || NEW.id) IS NULL;
    END LOOP;
    BEGIN
        EXECUTE format('CREATE SCHEMA pglof_%s AUTHORIZATION %s', NEW.id, owner);
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE insufficient_privilege USING
            MESSAGE = format('%I installed pglof, and cannot make a schema for %s', current_user, owner),
            HINT = format('It needs CREATE on the database, and GRANT %s TO %I.', owner, current_user);
    END;
    PERFORM pglof.write_link(
        pglof.add_record(NEW.id, NEW.definition - 'is_ended', OLD.source), OLD.source);
    EXECUTE format(
        'CREATE TABLE pglof.changes_%1$s (LIKE pglof.template_changes INCLUDING STORAGE);
         ALTER TABLE pglof.changes_%1$s REPLICA IDENTITY FULL, ALTER keys SET STATISTICS 0;
         CREATE SEQUENCE pglof.failure_%1$s MINVALUE 0 OWNED BY pglof.changes_%1$s.count', NEW.id);
    PERFORM pglof.show_pending(NEW.id);
    PERFORM pglof.close_log(NEW.id);
    PERFORM pglof.share_log(NEW.id, owner);
    RETURN NEW;
END $$;

-- What lof_status may know of a view's log. Its owner can write any counts there.
CREATE OR REPLACE FUNCTION pglof.show_pending(tracked integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE VIEW pglof.pending_%1$s WITH (security_barrier) AS
         SELECT (SELECT least(greatest(sum(count), 0), 1e18)::bigint FROM pglof.changes_%1$s) AS count,
                last_value AS failure
         FROM pglof.failure_%1$s WHERE pglof.is_visible(%1$s)', tracked);
END $$;

CREATE OR REPLACE VIEW pglof.trackable AS
SELECT c.oid AS source, NULL::jsonb AS definition, NULL::integer AS id FROM pg_catalog.pg_class AS c
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND pg_has_role(c.relowner, 'USAGE');

CREATE OR REPLACE TRIGGER make_storage INSTEAD OF UPDATE ON pglof.trackable
FOR EACH ROW EXECUTE FUNCTION pglof.make_storage();

CREATE OR REPLACE FUNCTION pglof.discard(tracked integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    views text := (SELECT string_agg(v.view::text, ', ') FROM pglof.views_of(tracked) AS v);
BEGIN
    DELETE FROM pglof.tracked AS t WHERE t.id = discard.tracked;
    -- No CASCADE: a user's own view on these stops the call rather than vanishing.
    IF views IS NOT NULL THEN
        EXECUTE 'DROP VIEW ' || views;
    END IF;
    EXECUTE format('DROP SCHEMA IF EXISTS pglof_%1$s CASCADE;
                    DROP VIEW IF EXISTS pglof.source_%1$s CASCADE;
                    DROP TABLE IF EXISTS pglof.changes_%1$s CASCADE', tracked);
END $$;

CREATE OR REPLACE FUNCTION pglof.remove_storage() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pglof.discard(OLD.id);
    RETURN NEW;
END $$;

CREATE OR REPLACE VIEW pglof.removable AS
SELECT id, l.source, l.view, false AS remove FROM pglof.storages() AS id, pglof.links(id) AS l
WHERE pg_has_role(l.owner, 'USAGE') OR pg_has_role(pglof.owner_of(l.source), 'USAGE');

CREATE OR REPLACE TRIGGER remove_storage INSTEAD OF UPDATE ON pglof.removable
FOR EACH ROW EXECUTE FUNCTION pglof.remove_storage();

-- Removes what is left when a source or its first view was dropped. Only such a drop condemns the
-- other views, and never a record or a link that is missing.
--
-- It runs inside other people's calls, so it leaves whatever is in use for next time. Dropping
-- triggers locks their table until the commit: a caller with long work ahead names the one live
-- table that it may lock.
CREATE OR REPLACE FUNCTION pglof.sweep(only_source regclass DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 100 AS $$
DECLARE
    unlinked integer;
    views integer;
BEGIN
    -- A restore makes this trigger after every view and rule.
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'pglof.tracked'::regclass) THEN
        RETURN;
    END IF;
    FOR unlinked IN
        SELECT id FROM (SELECT pglof.storages() UNION SELECT t.id FROM pglof.tracked AS t) AS s(id),
             pglof.links(id) AS l
        WHERE l.view IS NULL AND (l.source = only_source) IS NOT FALSE ORDER BY id
    LOOP
        views := (SELECT count(*) FROM pglof.views_of(unlinked) AS v WHERE NOT v.is_inner);
        CONTINUE WHEN views >= 3
            OR views > 0 AND NOT EXISTS (SELECT FROM pglof.tracked WHERE id = unlinked);
        BEGIN
            PERFORM pglof.discard(unlinked);
        -- A lock, a user's view, or anything else that one owner could put in the way.
        EXCEPTION WHEN OTHERS THEN NULL;
        END;
    END LOOP;
END $$;
