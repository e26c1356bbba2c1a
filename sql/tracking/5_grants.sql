-- The grants on each tracked view's storage.

-- Revokes every grant on an object except its owner's, such as those from default privileges.
CREATE OR REPLACE FUNCTION pglof.revoke_all(object text, acl aclitem[], owner oid) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    grantee oid;
BEGIN
    FOR grantee IN SELECT DISTINCT a.grantee FROM aclexplode(acl) AS a WHERE a.grantee <> owner LOOP
        EXECUTE format('REVOKE ALL ON %s FROM %s CASCADE', object, pglof.grantee_name(grantee));
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION pglof.grantee_name(grantee oid) RETURNS text
LANGUAGE sql STABLE RETURN CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END;

CREATE OR REPLACE FUNCTION pglof.make_private(relation regclass) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT pglof.revoke_all(relation::text, acls.acl, pglof.owner_of(relation))
    FROM (SELECT c.relacl FROM pg_class AS c WHERE c.oid = relation
          UNION ALL SELECT a.attacl FROM pg_attribute AS a WHERE a.attrelid = relation) AS acls(acl)
    WHERE acls.acl IS NOT NULL
$$;

-- Makes a tracked view's storage private to its owner, and lets everyone select from the inner
-- views, which call pglof.guard.
CREATE OR REPLACE FUNCTION pglof.close_storage(tracked integer) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    storage oid := to_regnamespace('pglof_' || tracked);
    inner_view regclass;
BEGIN
    PERFORM pglof.revoke_all('SCHEMA ' || nspname, nspacl, nspowner)
    FROM pg_namespace WHERE oid = storage;
    PERFORM pglof.revoke_all('ROUTINE ' || oid::regprocedure,
                             coalesce(proacl, acldefault('f', proowner)), proowner)
    FROM pg_proc WHERE proname = 'log' AND pronamespace = storage;
    PERFORM pglof.make_private(relation) FROM pglof.stored_relations(tracked);
    EXECUTE format('GRANT USAGE ON SCHEMA %s TO PUBLIC', storage::regnamespace);
    FOR inner_view IN SELECT v.view FROM pglof.views_of(tracked) AS v WHERE v.is_inner LOOP
        PERFORM pglof.make_private(inner_view);
        EXECUTE format('GRANT SELECT ON %s TO PUBLIC', inner_view);
    END LOOP;
END $$;

-- Gives a view's storage and its three outer views their first grants.
CREATE OR REPLACE FUNCTION pglof.share(t pglof.visible) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    -- A view or a foreign table can show different rows to different roles. The scores of such a
    -- source are therefore not granted to PUBLIC, and its owner decides who may read them.
    is_table boolean := (SELECT bool_and(relkind IN ('r', 'p', 'm'))
                         FROM pglof.family(t.source) AS member JOIN pg_class ON oid = member);
    outer_view regclass;
BEGIN
    PERFORM pglof.close_storage(t.id);
    FOR outer_view IN
        SELECT v.view FROM pglof.views_of(t.id) AS v
        WHERE NOT v.is_inner AND pglof.owner_of(v.view) = t.owner
    LOOP
        PERFORM pglof.make_private(outer_view);
        IF is_table THEN
            EXECUTE format('GRANT SELECT ON %s TO PUBLIC', outer_view);
        END IF;
    END LOOP;
END $$;

CREATE OR REPLACE FUNCTION pglof.close_log(tracked integer) RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT count(pglof.make_private(to_regclass(format('pglof.%s_%s', kind, tracked))))
    FROM unnest('{changes,failure,source}'::text[]) AS kind
$$;

