-- Making and removing each tracked view's record and storage.
--
-- A SECURITY DEFINER function cannot tell who called it, but a view can. So a role makes a request
-- by updating a view that shows only the rows which that role may act on. The view's INSTEAD OF
-- trigger then does the work with the installer's rights.

-- Runs a statement that takes strong locks. It waits only 100 ms for a lock and then tries again,
-- because other sessions would queue behind a long wait, or deadlock with it.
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

-- Runs a statement whose warnings would mean nothing to a user.
CREATE OR REPLACE FUNCTION pglof.quietly(statement text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = error AS $$
BEGIN
    EXECUTE statement;
END $$;

-- Runs a query as a tracked view's owner, because the query may run that owner's code (views,
-- casts, checks, triggers). SET ROLE would be unsafe: the code could reset the role, or leave a
-- deferred trigger behind. REFRESH MATERIALIZED VIEW runs as the view's owner and forbids both.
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

-- Writes the view pglof.source_N, which links a tracked view to its source. The view also holds the
-- definition from which the record is made again after a restore without data.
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

-- Inserts the record of a tracked view that has not been built yet.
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

-- Creates a tracked view's record, a schema for its stages that belongs to the source's owner, and
-- a log. The log belongs to the installer, so that lof_status can count it without running anything
-- that the source's owner could change. The installer also owns pglof.failure_N, which holds the
-- SQLSTATE of a failed refresh. That is a sequence because nothing else outlives a rollback.
CREATE OR REPLACE FUNCTION pglof.make_storage() RETURNS trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    owner regrole := pglof.owner_of(OLD.source);
BEGIN
    -- A restore of the schema alone resets the sequence, so skip the numbers that are in use.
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

-- Creates the view pglof.pending_N, through which lof_status reads a log. The source's owner can
-- write any counts to the log, so their sum is clamped to a range that fits a bigint.
CREATE OR REPLACE FUNCTION pglof.show_pending(tracked integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format(
        'CREATE OR REPLACE VIEW pglof.pending_%1$s WITH (security_barrier) AS
         SELECT (SELECT least(greatest(sum(count), 0), 1e18)::bigint FROM pglof.changes_%1$s) AS count,
                last_value AS failure
         FROM pglof.failure_%1$s WHERE pglof.is_visible(%1$s)', tracked);
END $$;

-- The relations that the caller owns. Updating a row here creates storage for that source.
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
    -- There is no CASCADE, so that a user's view on these stops the call instead of being dropped.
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

-- The tracked views that the caller may untrack. Updating a row here removes that view's storage.
CREATE OR REPLACE VIEW pglof.removable AS
SELECT id, l.source, l.view, false AS remove FROM pglof.storages() AS id, pglof.links(id) AS l
WHERE pg_has_role(l.owner, 'USAGE') OR pg_has_role(pglof.owner_of(l.source), 'USAGE');

CREATE OR REPLACE TRIGGER remove_storage INSTEAD OF UPDATE ON pglof.removable
FOR EACH ROW EXECUTE FUNCTION pglof.remove_storage();

-- Removes what is left of a tracked view whose source or first view was dropped. A missing record
-- or link alone never causes a view to be dropped.
--
-- The sweep runs inside other people's calls, so it leaves whatever is in use for the next sweep.
-- Dropping triggers locks their table until the commit. A caller with long work ahead therefore
-- passes only_source, the one existing table that the sweep may lock.
CREATE OR REPLACE FUNCTION pglof.sweep(only_source regclass DEFAULT NULL) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET lock_timeout = 100 AS $$
DECLARE
    unlinked integer;
    views integer;
BEGIN
    -- Do nothing during a restore, when links may be missing. A restore creates the trigger on
    -- pglof.tracked after every view and rule.
    IF NOT EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'pglof.tracked'::regclass) THEN
        RETURN;
    END IF;
    FOR unlinked IN
        SELECT id FROM (SELECT pglof.storages() UNION SELECT t.id FROM pglof.tracked AS t) AS s(id),
             pglof.links(id) AS l
        WHERE l.view IS NULL AND (l.source = only_source) IS NOT FALSE ORDER BY id
    LOOP
        views := (SELECT count(*) FROM pglof.views_of(unlinked) AS v WHERE NOT v.is_inner);
        -- If all three outer views exist, only a link is missing. Without a record, any outer view
        -- that remains is kept too.
        CONTINUE WHEN views >= 3
            OR views > 0 AND NOT EXISTS (SELECT FROM pglof.tracked WHERE id = unlinked);
        BEGIN
            PERFORM pglof.discard(unlinked);
        -- A lock, a user's view or any other obstacle of one owner's must not fail the caller.
        EXCEPTION WHEN OTHERS THEN NULL;
        END;
    END LOOP;
END $$;
