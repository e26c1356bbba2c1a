-- The functions that call Python, on a server that has PL/Python.

-- PL/Python converts an array element by element, through text, which is slow. These functions pass
-- the array's bytes instead. They reuse byteasend, which only copies its argument. The domains
-- accept only a well-formed array, so unpack cannot produce a corrupt value.
CREATE OR REPLACE FUNCTION pglof.unpack(pglof.packed_float8) RETURNS float8[]
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE OR REPLACE FUNCTION pglof.unpack(pglof.packed_int8) RETURNS int8[]
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE OR REPLACE FUNCTION pglof.pack(float8[]) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE OR REPLACE FUNCTION pglof.pack(float4[]) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE OR REPLACE FUNCTION pglof.pack(int8[]) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';

-- pglof.read is STABLE, so it sees its statement's snapshot and cannot write.
CREATE OR REPLACE FUNCTION pglof.read(call text, arguments bytea) RETURNS SETOF pglof.batch
LANGUAGE plpython3u STABLE ROWS @batch_count@ @pinned@ AS $$
@body@$$;

CREATE OR REPLACE FUNCTION pglof.write(call text, arguments bytea) RETURNS SETOF pglof.batch
LANGUAGE plpython3u VOLATILE ROWS 1 @pinned@ SET row_security = off AS $$
@body@$$;

-- Imports pglof. Returns NULL on success, and otherwise the reason for the failure.
CREATE OR REPLACE FUNCTION pglof.load_runtime() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$ SELECT error[2] FROM pglof.read('load', '') $$;

CREATE OR REPLACE FUNCTION pglof.warm() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$ SELECT pglof.checked(pglof.read('warm', '')) $$;
