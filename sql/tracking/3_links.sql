-- Which source, views and tables belong to tracked view number N.
--
-- The catalog names no relation: a number would mean nothing after a restore, a name that a
-- restore cannot find would lose every row, and a role could write another's there. The links are
-- schema objects instead, which pg_dump carries and which only the right role can make:
--   the installer's view pglof.source_N depends on the source;
--   the first view has a rule named pglof_N, which does nothing.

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

-- The owner is that of the storage. Anyone can put the rule on a view of their own, so it counts
-- only where the view's owner has the rights of that role, or owns the source.
CREATE OR REPLACE FUNCTION pglof.links(
    tracked integer, OUT owner oid, OUT source regclass, OUT view regclass
) LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    label name := 'pglof_' || tracked;
BEGIN
    source := pglof.source_of(tracked);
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

-- A shortlist of the tracked views whose source or first view a relation is. pglof.links decides.
CREATE OR REPLACE FUNCTION pglof.shortlist(relation oid) RETURNS integer[]
LANGUAGE plpgsql STABLE PARALLEL SAFE SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    RETURN ARRAY(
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

-- The tables that a view's triggers log. Labelled IMMUTABLE so that a trigger looks them up once,
-- when its plan is made; for a table that is not among them, it looks again.
CREATE OR REPLACE FUNCTION pglof.logged_tables(tracked integer) RETURNS oid[]
LANGUAGE plpgsql IMMUTABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source regclass := pglof.source_of(tracked);
BEGIN
    -- A snapshot from before lof_track does not show the link. The trigger then asks for a rebuild.
    IF source IS NULL THEN
        RAISE no_data_found;
    END IF;
    RETURN ARRAY(SELECT pglof.family(source));
END $$;

-- Every number that has storage, whether or not the catalog has its record.
CREATE OR REPLACE FUNCTION pglof.storages() RETURNS SETOF integer
LANGUAGE sql STABLE ROWS 5 SET search_path = pg_catalog, pg_temp AS $$
    SELECT substr(c.relname, 9)::integer FROM pg_class AS c
    WHERE c.relname ~ '^changes_\d+$' AND c.relnamespace = 'pglof'::regnamespace
$$;

-- pglof's tables and sequences in a view's schema, where its owner may keep others.
-- Scratch tables are the unlogged ones.
CREATE OR REPLACE FUNCTION pglof.stored_relations(tracked integer)
RETURNS TABLE (relation regclass, is_table boolean, has_policies boolean, acl aclitem[])
LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp
SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || tracked);
BEGIN
    RETURN QUERY
    SELECT c.oid::regclass, c.relkind = 'r', c.relrowsecurity, c.relacl
    FROM pg_depend AS d, LATERAL (SELECT * FROM pg_class WHERE oid = d.objid OFFSET 0) AS c
    WHERE (d.refclassid, d.refobjid) = ('pg_namespace'::regclass, storage)
      AND d.classid = 'pg_class'::regclass AND c.relkind IN ('r', 'S')
      AND (c.relpersistence = 'u' OR c.relname IN (
          'rows', 'scores', 'groups', 'directory', 'tiles', 'changes',
          'generations', 'pages', 'rows_serial_seq'));
END $$;
