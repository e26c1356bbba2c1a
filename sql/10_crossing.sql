-- Types and helpers that carry arguments to Python, and results and errors back.

-- The bytes that follow the length word of a one-dimensional array of 8-byte values with no NULLs.
CREATE OR REPLACE FUNCTION pglof.is_array_image(image bytea, element bytea) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN length(image) >= 28
   AND substr(image, 1, 12) = '\x0100000000000000'::bytea || element
   AND substr(image, 17, 4) = '\x01000000'::bytea
   AND length(image) = 20 + 8 * (get_byte(image, 12) + 256 * (get_byte(image, 13)
                                 + 256 * (get_byte(image, 14) + 256 * get_byte(image, 15)::bigint)));

DO $$
BEGIN
    IF pg_catalog.to_regtype('pglof.batch') IS NULL THEN
        CREATE DOMAIN pglof.packed_float8 AS bytea CHECK (pglof.is_array_image(VALUE, '\xbd020000'));
        CREATE DOMAIN pglof.packed_int8 AS bytea CHECK (pglof.is_array_image(VALUE, '\x14000000'));
        -- Some rows of a long result, column by column; or a short result; or an error.
        CREATE TYPE pglof.batch AS (
            int1 pglof.packed_int8, int2 pglof.packed_int8,
            int3 pglof.packed_int8, int4 pglof.packed_int8,
            float1 pglof.packed_float8, float2 pglof.packed_float8, float3 pglof.packed_float8,
            text1 text[], text2 text[], result jsonb, error text[],
            -- What stands for NULL in the columns of integers.
            null_int bigint
        );
    END IF;
END $$;

-- A client sends real arrays, which need no unpacking.
CREATE OR REPLACE FUNCTION pglof.unpack(anyarray) RETURNS anyarray
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';

-- In a SQL_ASCII database a text is any bytes, but PL/Python takes and gives only UTF-8. To cross,
-- a value is widened: each byte of its text becomes the letter of that number.
CREATE OR REPLACE FUNCTION pglof.widened(value anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN convert_from(convert(convert_to(value::text, 'SQL_ASCII'), 'LATIN1', 'UTF8'), 'SQL_ASCII');
END $$;

CREATE OR REPLACE FUNCTION pglof.narrowed(value anyelement) RETURNS anyelement
LANGUAGE plpgsql STABLE STRICT SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN convert_from(convert(convert_to(value::text, 'SQL_ASCII'), 'UTF8', 'LATIN1'), 'SQL_ASCII');
END $$;

-- Python's texts, as bytes, are UTF-8; or under SQL_ASCII, whatever bytes the database holds.
CREATE OR REPLACE FUNCTION pglof.python_encoding() RETURNS name
LANGUAGE sql STABLE
RETURN CASE getdatabaseencoding() WHEN 'SQL_ASCII' THEN 'SQL_ASCII' ELSE 'UTF8' END::name;

CREATE OR REPLACE FUNCTION pglof.as_bytes(arguments jsonb) RETURNS bytea
LANGUAGE sql STABLE RETURN convert_to(arguments::text, pglof.python_encoding());

CREATE OR REPLACE FUNCTION pglof.as_text(bytes bytea) RETURNS text
LANGUAGE sql STABLE RETURN convert_from(bytes, pglof.python_encoding());

CREATE OR REPLACE FUNCTION pglof.as_json(value anyelement) RETURNS jsonb
LANGUAGE sql STABLE STRICT SET extra_float_digits = 3 SET search_path = pg_catalog, pg_temp
AS 'SELECT pg_catalog.to_jsonb($1)';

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
        batch.text1 := pglof.narrowed(batch.text1);
        batch.text2 := pglof.narrowed(batch.text2);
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
