-- Which of a source's triggers logs which writes.
--
-- The row trigger pglof_N_row sees every write, and each partition inherits it. Statement triggers
-- cost far less in bulk, but fire only for the table that a statement names, and never for logical
-- replication. So a table's row trigger is left to replication only while that table, and every
-- table through which it can be written, has them.

CREATE OR REPLACE FUNCTION pglof.has_statement_triggers(tracked integer, member oid) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT count(*) = 3 FROM pg_catalog.pg_trigger AS g
        WHERE g.tgrelid = member AND g.tgenabled IN ('O', 'A')
          AND g.tgname::text IN ('pglof_' || tracked::text || '_insert',
                                 'pglof_' || tracked::text || '_update',
                                 'pglof_' || tracked::text || '_delete'));

-- Whether statement triggers see every statement that writes to the source, or to this partition.
CREATE OR REPLACE FUNCTION pglof.is_covered(tracked integer, source regclass, member oid)
RETURNS boolean LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN NOT EXISTS (SELECT FROM pg_inherits WHERE inhrelid = source)
       AND pglof.has_statement_triggers(tracked, member)
       AND (member = source OR (SELECT bool_and(pglof.has_statement_triggers(tracked, parent))
                                FROM pg_partition_ancestors(member) AS parent));
END $$;

-- Gives statement triggers to the source and to each of its partitions that the caller owns. Only
-- the tables that this changes are locked.
CREATE OR REPLACE FUNCTION pglof.watch_statements(tracked integer, source regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    prefix text := 'pglof_' || tracked;
    members regclass[] := ARRAY(SELECT m FROM pglof.family(source) AS m
                                WHERE pg_has_role(pglof.owner_of(m), 'USAGE'));
    member regclass;
BEGIN
    IF EXISTS (SELECT FROM pg_inherits WHERE inhrelid = source) THEN
        RETURN;
    END IF;
    FOREACH member IN ARRAY members LOOP
        CONTINUE WHEN pglof.has_statement_triggers(tracked, member);
        EXECUTE format(
            'CREATE OR REPLACE TRIGGER %1$s_insert AFTER INSERT ON %2$s
                 REFERENCING NEW TABLE new_rows EXECUTE FUNCTION %1$s.log();
             CREATE OR REPLACE TRIGGER %1$s_update AFTER UPDATE ON %2$s
                 REFERENCING OLD TABLE old_rows NEW TABLE new_rows EXECUTE FUNCTION %1$s.log();
             CREATE OR REPLACE TRIGGER %1$s_delete AFTER DELETE ON %2$s
                 REFERENCING OLD TABLE old_rows EXECUTE FUNCTION %1$s.log()', prefix, member);
    END LOOP;
    -- A partitioned table's own row trigger stays as it is, for new partitions to inherit.
    FOR member IN
        SELECT c.oid FROM pg_class AS c JOIN pg_trigger AS g ON g.tgrelid = c.oid
        WHERE c.oid = ANY (members::oid[]) AND c.relkind = 'r'
          AND g.tgname = prefix || '_row' AND g.tgenabled = 'A'
          AND pglof.is_covered(tracked, source, c.oid)
    LOOP
        EXECUTE format('ALTER TABLE ONLY %s ENABLE REPLICA TRIGGER %s_row', member, prefix);
    END LOOP;
END $$;

-- 'on' if every write fires a trigger, and 'off' if a trigger is disabled or gone. Otherwise it is
-- 'unfit': the triggers are enabled for the wrong kinds of write, which a refresh mends.
CREATE OR REPLACE FUNCTION pglof.trigger_state(tracked integer, source regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    prefix text := format('pglof_%s_', tracked);
BEGIN
    RETURN (
        SELECT CASE WHEN bool_or(each_row IS NULL OR each_row = 'D') THEN 'off'
                    WHEN bool_and(each_row = 'A' OR each_row = 'R'
                                  AND pglof.is_covered(tracked, source, member)) THEN 'on'
                    WHEN bool_or(disabled) THEN 'off' ELSE 'unfit' END
        FROM pglof.family(source) AS member, LATERAL (
            SELECT min(g.tgenabled::text) FILTER (WHERE g.tgname = prefix || 'row') AS each_row,
                   bool_or(g.tgenabled = 'D') AS disabled
            FROM pg_trigger AS g WHERE g.tgrelid = member AND starts_with(g.tgname, prefix)
        ) AS triggers
    );
END $$;

-- Gives statement triggers to new partitions, and takes them from those that were detached. The
-- log is right without this, so any obstacle is passed over.
CREATE OR REPLACE FUNCTION pglof.follow_partitions(tracked integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET lock_timeout = '2s' AS $$
DECLARE
    source regclass := pglof.source_of(tracked);
    logger oid := to_regprocedure(format('pglof_%s.log()', tracked));
    statement text;
BEGIN
    IF NOT EXISTS (SELECT FROM pg_class WHERE oid = source AND relkind = 'p')
       OR pglof.trigger_state(tracked, source) <> 'on' THEN
        RETURN;
    END IF;
    PERFORM pglof.watch_statements(tracked, source);
    FOR statement IN
        SELECT format('DROP TRIGGER IF EXISTS %I ON %s', g.tgname, g.tgrelid::regclass)
        FROM pg_depend AS d JOIN pg_trigger AS g ON (g.tableoid, g.oid) = (d.classid, d.objid)
        WHERE (d.refclassid, d.refobjid) = ('pg_proc'::regclass, logger)
          AND g.tgrelid NOT IN (SELECT pglof.family(source))
    LOOP
        EXECUTE statement;
    END LOOP;
EXCEPTION WHEN OTHERS THEN NULL;
END $$;
