// Unpack the report's data: the rows in this file, and the tally of all the source's rows.

const packed = Uint8Array.from(atob(byId("data").textContent), (letter) => letter.charCodeAt(0));
const data = await new Response(
  new Blob([packed]).stream().pipeThrough(new DecompressionStream("deflate")),
).json();
const { kind, columns } = data.projection;
const isMap = kind === "map";
const NONE = -1;

// `where` is SQL that finds the row. `step` is consecutive along a track.
function unpackRow([key, lof, values, isDrawn, flagged, where, step, ...more]) {
  const texts = more.slice(data.facets.length);
  return {
    key,
    lof: Number(lof),
    values: values.map(Number),
    isDrawn,
    flagged,
    where,
    step,
    texts,
    facets: more.slice(0, data.facets.length),
    name: (data.isNamed && texts[0]) || null,
    count: 1,
    problem: null,
    failure: null,
    detail: null,
  };
}

const rows = data.rows.map(unpackRow);
// Neighbours of which only a key, a place and a score are known.
const outsiders = data.outsiders.map(unpackRow);

for (const [at, problem, hint, depth, lof, mend] of data.failures) {
  const [repair, assignment] = mend ?? [];
  rows[at].problem = data.problems[problem];
  rows[at].failure = { hint, depth, lof: Number(lof), repair, assignment };
}
for (const detail of data.details) {
  const neighbors = detail.neighbors.map((at) => rows[at] ?? outsiders[at - rows.length]);
  rows[detail.row].detail = { ...detail, neighbors };
}

// Each entry stands for `count` rows, and is filtered as a row is. Its score is its band's top.
const tally = data.tally.map(([count, problem, band, flagged, ...facets]) => ({
  count,
  flagged,
  facets,
  problem: data.problems?.[problem] ?? null,
  lof: band === NONE ? NaN : (data.stops[band] ?? Infinity),
}));

const total = (some) => some.reduce((sum, each) => sum + each.count, 0);
const isScored = (each) => !Number.isNaN(each.lof);
const titleOf = (row) => row.name ?? visible(row.key);

// The failures that say most come first, and the rows that pass last. Then they go by score.
const LAST = ["outlier", "pile", "missing", "too_few_points", null];
const lateness = (row) => (row.failure?.repair ? -2 : LAST.indexOf(row.problem));
const scoreOf = (row) => (isScored(row) ? Math.min(row.lof, Number.MAX_VALUE) : -1);
rows.sort((a, b) => lateness(a) - lateness(b) || scoreOf(b) - scoreOf(a));
