-- Arrays of numbers cross between SQL and Python as the bytes that PostgreSQL holds them in.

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
    IF pg_catalog.to_regtype('pglof.packed_float8') IS NULL THEN
        CREATE DOMAIN pglof.packed_float8 AS bytea CHECK (pglof.is_array_image(VALUE, '\xbd020000'));
    END IF;
    IF pg_catalog.to_regtype('pglof.packed_int8') IS NULL THEN
        CREATE DOMAIN pglof.packed_int8 AS bytea CHECK (pglof.is_array_image(VALUE, '\x14000000'));
    END IF;
END $$;

-- A client sends real arrays, which need no unpacking.
CREATE OR REPLACE FUNCTION pglof.unpack(anyarray) RETURNS anyarray
LANGUAGE sql IMMUTABLE PARALLEL SAFE AS 'SELECT $1';
