-- Settling brings a tracked view's storage up to date with its source's owner, policies, grants and
-- enums. Every refresh settles first, and the event trigger settles as soon as the source changes.

-- Enables row-level security on the stored tables while the source has it. With no policy, that
-- shuts out roles such as pg_read_all_data, which may read every table but not every row.
--
-- The log cannot have row-level security: the installer owns it, so the source's owner could then
-- neither refresh nor dump. From then on, logged keys go to the owner's table pglof_N.changes
-- instead.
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

-- Locks the source against changes to its definition, and then the record against other refreshes.
-- A session that alters the source takes the same two locks in the same order, so the two cannot
-- deadlock. Returns false if the record is gone or is not the caller's.
CREATE OR REPLACE FUNCTION pglof.claim(tracked integer) RETURNS boolean
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    source regclass := pglof.source_of(tracked);
BEGIN
    IF EXISTS (
        SELECT FROM pg_class AS c WHERE c.oid = source AND c.relkind IN ('r', 'p')
          AND has_schema_privilege(c.relnamespace, 'USAGE') AND has_table_privilege(c.oid, 'SELECT')
    ) THEN
        BEGIN
            EXECUTE format('LOCK TABLE ONLY %s IN ACCESS SHARE MODE', source);
        EXCEPTION WHEN undefined_table THEN NULL;
        END;
    END IF;
    PERFORM FROM pglof.owned WHERE id = tracked FOR UPDATE;
    RETURN FOUND;
END $$;

-- Settles one tracked view. Any role may call this, because it makes only changes that are already
-- due.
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
        -- Read the record again, because another session may have settled it during the wait.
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
        -- This fails if, for example, a user's view reads the tracked view. lof_status then says to
        -- track again.
        EXCEPTION WHEN OTHERS THEN NULL;
        END;
    END IF;
    PERFORM pglof.close_to_strangers(t);
    PERFORM pglof.open_to_dumps(t);
END $$;

-- Settles those tracked views of a relation that the caller may refresh. The relation is a source
-- or a first view, and NULL means every tracked view.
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
        -- An error in one view must not stop the others. lof_status keeps showing the problem.
        EXCEPTION WHEN OTHERS THEN
            -- Under SERIALIZABLE even a read can conflict, and the caller must then try again.
            IF SQLSTATE = '40001' AND current_setting('transaction_isolation') <> 'read committed'
            THEN
                RAISE;
            END IF;
            RAISE WARNING 'the storage pglof_% does not follow its source (SQLSTATE %)',
                tracked, SQLSTATE;
        END;
    END LOOP;
END $$;
