"""Remove relation names from the catalog, and constrain it so that no role can harm another.

The stored stages stay as they are, in format 1. Each view's next refresh is a rebuild, since 0.1.0
could miss some changes.
"""

from alembic import op

revision = "0002"
down_revision = "0001"

# Links each storage to its source and its first view. A role could write any relation into the old
# column `view`, so that column only chooses among the views that really read the storage.
LINKS = r"""
DO $$
DECLARE
    number integer;
    storage pg_namespace;
    old pglof.tracked;
    first_view regclass;
    source regclass;
BEGIN
    DELETE FROM pglof.tracked WHERE to_regclass('pglof.changes_' || id) IS NULL;
    FOR number IN
        SELECT substr(relname, 9)::integer FROM pg_class
        WHERE relname ~ '^changes_\d+$' AND relnamespace = 'pglof'::regnamespace
    LOOP
        -- Setting the same type again drops the planner's samples of the keys.
        EXECUTE format(
            'ALTER TABLE pglof.changes_%1$s ALTER keys TYPE text[];
             ALTER TABLE pglof.changes_%1$s ALTER keys SET STORAGE EXTERNAL,
                 ALTER keys SET STATISTICS 0;
             CREATE SEQUENCE pglof.failure_%1$s MINVALUE 0 OWNED BY pglof.changes_%1$s.count',
            number);
        SELECT * INTO storage FROM pg_namespace WHERE nspname = 'pglof_' || number;
        SELECT * INTO old FROM pglof.tracked WHERE id = number;
        SELECT v.oid, s.oid INTO first_view, source
        FROM pg_class AS stored
        JOIN pg_depend AS d ON (d.refclassid, d.refobjid) = (stored.tableoid, stored.oid)
        JOIN pg_rewrite AS r ON (r.tableoid, r.oid) = (d.classid, d.objid)
        JOIN pg_class AS v ON v.oid = r.ev_class AND v.relkind = 'v'
        JOIN pg_depend AS e ON (e.classid, e.objid, e.refclassid) = (d.classid, d.objid, v.tableoid)
        JOIN pg_class AS s ON s.oid = e.refobjid AND s.oid <> v.oid AND e.refobjsubid = 0
        WHERE stored.relnamespace = storage.oid AND stored.relname = 'rows'
          AND (s.oid = old.source OR old.id IS NULL AND s.relowner = storage.nspowner)
          AND (pg_has_role(v.relowner, storage.nspowner, 'USAGE') OR v.relowner = s.relowner
               OR v.oid = old.view)
          -- The other two views have an ORDER BY.
          AND r.ev_action::text !~ ':sortClause \('
        ORDER BY v.oid = old.view DESC, v.oid LIMIT 1;
        CONTINUE WHEN first_view IS NULL;

        IF NOT pg_has_role((SELECT relowner FROM pg_class WHERE oid = first_view), 'USAGE') THEN
            RAISE insufficient_privilege USING
                MESSAGE = format('%I cannot upgrade %s, which belongs to another role',
                                 current_user, first_view),
                HINT = format('Run GRANT %s TO %I first.', storage.nspowner::regrole, current_user);
        END IF;
        EXECUTE format('CREATE OR REPLACE RULE pglof_%s AS ON INSERT TO %s DO ALSO NOTHING',
                       number, first_view);
        -- A metric that was found in a table with no rows is found again once it has some.
        UPDATE pglof.tracked
        SET finds_metric = coalesce(rows, 0) = 0 AND options @> '{"metric": "euclidean"}'
        WHERE id = number RETURNING * INTO old;
        EXECUTE format(
            'CREATE VIEW pglof.source_%s AS '
            'SELECT %L::regclass IS NOT NULL AS has_source, %L::jsonb AS definition',
            number, source::oid, CASE WHEN old.id IS NOT NULL AND pglof.is_sound(old) THEN
                jsonb_build_object(
                    'options', old.options, 'reads', old.reads, 'attnums', old.attnums,
                    'key_count', old.key_count, 'watched', old.watched,
                    'finds_metric', old.finds_metric) END);
    END LOOP;
END $$;
"""

# One owner's record must not be able to break lof_status, or a client that shows it, for others.
# So its options must be small, no deeper than an object of lists, and free of numbers that overflow
# a float. Its lists of columns must be flat, equally long and free of NULL.
IS_SOUND = """
    jsonb_typeof(options) = 'object' AND octet_length(options::text) < 1e6
    AND NOT options @? 'strict $.**{3}'
    AND NOT options @? 'strict $.** ? (@.type() == "number" && @.abs() > 1.8e308)'
    AND cardinality(reads) > 0 AND array_ndims(reads) = 1 AND octet_length(reads::text) < 1e6
    AND num_nulls(VARIADIC reads) = 0 AND num_nulls(VARIADIC attnums) = 0
    AND array_dims(attnums) IS NOT DISTINCT FROM array_dims(reads)
    AND array_lower(reads, 1) = 1 AND key_count BETWEEN 0 AND cardinality(reads)
    AND (refreshed_at BETWEEN '2000-01-01 UTC' AND '9000-01-01 UTC' OR refreshed_at IS NULL)
"""

