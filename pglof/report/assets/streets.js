// The tiles of any street map. They are the only thing that a report ever requests.

const streets = byId("streets").dataset;
const [TILE_PIXELS, DEEPEST_ZOOM] = [256, 19];
let tiles = new Map();

// Says whether any tile has loaded. `onLoad` is called as each does.
function drawStreets(onLoad) {
  if (!streets.address) return false;
  const worldPixels = (360 * frameSize()[0]) / spans()[0];
  const z = clamped(Math.round(Math.log2(worldPixels / TILE_PIXELS)), 0, DEEPEST_ZOOM);
  const [count, degrees] = [2 ** z, 360 / 2 ** z];
  const between = (low, high, least, most) => {
    const [first, last] = [
      Math.max(Math.floor(low / degrees), least),
      Math.min(Math.floor(high / degrees), most),
    ];
    return Array.from({ length: last - first + 1 }, (_, at) => first + at);
  };
  const wanted = new Map();
  for (const column of between(ranges[0].start + 180, ranges[0].end + 180, -count, 2 * count - 1)) {
    for (const y of between(180 - ranges[1].end, 180 - ranges[1].start, 0, count - 1)) {
      const [name, x] = [`${z}/${column}/${y}`, (column + count) % count];
      const src = streets.address.replace(/\{([xyz])\}/g, (_, letter) => ({ x, y, z })[letter]);
      const [left, top] = onScreen([column * degrees - 180, 180 - y * degrees]).map(Math.floor);
      const side = `${Math.ceil(worldPixels / count) + 1}px`;
      const tile = tiles.get(name) ?? element("img", { src, alt: "", onload: onLoad });
      wanted.set(
        name,
        styled(tile, { left: `${left}px`, top: `${top}px`, width: side, height: side }),
      );
    }
  }
  tiles = wanted;
  const loaded = [...tiles.values()].filter((tile) => tile.naturalWidth);
  byId("streets").replaceChildren(...loaded);
  return loaded.length > 0;
}
