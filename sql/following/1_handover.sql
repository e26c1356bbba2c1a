-- Giving a tracked view to its source's new owner.
--
-- The former owner could have changed anything in the storage, and any code in it would run with
-- the new owner's rights. So storage is handed over only if it holds no code and reads no other
-- table. The first refresh also checks that the views still call pglof.guard before it stores new
-- rows.

-- Whether the storage is safe to hand over.
CREATE OR REPLACE FUNCTION pglof.is_plain(t pglof.records) RETURNS boolean
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    tables oid[] := ARRAY(SELECT relation FROM pglof.stored_relations(t.id) WHERE is_table);
    views oid[] := ARRAY(SELECT v.view FROM pglof.views_of(t.id) AS v
                         WHERE pglof.owner_of(v.view) = t.owner);
    source_types oid[] := ARRAY(SELECT pglof.type_parts(
        ARRAY(SELECT a.atttypid FROM pg_attribute AS a WHERE a.attrelid = t.source)));
BEGIN
    -- All the inner views exist.
    RETURN (SELECT count(*) FROM pglof.views_of(t.id) WHERE is_inner)
        = cardinality(pglof.stored_names())
    -- Each relation with one of pglof's names is of the right kind, and belongs to the former owner
    -- or the new one.
    AND NOT EXISTS (
        SELECT FROM pg_class AS c
        WHERE c.relnamespace = to_regnamespace('pglof_' || t.id)
          AND regexp_replace(c.relname, '^shared_', '') = ANY (pglof.stored_names() || '{changes}')
          AND (c.relowner NOT IN (t.owner, pglof.owner_of(t.source))
               OR c.relkind <> CASE WHEN starts_with(c.relname, 'shared_') THEN 'v' ELSE 'r' END))
    -- There is no trigger, default, check, policy, statistics object or publication.
    AND NOT EXISTS (
        SELECT FROM pg_depend AS d
        WHERE d.refclassid = 'pg_class'::regclass AND d.refobjid = ANY (tables || views)
          AND d.deptype = 'a' AND d.classid NOT IN ('pg_class'::regclass, 'pg_rewrite'::regclass)
          AND (d.classid, d.objid) NOT IN (
              SELECT k.tableoid, k.oid FROM pg_constraint AS k WHERE k.contype IN ('p', 'n')))
    AND NOT EXISTS (
        SELECT FROM pg_inherits AS i WHERE i.inhrelid = ANY (tables) OR i.inhparent = ANY (tables))
    -- A type can carry a check, so each column has a type that the source uses or a built-in type.
    -- Built-in types have OIDs below 16384.
    AND NOT EXISTS (
        SELECT FROM pg_attribute AS a WHERE a.attrelid = ANY (tables)
          AND a.atttypid >= 16384 AND a.atttypid <> ALL (source_types))
    AND NOT EXISTS (
        SELECT FROM pg_rewrite AS r WHERE r.ev_class = ANY (tables || views)
          AND r.rulename <> '_RETURN' AND (r.ev_class, r.rulename) <> (t.view, 'pglof_' || t.id))
    -- The views read only the stored tables. pg_depend leaves out system catalogs, so the tables
    -- are taken from each view's parsed query.
    AND NOT EXISTS (
        SELECT FROM pg_rewrite AS r, regexp_matches(r.ev_action::text, ':relid (\d+)', 'g') AS relid
        WHERE r.ev_class = ANY (views) AND relid[1]::oid <> ALL (tables || r.ev_class || 0::oid));
END $$;

CREATE OR REPLACE FUNCTION pglof.transfer(t pglof.records, heir regrole) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    statement text;
    relation regclass;
    views regclass[] := ARRAY(SELECT v.view FROM pglof.views_of(t.id) AS v);
