-- Which source, views and tables belong to tracked view number N.
--
-- pglof.tracked does not name these relations, for three reasons. An OID would mean nothing after a
-- restore. A name that the restore cannot find would make it lose every row of pglof.tracked. And a
-- role could write the name of another role's table there.
--
-- The links are schema objects instead, which pg_dump carries and only the right role can create.
-- The installer's view pglof.source_N depends on the source. The first view, which is the one that
-- lof_track returns, is marked by a rule named pglof_N that does nothing.

CREATE OR REPLACE FUNCTION pglof.source_of(tracked integer) RETURNS regclass
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    link oid := to_regclass('pglof.source_' || tracked);
BEGIN
    RETURN (
        SELECT d.refobjid FROM pg_depend AS d
        WHERE d.classid = 'pg_rewrite'::regclass
          AND d.objid = (SELECT r.oid FROM pg_rewrite AS r WHERE r.ev_class = link)
          AND d.deptype = 'n' AND d.refobjid <> link
    );
END $$;

-- Returns the owner of a tracked view's storage, its source and its first view. Anyone can put the
-- rule on a view of their own, so a view counts only if its owner has the rights of the storage's
-- owner, or owns the source.
CREATE OR REPLACE FUNCTION pglof.links(
    tracked integer, OUT owner oid, OUT source regclass, OUT view regclass
) LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    label name := 'pglof_' || tracked;
BEGIN
    source := pglof.source_of(tracked);
    -- Each OFFSET 0 keeps its lookup an index probe for each dependent of the source. Flattened
    -- into joins, the lookups could scan pg_rewrite and pg_class.
    SELECT n.nspowner, (
        SELECT min(v.oid) FROM pg_depend AS d,
        LATERAL (SELECT ev_class FROM pg_rewrite WHERE oid = d.objid OFFSET 0) AS query,
        LATERAL (SELECT FROM pg_rewrite WHERE ev_class = query.ev_class AND rulename = label
                 OFFSET 0) AS mark,
        LATERAL (SELECT oid, relowner FROM pg_class WHERE oid = query.ev_class OFFSET 0) AS v
        WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, source, 0)
          AND d.classid = 'pg_rewrite'::regclass
          AND (pg_has_role(v.relowner, n.nspowner, 'USAGE') OR v.relowner = pglof.owner_of(source))
    ) INTO owner, view FROM pg_namespace AS n WHERE n.nspname = label;
END $$;

CREATE OR REPLACE FUNCTION pglof.mark_first_view(tracked integer, view regclass) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    EXECUTE format('CREATE OR REPLACE RULE pglof_%s AS ON INSERT TO %s DO ALSO NOTHING',
                   tracked, view);
END $$;

-- Returns the numbers of the tracked views that may have this relation as their source or first
-- view. The match is by name alone, so the caller must confirm each number with pglof.links.
CREATE OR REPLACE FUNCTION pglof.shortlist(relation oid) RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
        -- OFFSET 0 keeps the filter on name outside the subquery. Pushed inside, the filter would
        -- repeat the lookup of each name.
        SELECT split_part(name, '_', 2)::integer FROM (
            SELECT r.rulename FROM pg_rewrite AS r WHERE r.ev_class = relation
            UNION ALL
            SELECT (SELECT c.relname FROM pg_class AS c
                    WHERE c.oid = (SELECT r.ev_class FROM pg_rewrite AS r WHERE r.oid = d.objid))
            FROM pg_depend AS d
            WHERE (d.refclassid, d.refobjid, d.refobjsubid) = ('pg_class'::regclass, relation, 0)
              AND d.classid = 'pg_rewrite'::regclass
            OFFSET 0
        ) AS names(name) WHERE name ~ '^(pglof|source)_[0-9]{1,9}$');
END $$;

-- Returns the tables whose changes a tracked view's triggers log. The function is labelled
-- IMMUTABLE so that a trigger calls it only once, at planning. The list can therefore be stale, and
-- a trigger that fires on an unlisted table checks the catalog again.
CREATE OR REPLACE FUNCTION pglof.logged_tables(tracked integer) RETURNS oid[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source regclass := pglof.source_of(tracked);
BEGIN
    -- A snapshot taken before lof_track cannot see the link. The trigger catches this error and
    -- logs a request for a rebuild.
    IF source IS NULL THEN
        RAISE no_data_found;
    END IF;
    RETURN ARRAY(SELECT pglof.family(source));
END $$;

-- Returns the number N of every log pglof.changes_N, whether or not pglof.tracked has its record.
CREATE OR REPLACE FUNCTION pglof.storages() RETURNS SETOF integer
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT substr(c.relname, 9)::integer FROM pg_class AS c
    WHERE c.relname ~ '^changes_\d+$' AND c.relnamespace = 'pglof'::regnamespace
$$;

-- The tables that every tracked view has. Each also has an inner view, named shared_ and its name.
CREATE OR REPLACE FUNCTION pglof.stored_names() RETURNS text[]
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN '{rows,groups,points,lists,scores,directory,outliers}'::text[];

-- Returns pglof's tables and sequences in the schema pglof_N, where the owner may also keep other
-- objects. Scratch tables are recognised by being unlogged, and the rest by name.
CREATE OR REPLACE FUNCTION pglof.stored_relations(tracked integer)
RETURNS TABLE (relation regclass, is_table boolean, has_policies boolean, acl aclitem[])
LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || tracked);
BEGIN
    -- OFFSET 0 keeps the lookup in pg_class an index probe for each member of the schema.
    RETURN QUERY
    SELECT c.oid::regclass, c.relkind = 'r', c.relrowsecurity, c.relacl
    FROM pg_depend AS d, LATERAL (SELECT * FROM pg_class WHERE oid = d.objid OFFSET 0) AS c
    WHERE (d.refclassid, d.refobjid) = ('pg_namespace'::regclass, storage)
      AND d.classid = 'pg_class'::regclass AND c.relkind IN ('r', 'S')
      AND (c.relpersistence = 'u' OR c.relname = ANY (pglof.stored_names())
           OR c.relname IN ('changes', 'generations', 'tile_ids', 'rows_serial_seq'));
END $$;
