-- Running a query that a caller gave in place of a source.
--
-- pglof pins some settings, such as search_path and TimeZone, which would change what the query
-- means. So the caller's own values are noted as a call starts, and hold while the query runs.

-- It has no SET clause, and nor has any lof_* function that takes a query.
CREATE OR REPLACE FUNCTION pglof.session() RETURNS jsonb
LANGUAGE sql STABLE RETURN jsonb_build_object(@session_settings@);

-- Raises unless the text is one statement that gives rows and changes nothing. It does not run it.
CREATE OR REPLACE FUNCTION pglof.try_query(query text, session jsonb) RETURNS void
LANGUAGE plpgsql STABLE @pinned@ AS $$
DECLARE
    portal refcursor;
BEGIN
    PERFORM set_config(key, value, true) FROM jsonb_each_text(session);
    OPEN portal NO SCROLL FOR EXECUTE query;
    CLOSE portal;
END $$;

-- The SET clauses put pglof's settings back as the function ends.
CREATE OR REPLACE FUNCTION pglof.query_rows(query text, session jsonb) RETURNS SETOF record
LANGUAGE plpgsql STABLE @pinned@ AS $$
BEGIN
    PERFORM set_config(key, value, true) FROM jsonb_each_text(session);
    RETURN QUERY EXECUTE query;
END $$;
