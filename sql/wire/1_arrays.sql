-- Arrays of numbers cross between SQL and Python as the bytes that PostgreSQL holds them in.

-- Whether image is a one-dimensional array of 8-byte values with no NULLs, as PostgreSQL holds it
-- in memory but without the leading length word. The header is five little-endian 4-byte integers:
-- the number of dimensions (1), the data offset (0, meaning no NULLs), the element type's OID, the
-- number of elements, and the lower bound (1). At least one element follows those 20 bytes.
CREATE OR REPLACE FUNCTION pglof.is_array_image(image bytea, element bytea) RETURNS boolean
LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN length(image) >= 28
   AND substr(image, 1, 12) = '\x0100000000000000'::bytea || element
   AND substr(image, 17, 4) = '\x01000000'::bytea
   AND length(image) = 20 + 8 * (get_byte(image, 12) + 256 * (get_byte(image, 13)
                                 + 256 * (get_byte(image, 14) + 256 * get_byte(image, 15)::bigint)));

-- The two constants are the OIDs of float8 (701) and int8 (20), little-endian.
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
