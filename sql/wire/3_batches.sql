-- How results, errors and notices come back from Python.

DO $$
BEGIN
    IF pg_catalog.to_regtype('pglof.batch') IS NULL THEN
        -- One row from Python. It holds some rows of a long result, with an array for each column;
        -- or a whole short result; or an error, as its SQLSTATE, message, hint and detail.
        CREATE TYPE pglof.batch AS (
            @batch_arrays@, result jsonb, error text[],
            -- What stands for NULL in the columns of integers, what parts the texts, and what
            -- stands for NULL among those.
            null_int bigint, separator text, null_text text,
            -- The source's columns that a client asked for, which result then describes.
            carried bytea[]
        );
    END IF;
END $$;

-- PL/Python would put a prefix and a traceback on an error, so errors come back as data.
CREATE OR REPLACE FUNCTION pglof.checked(batch pglof.batch) RETURNS pglof.batch
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state text;
    message text;
    hint text;
    detail text;
BEGIN
    IF getdatabaseencoding() = 'SQL_ASCII' THEN
        batch.result := pglof.narrowed(batch.result);
        batch.error := pglof.narrowed(batch.error);
    END IF;
    state := batch.error[1];
    message := batch.error[2];
    hint := batch.error[3];
    detail := batch.error[4];
    IF state IS NULL THEN
        RETURN batch;
    ELSIF hint IS NULL AND detail IS NULL THEN
        RAISE USING ERRCODE = state, MESSAGE = message;
    ELSIF detail IS NULL THEN
        RAISE USING ERRCODE = state, MESSAGE = message, HINT = hint;
    ELSIF hint IS NULL THEN
        RAISE USING ERRCODE = state, MESSAGE = message, DETAIL = detail;
    END IF;
    RAISE USING ERRCODE = state, MESSAGE = message, HINT = hint, DETAIL = detail;
END $$;

-- One of a batch's columns of text. An empty string would split into no texts at all.
CREATE OR REPLACE FUNCTION pglof.unpack(joined bytea, separator text, null_text text) RETURNS text[]
LANGUAGE sql STABLE
RETURN CASE length(joined) WHEN 0 THEN ARRAY['']
       ELSE string_to_array(pglof.as_text(joined), separator, null_text) END;

-- Sends a notice or a warning. RAISE refuses a NULL hint, here as above.
CREATE OR REPLACE FUNCTION pglof.tell(is_warning boolean, message text, hint text) RETURNS void
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    IF is_warning AND hint IS NULL THEN
        RAISE WARNING USING MESSAGE = message;
    ELSIF is_warning THEN
        RAISE WARNING USING MESSAGE = message, HINT = hint;
    ELSIF hint IS NULL THEN
        RAISE NOTICE USING MESSAGE = message;
    ELSE
        RAISE NOTICE USING MESSAGE = message, HINT = hint;
    END IF;
END $$;

-- Makes a call that only reads, and gives its short result.
CREATE OR REPLACE FUNCTION pglof.answer(call text, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT (pglof.checked(b)).result FROM pglof.read(call, pglof.as_bytes(arguments)) AS b);
END $$;

-- The same for a call that writes.
CREATE OR REPLACE FUNCTION pglof.act(call text, arguments jsonb) RETURNS jsonb
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN (SELECT (pglof.checked(b)).result FROM pglof.write(call, pglof.as_bytes(arguments)) AS b);
END $$;
