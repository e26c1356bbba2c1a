import subprocess
import sys

SCRIPT = """
import gc, numba, numpy as np, pglof
from pglof.engine.warm import warm

def compiled():
    return {(kernel.__name__, str(signature)) for kernel in gc.get_objects()
            if isinstance(kernel, numba.core.dispatcher.Dispatcher)
            for signature in kernel.signatures}

warm()
before, rng = compiled(), np.random.default_rng(0)
pglof.lof(rng.random((150_000, 2)), 5, "haversine", k_max=7, contamination=0.1).explain(0)
pglof.lof(rng.random((3000, 40)), method="loop", partition_by=np.arange(3000) % 2)
pglof.lof(np.round(rng.random((900, 3)), 1), components=2, scale="robust").predict([[0, 0, 0]])
pglof.lof(rng.random(300, np.float32), duplicates="collapse").predict([1])
pglof.tune(rng.random((300, 2)))
from bench import gate
places = np.vstack([rng.random((400, 2)) + 40, rng.random((400, 2)) + 20, [[-40.5, 40.5], [0, 9]]])
table = gate.Table.whole(places, np.array([*"a" * 399, *"b" * 400, *"aaa"]))
assert len(gate.self_check(table).rows) == 4
assert len(gate.gate(gate.fitted(table), table, table.at(-places)).rows) > 700
from pglof.database.wire.images import images
from pglof.engine import pipeline, settings
from pglof.engine.runtime.runs import Runs
from pglof.engine.tiles import cutting, rings
from pglof.spec.options import Options
from tests.support.tiles import StoredTiles
points, options = rng.random((500, 5)), Options(k=3, k_max=4, contamination=0.1, metric="euclidean")
model = pipeline.fit(pipeline.Dataset.whole("t", points), settings.Settings.of(options))
addresses = cutting.addresses_for(model.layout, 8)
cutting.addresses_for(model.layout, 8, np.append(-1, addresses[model.layout.location][1:]))
stored = StoredTiles(model, addresses)
tiles = stored.open()
rings.apply(tiles, addresses[:9], points[:40] / 99, np.zeros(40, np.int32), lambda: 999, 8)
stored.save(tiles)
images(Runs(points[0], np.array([2, 3])))
assert compiled() == before, compiled() - before
"""


def test_no_call_compiles_after_the_warm_up(kernels):
    assert subprocess.run([sys.executable, "-c", SCRIPT], check=False).returncode == 0
