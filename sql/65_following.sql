-- Keeping storage in step with its source's owner, policies, grants and enums: at once where the
-- installer may make an event trigger, and elsewhere at the next refresh.

-- Row-level security with no policy shuts out the roles that may read every table but not every
-- row. The log cannot have it, since its owner is the installer: the source's owner could then
-- neither refresh nor dump. So logged keys go to a table of the owner's, from here on.
CREATE OR REPLACE FUNCTION pglof.follow_policies(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    is_secured boolean := EXISTS (SELECT pglof.secured_tables(t.source));
    keys text := format('pglof_%s.changes', t.id);
    stored regclass;
BEGIN
    IF is_secured AND to_regclass(keys) IS NULL THEN
        EXECUTE format('CREATE TABLE %1$s (keys text[]);
                        ALTER TABLE %1$s ALTER keys SET STORAGE EXTERNAL, ALTER keys SET STATISTICS 0,
                            REPLICA IDENTITY FULL, OWNER TO %2$s', keys, t.owner::regrole);
        PERFORM pglof.make_private(keys::regclass);
        EXECUTE format('UPDATE pglof.changes_%s SET keys = NULL WHERE keys IS NOT NULL', t.id);
    END IF;
    FOR stored IN
        SELECT s.relation FROM pglof.stored_relations(t.id) AS s
        WHERE s.is_table AND s.has_policies <> is_secured AND pglof.owner_of(s.relation) = t.owner
    LOOP
        EXECUTE format('ALTER TABLE %s %s ROW LEVEL SECURITY',
                       stored, CASE WHEN is_secured THEN 'ENABLE' ELSE 'DISABLE' END);
    END LOOP;
END $$;

-- The stored columns of an enum that the source has exchanged for another.
CREATE OR REPLACE FUNCTION pglof.replaced_enums(tracked integer)
RETURNS TABLE (place bigint, old_type oid, new_type regtype)
LANGUAGE plpgsql STABLE ROWS 1 SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    stored oid := to_regclass(format('pglof_%s.rows', tracked));
BEGIN
    -- Every refresh asks, and most store only PostgreSQL's own types.
    IF NOT EXISTS (SELECT FROM pg_attribute WHERE attrelid = stored AND atttypid >= 16384) THEN
        RETURN;
    END IF;
    RETURN QUERY
    SELECT c.place, c.stored_type, c.type::regtype
    FROM pglof.visible AS t, pglof.stored_columns(t) AS c
    WHERE t.id = tracked AND c.has_new_type
      AND (SELECT count(*) = 2 FROM pg_type WHERE oid IN (c.stored_type, c.type) AND typtype = 'e');
END $$;

-- Gives those columns the new type, so that the old one can be dropped. A view's column cannot
-- change its type, so the views are made again as they were. A label that is gone reads as NULL
-- until the next refresh. This runs as the owner, whose code it may run.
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

-- Where a stored column stands among those of partition_by, or NULL.
CREATE OR REPLACE FUNCTION pglof.partition_place(tracked integer, place bigint) RETURNS bigint
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp AS $$
    SELECT p.at FROM pglof.visible AS t,
         jsonb_array_elements_text(t.options -> 'partition_by') WITH ORDINALITY AS p(name, at)
    WHERE t.id = tracked AND p.name = t.reads[place]
$$;

-- Waits for any change to the source's definition, and then for any other refresh. Whoever alters
-- the source takes the same two locks in that order, so neither can deadlock with the other.
CREATE OR REPLACE FUNCTION pglof.claim(tracked integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source regclass := pglof.source_of(tracked);
BEGIN
    IF EXISTS (SELECT FROM pg_class AS c WHERE c.oid = source AND c.relkind IN ('r', 'p')
               AND has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT'))
    THEN
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', source);
        EXCEPTION WHEN undefined_table THEN NULL;
        END;
    END IF;
    PERFORM FROM pglof.owned WHERE id = tracked FOR UPDATE;
    RETURN FOUND;
END $$;

-- Brings one view's storage into step. Anyone may ask: it does only what is due.
CREATE OR REPLACE FUNCTION pglof.settle(tracked integer) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    t pglof.records;
BEGIN
    SELECT * INTO t FROM pglof.records AS r WHERE r.id = tracked;
    IF t.source IS NULL OR t.is_ended THEN
        RETURN;
    END IF;
    IF pglof.owner_of(t.source) <> t.owner OR NOT pglof.follows_policies(t.id, t.source) THEN
        PERFORM pglof.claim(t.id);
        -- Someone else may have done it meanwhile.
        PERFORM pglof.hand_over(r) FROM pglof.records AS r
        WHERE r.id = tracked AND pglof.owner_of(r.source) <> r.owner AND NOT r.is_ended;
        SELECT * INTO t FROM pglof.records AS r WHERE r.id = tracked;
        PERFORM pglof.follow_policies(t) WHERE NOT t.is_ended;
    END IF;
    IF EXISTS (SELECT pglof.replaced_enums(t.id)) AND NOT t.is_ended THEN
        BEGIN
            PERFORM pglof.claim(t.id);
            PERFORM pglof.run_as_owner(t.id, format('pglof.follow_enums(%s)', t.id));
            SELECT * INTO t FROM pglof.records AS r WHERE r.id = tracked;
        -- As where a user's view reads the tracked one. lof_status then says to track again.
        EXCEPTION WHEN OTHERS THEN NULL;
        END;
    END IF;
    PERFORM pglof.close_to_strangers(t);
    PERFORM pglof.open_to_dumps(t);
END $$;

-- Settles the views that the caller may refresh: those of a table or a view, or with NULL all.
CREATE OR REPLACE FUNCTION pglof.settle_mine(relation oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tracked integer;
BEGIN
    FOREACH tracked IN ARRAY CASE WHEN relation IS NULL THEN ARRAY(SELECT pglof.storages())
                                  ELSE pglof.shortlist(relation) END
    LOOP
        BEGIN
            PERFORM pglof.settle(t.id) FROM pglof.visible AS t WHERE t.id = tracked AND t.may_refresh;
        -- One view's trouble must not stop the others. lof_status goes on showing it.
        EXCEPTION WHEN OTHERS THEN
            RAISE WARNING 'the storage pglof_% does not follow its source (SQLSTATE %)',
                tracked, SQLSTATE;
        END;
    END LOOP;
END $$;

-- Follows a statement that may be another role's than the view's owner: a GRANT or a REVOKE, of
-- which PostgreSQL does not say what it was on, or a change to a table beneath the source.
-- So it runs none of the owner's code, waits only briefly, and lets no error out.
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

CREATE OR REPLACE FUNCTION pglof.follow_alter(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    fault text;
BEGIN
    PERFORM pglof.settle(t.id);
    -- Writes through a parent pass the statement triggers by, and it may be gone before the next
    -- refresh.
    IF t.watched AND pglof.trigger_state(t.id, t.source) = 'unfit'
       AND EXISTS (SELECT FROM pg_inherits AS i WHERE i.inhrelid = t.source) THEN
        UPDATE pglof.tracked SET fingerprint = '' WHERE id = t.id AND fingerprint <> '';
    END IF;
    SELECT v.view || ' can no longer be refreshed: ' || pglof.fault(v) INTO fault
    FROM pglof.visible AS v WHERE v.id = t.id;
    IF fault IS NOT NULL THEN
        RAISE WARNING USING MESSAGE = fault;
    END IF;
END $$;

-- The tracked views that a statement may concern. Most DDL concerns none, and should cost little.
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
    concerned integer[] := pglof.concerned(TG_TAG, altered);
    t pglof.records;
BEGIN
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
