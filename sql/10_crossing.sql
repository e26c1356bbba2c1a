-- Types and helpers that carry arguments to Python, and results and errors back.

-- Only where it is missing: any GRANT on this schema changes every view's fingerprint.
DO $$
BEGIN
    IF NOT pg_catalog.has_schema_privilege('public', 'pglof', 'USAGE') THEN
        GRANT USAGE ON SCHEMA pglof TO PUBLIC;
    END IF;
END $$;
GRANT SELECT ON pglof.installation TO PUBLIC;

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
            text1 text[], text2 text[], result jsonb, error text[]
        );
    END IF;
END $$;

-- A client sends real arrays, which need no unpacking.
CREATE OR REPLACE FUNCTION pglof.unpack(anyarray) RETURNS anyarray
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';

-- The value that stands for NULL in a packed bigint column.
CREATE OR REPLACE FUNCTION pglof.or_null(value bigint) RETURNS bigint
LANGUAGE sql IMMUTABLE PARALLEL SAFE RETURN nullif(value, -9223372036854775783);

CREATE OR REPLACE FUNCTION pglof.as_json(value anyelement) RETURNS jsonb
LANGUAGE sql STABLE STRICT SET extra_float_digits = 3 SET search_path = pg_catalog, pg_temp
AS 'SELECT pg_catalog.to_jsonb($1)';

-- PL/Python would put a prefix and a traceback on an error, so errors come back as data.
CREATE OR REPLACE FUNCTION pglof.checked(batch pglof.batch) RETURNS pglof.batch
LANGUAGE plpgsql STABLE SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    state text := batch.error[1];
    message text := batch.error[2];
    hint text := batch.error[3];
    detail text := batch.error[4];
BEGIN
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

-- The next rows of a cursor, as something that a query can aggregate.
CREATE OR REPLACE FUNCTION pglof.fetch_rows(cursor_name text, count integer) RETURNS SETOF record
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
BEGIN
    RETURN QUERY EXECUTE format('FETCH %s FROM %I', count, cursor_name);
END $$;

-- The CLOSE statement is not allowed in a refresh made for another role.
CREATE OR REPLACE FUNCTION pglof.close_cursor(cursor_name text) RETURNS void
LANGUAGE plpgsql SET search_path = pg_catalog, pg_temp AS $$
DECLARE
    portal refcursor := cursor_name;
BEGIN
    CLOSE portal;
END $$;
