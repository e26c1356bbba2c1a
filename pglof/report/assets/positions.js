// Where rows are drawn. A map is in Mercator's projection, which keeps shapes true at every zoom.

const RADIAN = 180 / Math.PI;
const METRES_PER_DEGREE = 111195;
const clamped = (value, least, most) => Math.min(Math.max(value, least), most);
// The poles are infinitely far up, so they are drawn a little short of that.
const northing = (latitude) =>
  RADIAN * Math.asinh(Math.tan(clamped(latitude, -89.9, 89.9) / RADIAN));
const latitudeAt = (y) => clamped(RADIAN * Math.atan(Math.sinh(y / RADIAN)), -89.9, 89.9);
const wrapped = (longitude, middle) => longitude - 360 * Math.round((longitude - middle) / 360);
const span = ([low, high]) => high - low;

const extent = (values) =>
  values.reduce(
    ([low, high], value) => [Math.min(low, value), Math.max(high, value)],
    [Infinity, -Infinity],
  );

// The range of most of the values, with any that lie no more than half as far again.
function fence(values) {
  const sorted = Float64Array.from(values).sort();
  const ends = [0.05, 0.95].map((share) => sorted[Math.round(share * (sorted.length - 1))]);
  return span(ends) ? [ends[0] - span(ends) / 2, ends[1] + span(ends) / 2] : [-Infinity, Infinity];
}

const drawnRows = rows.filter((row) => row.isDrawn);

// Rows on both sides of the antimeridian are drawn together, if that at least halves the map.
const widthAround = (middle) => {
  const longitudes = drawnRows.map((row) => wrapped(row.values[1], middle));
  const [low, high] = fence(longitudes);
  return span(extent(longitudes.filter((x) => low <= x && x <= high)));
};
const middleLongitude = isMap && widthAround(180) < widthAround(0) / 2 ? 180 : 0;
// A single column is drawn against the score, or for fixes against their order.
const heightOf = (row) => (data.scoring ? row.lof : row.step);
const topHeight = 1.1 * extent([1, ...rows.map(heightOf).filter(Number.isFinite)])[1];

function positionOf(values, height) {
  if (isMap) return [wrapped(values[1], middleLongitude), northing(values[0])];
  if (kind === "line") return [values[0], Math.min(height || 0, topHeight)];
  return kind === "components" ? values.slice(-2) : values.slice(0, 2);
}

for (const row of [...drawnRows, ...outsiders]) row.at = positionOf(row.values, heightOf(row));

const positions = (some) => some.filter((row) => row.isDrawn).map((row) => row.at);
// A position as it is seen from another, which on a map may be across the antimeridian.
const seenFrom = ([ownX], [x, y]) => [isMap ? wrapped(x, ownX) : x, y];

// The positions of the bulk of some rows, without the few that would shrink the rest to a dot.
function bulkOf(some) {
  const sound = positions(some.filter((row) => !row.problem));
  if (sound.length < 10 || kind === "line") return positions(some);
  const fences = [0, 1].map((axis) => fence(sound.map((point) => point[axis])));
  return sound.filter((point) =>
    fences.every(([low, high], axis) => low <= point[axis] && point[axis] <= high),
  );
}

// The `count` positions among these rows that are nearest to one, apart from itself.
function nearestTo(own, some, count) {
  return positions(some)
    .map((point) => seenFrom(own, point))
    .map((point) => [Math.hypot(point[0] - own[0], point[1] - own[1]), point])
    .filter(([gap]) => gap > 0)
    .sort((a, b) => a[0] - b[0])
    .slice(0, count)
    .map(([, point]) => point);
}
