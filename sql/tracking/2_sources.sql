-- What PostgreSQL's catalog says about a source. No function here reads or locks the source itself.

CREATE OR REPLACE FUNCTION pglof.owner_of(relation regclass) RETURNS oid
LANGUAGE sql STABLE PARALLEL SAFE
RETURN (SELECT c.relowner FROM pg_catalog.pg_class AS c WHERE c.oid = relation);

-- A table, with its partitions or children at every depth.
CREATE OR REPLACE FUNCTION pglof.family(source regclass) RETURNS SETOF oid
LANGUAGE sql STABLE PARALLEL SAFE ROWS 2
BEGIN ATOMIC
    WITH RECURSIVE family(member) AS (
        SELECT source::oid
        UNION SELECT i.inhrelid FROM pg_catalog.pg_inherits AS i JOIN family ON i.inhparent = member
    )
    SELECT member FROM family;
END;

-- Returns a relation and, if it is a view, every relation that the view reads, at any depth.
-- as_caller is true for a relation that is read with the rights and policies of the querying role.
--
-- OFFSET 0 keeps the subquery from being flattened into a join, so that the catalogs are probed by
-- index for each relation instead of being scanned.
CREATE OR REPLACE FUNCTION pglof.beneath(source regclass)
RETURNS TABLE (relation oid, as_caller boolean)
LANGUAGE sql STABLE PARALLEL SAFE ROWS 2
BEGIN ATOMIC
    WITH RECURSIVE beneath(relation, as_caller) AS (
        SELECT source::oid, true
        UNION
        SELECT inner_relation.* FROM beneath, LATERAL (
            SELECT d.refobjid, EXISTS (
                SELECT FROM pg_catalog.pg_options_to_table(v.reloptions) AS o
                WHERE CASE o.option_name WHEN 'security_invoker' THEN o.option_value::boolean END)
            FROM pg_catalog.pg_class AS v
            JOIN pg_catalog.pg_rewrite AS r ON r.ev_class = v.oid
            JOIN pg_catalog.pg_depend AS d ON (d.classid, d.objid) = (r.tableoid, r.oid)
            WHERE v.oid = beneath.relation AND v.relkind = 'v'
              AND d.refclassid = v.tableoid AND d.refobjid <> v.oid
            OFFSET 0) AS inner_relation
    )
    SELECT * FROM beneath;
END;

-- The tables whose row-level security decides which rows of a source a reader sees.
CREATE OR REPLACE FUNCTION pglof.secured_tables(source regclass) RETURNS SETOF oid
LANGUAGE plpgsql STABLE PARALLEL SAFE ROWS 1 SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN QUERY SELECT b.relation FROM pglof.beneath(source) AS b
    WHERE b.as_caller AND (SELECT c.relrowsecurity FROM pg_class AS c WHERE c.oid = b.relation);
END $$;

-- Returns the given types and every type they are made of: elements, fields, bounds and base types.
-- OFFSET 0 keeps the lookup in pg_type an index probe for each type, instead of a join that scans.
CREATE OR REPLACE FUNCTION pglof.type_parts(types oid[]) RETURNS SETOF oid
LANGUAGE sql STABLE PARALLEL SAFE ROWS 3
BEGIN ATOMIC
    WITH RECURSIVE parts(type) AS (
        SELECT unnest(types)
        UNION
        SELECT part FROM parts, LATERAL (
            SELECT unnest(ARRAY[t.typbasetype, t.typelem]
                || ARRAY(SELECT a.atttypid FROM pg_catalog.pg_attribute AS a
                         WHERE a.attrelid = t.typrelid AND a.attnum > 0)
                || ARRAY(SELECT r.rngsubtype FROM pg_catalog.pg_range AS r
                         WHERE t.oid IN (r.rngtypid, r.rngmultitypid))) AS part
            FROM pg_catalog.pg_type AS t WHERE t.oid = parts.type
            OFFSET 0) AS made_of
        WHERE part <> 0
    )
    SELECT type FROM parts;
END;

-- Returns the type beneath any domains, with its modifier. The stored tables use this type instead
-- of the domain, so that rows which have left the source cannot block a new constraint on the
-- domain.
CREATE OR REPLACE FUNCTION pglof.plain_type(INOUT type oid, INOUT modifier integer)
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    domain record;
BEGIN
    LOOP
        SELECT t.typbasetype, t.typtypmod INTO domain FROM pg_type AS t
        WHERE t.oid = type AND t.typtype = 'd';
        EXIT WHEN NOT FOUND;
        type := domain.typbasetype;
        modifier := greatest(modifier, domain.typtypmod);
    END LOOP;
END $$;

-- Returns the reason why triggers cannot see every change to a relation, or NULL if they can.
CREATE OR REPLACE FUNCTION pglof.unwatchable(source regclass) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT min(CASE
            WHEN c.relkind IN ('v', 'm') THEN 'the source is a view'
            WHEN c.relkind = 'f' THEN 'the source holds a foreign table'
            WHEN c.relpersistence <> 'p' THEN 'the source is unlogged'
            WHEN c.relkind = 'r' AND EXISTS (SELECT FROM pg_inherits WHERE inhparent = c.oid)
                THEN 'other tables inherit from the source'
        END)
        FROM pglof.family(source) AS member,
        -- OFFSET 0 keeps this an index probe for each member, instead of a scan of pg_class.
        LATERAL (SELECT * FROM pg_class WHERE oid = member OFFSET 0) AS c
    );
END $$;

-- Returns the schema of each key column's equality operator, or NULL if no unique index has exactly
-- these columns.
CREATE OR REPLACE FUNCTION pglof.key_equality(source regclass, key text[]) RETURNS text[]
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN (
        SELECT array_agg((SELECT o.opcnamespace::regnamespace::text FROM pg_opclass AS o
                          WHERE o.oid = i.indclass[place])
                         ORDER BY array_position(key, a.attname::text))
        FROM pg_index AS i, generate_series(0, i.indnkeyatts - 1) AS place,
        -- OFFSET 0 keeps this an index probe for each column of the index, instead of a join.
        LATERAL (SELECT * FROM pg_attribute
                 WHERE attrelid = source AND attnum = i.indkey[place] OFFSET 0) AS a
        WHERE i.indrelid = source AND i.indisunique AND i.indisvalid AND i.indpred IS NULL
          AND i.indnkeyatts = cardinality(key) AND a.attname = ANY (key)
        GROUP BY i.indexrelid HAVING count(DISTINCT a.attnum) = cardinality(key) LIMIT 1
    );
END $$;
