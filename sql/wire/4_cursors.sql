-- Cursors, through which Python reads a source that is too large to cross at once.

-- This is STABLE so that the cursor sees its caller's snapshot. It exists because a STABLE caller
-- may not run DECLARE.
CREATE OR REPLACE FUNCTION pglof.open_cursor(query text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    portal refcursor;
BEGIN
    OPEN portal NO SCROLL FOR EXECUTE query;
    RETURN portal;
END $$;

-- Returns up to count rows of a cursor, as a set that a query can aggregate. If letters is not
-- NULL, it is a budget in bytes of text. The cursor must then have a column named letters, and
-- fetching stops after the row that uses up the budget.
CREATE OR REPLACE FUNCTION pglof.fetch_rows(cursor_name text, count integer, letters bigint)
RETURNS SETOF record LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    portal refcursor := cursor_name;
    fetched record;
BEGIN
    IF letters IS NULL THEN
        RETURN QUERY EXECUTE format('FETCH %s FROM %I', count, cursor_name);
        RETURN;
    END IF;
    FOR place IN 1..count LOOP
        FETCH portal INTO fetched;
        EXIT WHEN NOT FOUND;
        RETURN NEXT fetched;
        letters := letters - fetched.letters;
        EXIT WHEN letters <= 0;
    END LOOP;
END $$;

-- Closes a cursor through PL/pgSQL, because SQL's CLOSE is not allowed inside pglof.run_as_owner.
CREATE OR REPLACE FUNCTION pglof.close_cursor(cursor_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    portal refcursor := cursor_name;
BEGIN
    CLOSE portal;
END $$;
