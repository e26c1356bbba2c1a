-- Cursors, through which Python reads a source that is too large to cross at once.

-- STABLE, so that the cursor sees its caller's snapshot. A STABLE caller may not use DECLARE.
CREATE OR REPLACE FUNCTION pglof.open_cursor(query text) RETURNS text
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    portal refcursor;
BEGIN
    OPEN portal NO SCROLL FOR EXECUTE query;
    RETURN portal;
END $$;

-- The next rows of a cursor, as something that a query can aggregate. With a number of letters,
-- it stops after the row at which the cursor's column of that name adds up to so many.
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

-- The CLOSE statement is not allowed in a refresh made for another role.
CREATE OR REPLACE FUNCTION pglof.close_cursor(cursor_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    portal refcursor := cursor_name;
BEGIN
    CLOSE portal;
END $$;
