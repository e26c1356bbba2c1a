-- The way into Python, on a server that has it.

-- PL/Python converts an array element by element, through text. These hand over the whole image
-- instead: byteasend only copies its argument. The domains admit nothing but a well-formed array.
CREATE OR REPLACE FUNCTION pglof.unpack(pglof.packed_float8) RETURNS float8[]
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE OR REPLACE FUNCTION pglof.unpack(pglof.packed_int8) RETURNS int8[]
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE OR REPLACE FUNCTION pglof.pack(float8[]) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';
CREATE OR REPLACE FUNCTION pglof.pack(int8[]) RETURNS bytea
LANGUAGE internal IMMUTABLE STRICT PARALLEL SAFE AS 'byteasend';

-- STABLE: it sees its statement's snapshot, and cannot write.
CREATE OR REPLACE FUNCTION pglof.read(call text, arguments bytea) RETURNS SETOF pglof.batch
LANGUAGE plpython3u STABLE ROWS 10 @pinned@ AS $$
@body@$$;

CREATE OR REPLACE FUNCTION pglof.write(call text, arguments bytea) RETURNS SETOF pglof.batch
LANGUAGE plpython3u VOLATILE ROWS 1 @pinned@ SET row_security = off AS $$
@body@$$;

-- NULL once pglof is imported, else why it is not.
CREATE OR REPLACE FUNCTION pglof.load_runtime() RETURNS text
LANGUAGE sql STABLE SET search_path = pg_catalog, pg_temp
AS $$ SELECT error[2] FROM pglof.read('load', '') $$;

CREATE OR REPLACE FUNCTION pglof.warm() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$ SELECT pglof.checked(pglof.read('warm', '')) $$;
