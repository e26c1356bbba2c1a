-- Changing stored columns to a new enum type when the source's column changes to it.

-- Returns the stored enum columns whose source column now has a different enum type.
CREATE OR REPLACE FUNCTION pglof.replaced_enums(tracked integer)
RETURNS TABLE (place bigint, old_type oid, new_type regtype)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored oid := to_regclass(format('pglof_%s.rows', tracked));
BEGIN
    -- Every refresh calls this, so return early if all stored types are built in (OIDs below
    -- 16384).
    IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = stored AND atttypid >= 16384) THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT c.place, c.stored_type, c.type::regtype
    FROM pglof.visible AS t, pglof.stored_columns(t) AS c
    WHERE t.id = tracked AND c.has_new_type
      AND (SELECT count(*) = 2 FROM pg_type WHERE oid IN (c.stored_type, c.type) AND typtype = 'e');
END $$;

-- Changes those columns to the new type, so that the old type can be dropped. A view's column
-- cannot change type, so the views are dropped and recreated with their comments and grants. A
-- label that the new type lacks reads as NULL until the next refresh. This function must run as the
-- storage's owner, because it may run that owner's code.
CREATE OR REPLACE FUNCTION pglof.follow_enums(tracked integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    first_view regclass := (pglof.links(tracked)).view;
    retyping text;
    remaking text;
BEGIN
    SELECT string_agg(format('ALTER TABLE %1$s ALTER %2$I TYPE %3$s USING CASE WHEN %2$I::text = '
                             'ANY (enum_range(NULL::%3$s)::text[]) THEN %2$I::text::%3$s END;',
                             a.attrelid::regclass, a.attname, e.new_type), '')
    INTO retyping FROM pglof.replaced_enums(tracked) AS e, pg_attribute AS a
    WHERE a.atttypid = e.old_type AND (a.attrelid, a.attname) IN (
        (format('pglof_%s.rows', tracked)::regclass, 'c' || e.place),
        (format('pglof_%s.groups', tracked)::regclass, 'p' || pglof.partition_place(tracked, e.place)));

    SELECT string_agg(concat(
        format('CREATE VIEW %s AS %s', v.view, pg_get_viewdef(v.view)),
        format('COMMENT ON VIEW %s IS %L;', v.view, obj_description(v.view, 'pg_class')),
        format('SELECT pglof.make_private(%L);', v.view),
        (SELECT string_agg(format('GRANT %s %s ON %s TO %s %s;', g.privilege_type,
                                  '(' || quote_ident(acls.attname) || ')', v.view,
                                  pglof.grantee_name(g.grantee),
                                  CASE WHEN g.is_grantable THEN 'WITH GRANT OPTION' END), '')
         FROM (SELECT NULL, c.relacl FROM pg_class AS c WHERE c.oid = v.view
               UNION ALL SELECT a.attname, a.attacl FROM pg_attribute AS a WHERE a.attrelid = v.view
              ) AS acls(attname, acl), aclexplode(acls.acl) AS g),
        CASE v.view WHEN first_view
            THEN format('SELECT pglof.mark_first_view(%s, %L);', tracked, v.view) END), '')
    INTO remaking FROM pglof.views_of(tracked) AS v;

    EXECUTE 'DROP VIEW ' || (SELECT string_agg(v.view::text, ', ') FROM pglof.views_of(tracked) AS v);
    EXECUTE retyping;
    EXECUTE remaking;
    RETURN true;
END $$;

-- Returns the position of a stored column in partition_by, or NULL if it is not a partition column.
CREATE OR REPLACE FUNCTION pglof.partition_place(tracked integer, place bigint) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.at FROM pglof.visible AS t,
         jsonb_array_elements_text(t.options -> 'partition_by') WITH ORDINALITY AS p(name, at)
    WHERE t.id = tracked AND p.name = t.reads[place]
$$;