CREATE OR REPLACE FUNCTION pglof.share_log(tracked integer, owner regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    PERFORM pglof.make_private(format('pglof.pending_%s', tracked)::regclass);
    EXECUTE format('GRANT SELECT, INSERT, DELETE ON pglof.changes_%1$s TO %2$s;
                    GRANT SELECT, UPDATE ON pglof.failure_%1$s TO %2$s;
                    GRANT SELECT ON pglof.pending_%1$s TO PUBLIC', tracked, owner);
END $$;

CREATE OR REPLACE FUNCTION pglof.may_log(tracked integer, who oid) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    log oid := to_regclass('pglof.changes_' || tracked);
BEGIN
    RETURN has_schema_privilege(who, 'pglof', 'USAGE') AND has_table_privilege(who, log, 'INSERT')
       AND has_table_privilege(who, log, 'SELECT') AND has_table_privilege(who, log, 'DELETE');
END $$;

-- Whether pglof's event trigger is enabled, and so sees each ALTER, GRANT and REVOKE as it happens.
CREATE OR REPLACE FUNCTION pglof.hears_ddl() RETURNS boolean
LANGUAGE sql STABLE PARALLEL SAFE
RETURN EXISTS (SELECT FROM pg_catalog.pg_event_trigger WHERE evtname = 'pglof' AND evtenabled = 'A');

-- Whether a role may read the whole source and its first view. The role 0 stands for PUBLIC.
CREATE OR REPLACE FUNCTION pglof.reads_all(who oid, t pglof.records) RETURNS boolean
LANGUAGE sql STABLE
RETURN (SELECT has_schema_privilege(who, c.relnamespace, 'USAGE')
               AND has_table_privilege(who, c.oid, 'SELECT')
               AND has_table_privilege(who, (t).view, 'SELECT')
        FROM pg_catalog.pg_class AS c WHERE c.oid = (t).source) IS TRUE;

-- Returns the relations of a tracked view that pg_dump has to read: the stored tables and
-- sequences, the log, and the sequence that records a failure.
CREATE OR REPLACE FUNCTION pglof.dumped_relations(tracked integer)
RETURNS TABLE (relation regclass, acl aclitem[])
LANGUAGE plpgsql STABLE ROWS 8 SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY SELECT s.relation, s.acl FROM pglof.stored_relations(tracked) AS s
    UNION ALL SELECT c.oid::regclass, c.relacl FROM pg_class AS c
    WHERE c.oid IN (to_regclass('pglof.changes_' || tracked), to_regclass('pglof.failure_' || tracked));
END $$;

-- Keeps pg_dump working for a database owner who may read the source, by granting SELECT on the
-- storage. The grant goes to the role through which the database owner reads the source, so that
-- leaving that role ends both rights. Nothing is granted without the event trigger, because pglof
-- would then miss a REVOKE on the source.
CREATE OR REPLACE FUNCTION pglof.open_to_dumps(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    dumper oid := (SELECT d.datdba FROM pg_database AS d WHERE d.datname = current_database());
    statement text;
BEGIN
    IF pg_has_role(dumper, t.owner, 'USAGE') OR NOT pglof.hears_ddl() THEN
        RETURN;
    END IF;
    FOR statement IN
        SELECT format('GRANT SELECT ON %s TO %s', string_agg(d.relation::text, ', '), who::regrole)
        FROM (SELECT DISTINCT CASE a.grantee WHEN 0 THEN dumper ELSE a.grantee END
              FROM pg_class AS c, aclexplode(c.relacl) AS a WHERE c.oid = t.source) AS granted(who),
             pglof.dumped_relations(t.id) AS d
        WHERE pg_has_role(dumper, who, 'USAGE') AND pglof.reads_all(who, t)
          AND NOT has_table_privilege(who, d.relation, 'SELECT')
        GROUP BY who
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;

-- Only the owner may write to the storage, and no grant to read the storage may outlive the right
-- to read the source and its first view. This revokes all grants from a role that breaks either
-- rule.
CREATE OR REPLACE FUNCTION pglof.close_to_strangers(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
BEGIN
    FOR statement IN
        SELECT format('REVOKE ALL ON %s FROM %s CASCADE',
                      string_agg(DISTINCT d.relation::text, ', '), pglof.grantee_name(a.grantee))
        FROM pglof.dumped_relations(t.id) AS d, aclexplode(d.acl) AS a
        WHERE a.grantee NOT IN (t.owner, pglof.owner_of(d.relation))
        GROUP BY a.grantee
        HAVING bool_or(a.privilege_type <> 'SELECT') OR NOT pglof.reads_all(a.grantee, t)
    LOOP
        EXECUTE statement;
    END LOOP;
END $$;
