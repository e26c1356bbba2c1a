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

-- NULL once pglof is imported, else why it is not. The path is fixed here, where no role can set it.
CREATE OR REPLACE FUNCTION pglof.load_runtime() RETURNS text
LANGUAGE plpython3u STABLE SET search_path = pg_catalog, pg_temp AS $$
import signal, sys

if GD.setdefault("pglof.build", @build@) != @build@:
    return "pglof was upgraded after this session loaded it: reconnect"
if "pglof" not in GD:
    paths = [bytes.fromhex(path).decode() for path in @runtime_paths@]
    sys.path[:0] = [path for path in paths if path not in sys.path]
    # BLAS starts threads on import, and they must never receive the backend's signals.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        from pglof.plpython import call
    except Exception as error:
        return f"pglof's Python runtime does not load ({error!r}): run pglof doctor"
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    GD["pglof"] = call
$$;

-- STABLE: it sees its statement's snapshot, and cannot write.
CREATE OR REPLACE FUNCTION pglof.read(call text, arguments jsonb) RETURNS SETOF pglof.batch
LANGUAGE plpython3u STABLE ROWS 10 @pinned@ AS $$
if failure := plpy.execute("SELECT pglof.load_runtime() AS why")[0]["why"]:
    return [(None,) * 10 + (["55000", failure],)]
return GD["pglof"](plpy, call, arguments)
$$;

CREATE OR REPLACE FUNCTION pglof.write(call text, arguments jsonb) RETURNS SETOF pglof.batch
LANGUAGE plpython3u VOLATILE ROWS 1 @pinned@ SET row_security = off AS $$
if failure := plpy.execute("SELECT pglof.load_runtime() AS why")[0]["why"]:
    return [(None,) * 10 + (["55000", failure],)]
return GD["pglof"](plpy, call, arguments)
$$;

CREATE OR REPLACE FUNCTION pglof.warm() RETURNS void
LANGUAGE sql SET search_path = pg_catalog, pg_temp
AS $$ SELECT pglof.checked(pglof.read('warm', '{}')) $$;