BEGIN
    -- An index with an expression or a predicate holds code too. The rebuild recreates those that
    -- pglof needs.
    FOR statement IN
        SELECT 'DROP INDEX ' || i.indexrelid::regclass
        FROM pglof.stored_relations(t.id) AS s JOIN pg_index AS i ON i.indrelid = s.relation
        WHERE i.indexprs IS NOT NULL OR i.indpred IS NOT NULL
    LOOP
        EXECUTE statement;
    END LOOP;
    PERFORM pglof.mark_first_view(t.id, t.view) WHERE t.view IS NOT NULL;
    EXECUTE format('ALTER SCHEMA pglof_%s OWNER TO %s', t.id, heir);
    FOREACH relation IN ARRAY
        ARRAY(SELECT s.relation FROM pglof.stored_relations(t.id) AS s ORDER BY is_table DESC) || views
    LOOP
        IF pglof.owner_of(relation) = t.owner THEN
            EXECUTE format('ALTER TABLE %s OWNER TO %s', relation, heir);
        END IF;
    END LOOP;
    IF t.watched THEN
        -- Until the rebuild writes the real function, each write asks for a rebuild.
        EXECUTE format(
            $sql$CREATE OR REPLACE FUNCTION pglof_%1$s.log() RETURNS trigger LANGUAGE plpgsql
            SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS 'BEGIN
                IF pglof.may_log(%1$s, to_regrole(quote_ident(current_user))) THEN
                    INSERT INTO pglof.changes_%1$s VALUES (1, NULL);
                END IF;
                RETURN NULL;
            END';
            ALTER FUNCTION pglof_%1$s.log() OWNER TO %2$s$sql$, t.id, heir);
    END IF;
    PERFORM pglof.close_log(t.id);
    PERFORM pglof.share_log(t.id, heir);
    PERFORM pglof.close_storage(t.id);
END $$;

-- Ends tracking when the storage cannot be handed over. The former owner keeps empty tables, and no
-- more changes are logged.
CREATE OR REPLACE FUNCTION pglof.cut_off(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp SET client_min_messages = warning AS $$
DECLARE
    stored regclass;
BEGIN
    PERFORM pglof.close_log(t.id);
    EXECUTE format('DELETE FROM pglof.changes_%s', t.id);
    BEGIN
        EXECUTE format('DROP ROUTINE IF EXISTS pglof_%s.log() CASCADE', t.id);
        FOR stored IN SELECT relation FROM pglof.stored_relations(t.id) WHERE is_table LOOP
            BEGIN
                EXECUTE format('ALTER TABLE %1$s DISABLE TRIGGER USER; TRUNCATE ONLY %1$s', stored);
            -- Only the former owner's own foreign key can stand in the way.
            EXCEPTION WHEN feature_not_supported THEN NULL;
            END;
        END LOOP;
    EXCEPTION WHEN insufficient_privilege THEN
        RAISE WARNING 'the stored stages of % stay with %, whose rights % lacks',
            t.view, t.owner::regrole, current_user;
    END;
    UPDATE pglof.tracked SET is_ended = true, generation = NULL, rows = NULL, outliers = NULL
    WHERE id = t.id;
END $$;

CREATE OR REPLACE FUNCTION pglof.hand_over(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    BEGIN
        -- The locks keep the former owner from changing anything after the check.
        PERFORM pglof.lock_storage(t);
        IF pglof.is_plain(t) THEN
            PERFORM pglof.transfer(t, pglof.owner_of(t.source));
            UPDATE pglof.tracked SET is_inherited = true WHERE id = t.id;
            RETURN;
        END IF;
    -- The installer lacks the rights of one of the two owners, or an object of the former owner's
    -- blocks the transfer.
    EXCEPTION WHEN syntax_error_or_access_rule_violation OR dependent_objects_still_exist THEN NULL;
    END;
    PERFORM pglof.cut_off(t);
END $$;

-- Locks each view and table of the storage with an ALTER that changes nothing. LOCK TABLE on a view
-- would also lock every relation that the view reads. Outer views are locked first and tables last,
-- which is the order in which readers lock them.
CREATE OR REPLACE FUNCTION pglof.lock_storage(t pglof.records) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    relation regclass;
BEGIN
    FOR relation IN
        SELECT r FROM (
            SELECT v.view, v.is_inner::integer FROM pglof.views_of(t.id) AS v
            UNION ALL SELECT s.relation, 2 FROM pglof.stored_relations(t.id) AS s WHERE s.is_table
        ) AS relations(r, depth) WHERE pglof.owner_of(r) = t.owner ORDER BY depth
    LOOP
        EXECUTE format('ALTER TABLE %s OWNER TO %s', relation, t.owner::regrole);
    END LOOP;
END $$;
