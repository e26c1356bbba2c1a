-- The event trigger's function, which hears of each ALTER, GRANT, REVOKE and new partition.

-- Follows a GRANT or a REVOKE, whose object PostgreSQL does not report, or a change to a table that
-- the source reads. The statement may come from a role that has nothing to do with the view. So
-- this runs none of the view's owner's code, waits only briefly, and never fails the statement.
CREATE OR REPLACE FUNCTION pglof.follow_from_afar(t pglof.records, command text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
BEGIN
    IF command = 'GRANT' THEN
        PERFORM pglof.open_to_dumps(t);
    ELSIF command = 'REVOKE' THEN
        PERFORM pglof.close_to_strangers(t);
    ELSIF NOT pglof.follows_policies(t.id, t.source) THEN
        PERFORM pglof.claim(t.id);
        PERFORM pglof.follow_policies(t);
    END IF;
EXCEPTION WHEN OTHERS THEN
    RAISE WARNING 'the stored stages of % follow this at its next refresh (SQLSTATE %)',
        t.view, SQLSTATE;
END $$;

-- Follows a change to the source itself.
CREATE OR REPLACE FUNCTION pglof.follow_alter(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault text;
BEGIN
    BEGIN
        PERFORM pglof.settle(t.id);
    -- An installer that is no superuser may have lost the owner's rights.
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE WARNING 'the stored stages of % cannot follow this: %', t.view, SQLERRM;
    END;
    -- Writes through a parent table do not fire the statement triggers. The parent may be gone
    -- again before the next refresh, so the need for a rebuild is noted now.
    IF t.watched AND pglof.trigger_state(t.id, t.source) = 'unfit'
       AND EXISTS (SELECT FROM pg_inherits AS i WHERE i.inhrelid = t.source) THEN
        UPDATE pglof.tracked SET fingerprint = '' WHERE id = t.id AND fingerprint <> '';
    END IF;
    SELECT v.view || ' can no longer be refreshed: ' || pglof.fault_text(f.cause, f.remedy)
    INTO fault FROM pglof.visible AS v, pglof.fault(v) AS f WHERE v.id = t.id;
    IF fault IS NOT NULL THEN
        RAISE WARNING USING MESSAGE = fault;
    END IF;
END $$;

-- The tracked views that a statement may concern. Most DDL concerns none, and should cost little,
-- so each OFFSET 0 keeps its lookup an index probe rather than a join that could scan a catalog.
CREATE OR REPLACE FUNCTION pglof.concerned(command text, altered oid[]) RETURNS integer[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    dumper oid := (SELECT d.datdba FROM pg_database AS d WHERE d.datname = current_database());
BEGIN
    IF command IN ('GRANT', 'REVOKE') THEN
        RETURN ARRAY(
            SELECT t.id FROM pglof.tracked AS t,
            LATERAL (SELECT oid, nspowner FROM pg_namespace
                     WHERE nspname = ('pglof_' || t.id)::name OFFSET 0) AS n
            WHERE CASE command WHEN 'GRANT' THEN NOT pg_has_role(dumper, n.nspowner, 'USAGE')
                  ELSE (SELECT cardinality(c.relacl) > 1 FROM pg_class AS c
                        WHERE c.relname = 'rows' AND c.relnamespace = n.oid) END);
    END IF;
    RETURN ARRAY(
        WITH RECURSIVE above(relation) AS (
            SELECT unnest(altered)
            UNION
            SELECT reader.ev_class FROM above, LATERAL (
                SELECT (SELECT r.ev_class FROM pg_rewrite AS r WHERE r.oid = d.objid)
                FROM pg_depend AS d
                WHERE (d.refclassid, d.refobjid) = ('pg_class'::regclass, above.relation)
                  AND d.classid = 'pg_rewrite'::regclass OFFSET 0) AS reader
        )
        SELECT unnest(pglof.shortlist(relation)) FROM above);
END $$;

CREATE OR REPLACE FUNCTION pglof.follow_ddl() RETURNS event_trigger
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    altered oid[] := ARRAY(SELECT c.objid FROM pg_event_trigger_ddl_commands() AS c
                           WHERE c.classid = 'pg_class'::regclass);
    concerned integer[] :=
        CASE TG_TAG WHEN 'CREATE TABLE' THEN '{}' ELSE pglof.concerned(TG_TAG, altered) END;
    t pglof.records;
BEGIN
    IF TG_TAG IN ('CREATE TABLE', 'ALTER TABLE') THEN
        -- A partition is either created, or attached or detached by altering its parent.
        PERFORM pglof.follow_partitions(tracked) FROM (
            SELECT DISTINCT unnest(pglof.shortlist(pg_partition_root(relation)))
            FROM unnest(altered) AS relation
            WHERE pg_partition_root(relation) IS NOT NULL AND (TG_TAG = 'CREATE TABLE'
                  OR (SELECT c.relkind = 'p' FROM pg_class AS c WHERE c.oid = relation))
        ) AS roots(tracked);
    END IF;
    IF concerned = '{}' THEN
        RETURN;
    END IF;
    FOR t IN SELECT * FROM pglof.records WHERE id = ANY (concerned) ORDER BY id LOOP
        IF t.source = ANY (altered) THEN
            PERFORM pglof.follow_alter(t);
        ELSIF pglof.owner_of(t.source) = t.owner AND (
            TG_TAG IN ('GRANT', 'REVOKE')
            OR altered && ARRAY(SELECT b.relation FROM pglof.beneath(t.source) AS b)
        ) THEN
            PERFORM pglof.follow_from_afar(t, TG_TAG);
        END IF;
    END LOOP;
END $$;