NEW_COLUMNS = f"""
DROP TABLE pglof.installation;

ALTER TABLE pglof.tracked
    -- Whether the metric follows a geometry's SRID, rather than being the caller's choice.
    ADD finds_metric boolean NOT NULL DEFAULT false,
    ADD srid integer,
    -- The storage came from a former owner, and has not been rebuilt since.
    ADD is_inherited boolean NOT NULL DEFAULT false,
    -- The storage could not be handed over to a new owner, and was emptied.
    ADD is_ended boolean NOT NULL DEFAULT false,
    -- The last refresh's report, with an entry for each stage.
    ADD stage_rows bigint[] CHECK (array_dims(stage_rows) = '[1:4]'),
    ADD stage_seconds float8[] CHECK (
        array_dims(stage_seconds) = '[1:4]'
        AND 0 <= ALL (stage_seconds) AND 1e9 > ALL (stage_seconds));

CREATE FUNCTION pglof.is_sound(t pglof.tracked) RETURNS boolean LANGUAGE sql AS $$
    SELECT {IS_SOUND} FROM (SELECT t.*) AS record
$$;
"""

OLD_COLUMNS = f"""
DELETE FROM pglof.tracked AS t WHERE NOT pglof.is_sound(t);
DROP FUNCTION pglof.is_sound;
UPDATE pglof.tracked SET fingerprint = NULL;
ALTER TABLE pglof.tracked DROP source, DROP view, DROP last_refresh,
    ADD CONSTRAINT tracked_is_sound CHECK ({IS_SOUND}),
    ADD CHECK (length(fingerprint) <= 64);
"""

# The changes to one storage. They run as its owner, because the storage may hold that owner's code.
STORAGE = r"""
DO $$
DECLARE
    storage text := quote_ident(current_setting('pglof.upgrading'));
    statement text;
BEGIN
    -- The old trigger function does not check which table fired it, so it logs no keys until the
    -- rebuild replaces it.
    FOR statement IN
        SELECT replace(pg_get_functiondef(oid), 'VALUES (changed, keys)', 'VALUES (changed, NULL)')
        FROM pg_proc WHERE oid = to_regprocedure(storage || '.log()')
    LOOP
        EXECUTE statement;
    END LOOP;

    -- A subscriber cannot match rows by all their values if a column's type has no equality, so
    -- such a table gets a serial key.
    BEGIN
        EXECUTE format('SELECT DISTINCT * FROM %s.rows LIMIT 0', storage);
    EXCEPTION WHEN undefined_function THEN
        EXECUTE format('ALTER TABLE %s.rows ADD serial bigint GENERATED BY DEFAULT AS IDENTITY '
                       'PRIMARY KEY, REPLICA IDENTITY DEFAULT', storage);
        EXECUTE format('CREATE OR REPLACE VIEW %1$s.shared_rows AS SELECT * FROM %1$s.rows
                        WHERE (SELECT pglof.guard(%2$s)) IS NOT NULL', storage, substr(storage, 7));
    END;

    -- Groups are now looked up by the type beneath any domain.
    LOOP
        SELECT format('ALTER TABLE %s.groups ALTER %I TYPE %s %s', storage, a.attname,
                      format_type(t.typbasetype, t.typtypmod),
                      'COLLATE ' || nullif(a.attcollation, 0)::regcollation)
        INTO statement FROM pg_attribute AS a JOIN pg_type AS t ON t.oid = a.atttypid
        WHERE a.attrelid = (storage || '.groups')::regclass AND t.typtype = 'd' LIMIT 1;
        EXIT WHEN NOT FOUND;
        EXECUTE format('DROP VIEW %1$s.shared_groups; DROP INDEX IF EXISTS %1$s.groups_label; %2$s;
                        CREATE VIEW %1$s.shared_groups AS SELECT * FROM %1$s.groups
                        WHERE (SELECT pglof.guard(%3$s)) IS NOT NULL;
                        GRANT SELECT ON %1$s.shared_groups TO PUBLIC',
                       storage, statement, substr(storage, 7));
    END LOOP;
END $$
"""

# REFRESH MATERIALIZED VIEW runs as the view's owner, who cannot get back the installer's rights.
AS_EACH_OWNER = f"""
DO $each$
DECLARE
    storage record;
BEGIN
    FOR storage IN
        SELECT n.nspname AS name, n.nspowner::regrole AS owner
        FROM pglof.tracked AS t JOIN pg_namespace AS n ON n.nspname = 'pglof_' || t.id
        WHERE to_regclass('pglof.source_' || t.id) IS NOT NULL
    LOOP
        BEGIN
            PERFORM set_config('pglof.upgrading', storage.name, true);
            EXECUTE format(
                'CREATE FUNCTION %1$I.upgrade(statement text) RETURNS boolean LANGUAGE plpgsql
                 AS ''BEGIN EXECUTE statement; RETURN true; END'';
                 GRANT EXECUTE ON FUNCTION %1$I.upgrade TO PUBLIC;
                 CREATE MATERIALIZED VIEW %1$I.upgrade AS SELECT %1$I.upgrade(%3$L) WITH NO DATA;
                 ALTER MATERIALIZED VIEW %1$I.upgrade OWNER TO %2$s;
                 REFRESH MATERIALIZED VIEW %1$I.upgrade;
                 DROP FUNCTION %1$I.upgrade CASCADE',
                storage.name, storage.owner, $storage${STORAGE}$storage$);
        EXCEPTION
            WHEN lock_not_available OR deadlock_detected THEN RAISE;
            -- One owner's altered storage must not keep everyone from upgrading.
            WHEN OTHERS THEN
                RAISE WARNING 'the storage % was left as it is: %', storage.name, SQLERRM;
        END;
    END LOOP;
END $each$;
"""


def upgrade() -> None:
    for statements in (NEW_COLUMNS, LINKS, OLD_COLUMNS, AS_EACH_OWNER):
        op.get_bind().exec_driver_sql(statements, execution_options={"no_parameters": True})
