// What is drawn on the figure: the rows, and around the chosen one, what accounts for its problem.

const [X, Y] = [{ field: "x" }, { field: "y" }];
const [REGION, TRACK] = ["#6a3fc4", "#1558a8"];
// A chosen fix has so many on each side of it drawn, and the nearer ones brought into view.
const [TRACK_FIXES, TRACK_FIXES_IN_VIEW] = [60, 12];

const layers = Object.fromEntries(
  [
    "grid",
    "leftOut",
    "dots",
    "region",
    "toRegion",
    "track",
    "links",
    "failing",
    "repair",
    "landing",
    "chosen",
  ].map((name) => [
    name,
    new Bokeh.ColumnDataSource({ data: { x: [], y: [], x0: [], y0: [], color: [], size: [] } }),
  ]),
);

// Each point may have a line to it `from` another, a `color` and a `size`.
function fill(
  name,
  points,
  { from = points, color = points.map(() => INK), size = points.map(() => 0) } = {},
) {
  const column = (some, axis) => Float64Array.from(some, (point) => point[axis]);
  layers[name].data = {
    x: column(points, 0),
    y: column(points, 1),
    x0: column(from, 0),
    y0: column(from, 1),
    color,
    size,
  };
}

function addLayers() {
  const points = (name, style) =>
    figure.scatter(X, Y, { source: layers[name], line_color: null, ...style });
  const lines = (name, style) =>
    figure.segment({ field: "x0" }, { field: "y0" }, X, Y, { source: layers[name], ...style });
  lines("grid", { line_color: "#8794a1", line_alpha: 0.3 });
  points("leftOut", { size: 2.5, fill_color: LEFT_OUT });
  points("dots", { size: { field: "size" }, fill_color: { field: "color" } });
  points("region", { size: 5, fill_color: REGION });
  lines("toRegion", { line_color: REGION, line_dash: "dashed", line_width: 1.5 });
  lines("track", { line_color: TRACK, line_width: 1.5 });
  points("track", { size: 5, fill_color: TRACK });
  lines("links", { line_color: INK, line_alpha: 0.3 });
  points("links", { size: 8, fill_color: null, line_color: INK });
  points("failing", {
    marker: "diamond",
    size: { field: "size" },
    fill_color: { field: "color" },
    line_color: "white",
    line_width: 0.6,
  });
  points("landing", { size: 12, fill_color: "white", line_color: SETTLED, line_width: 2.5 });
  figure.add_layout(
    new Bokeh.Arrow({
      source: layers.repair,
      x_start: { field: "x0" },
      y_start: { field: "y0" },
      x_end: X,
      y_end: Y,
      end: new Bokeh.VeeHead({ size: 14, fill_color: SETTLED, line_color: null }),
      line_color: SETTLED,
      line_width: 2,
    }),
  );
  points("chosen", { size: 20, fill_color: null, line_color: INK, line_width: 2 });
}

// `shown` has the worst rows first, and they must lie on top.
function drawRows(shown) {
  const [isShown, shade] = [new Set(shown), shading()];
  const drawn = shown.filter((row) => row.isDrawn).reverse();
  const [dots, failing] = [drawn.filter((row) => !row.problem), drawn.filter((row) => row.problem)];
  const small = dots.length > 5000 ? 2.5 : 4.5;
  fill("leftOut", positions(drawnRows.filter((row) => !isShown.has(row))));
  fill("dots", positions(dots), {
    color: dots.map((row) => shade(row.lof)),
    size: dots.map((row) => (isUnusual(row) ? small + 3 : small)),
  });
  fill("failing", positions(failing), {
    color: failing.map(failingColor),
    size: failing.map(() => (failing.length > 500 ? 9 : 14)),
  });
}

// The rows that pass and share this row's group and its first levels of regions.
function regionOf(row, depth) {
  const shared = row.facets.slice(0, data.isGrouped + depth);
  if (!shared.length) return [];
  return drawnRows.filter(
    (other) => !other.problem && shared.every((value, at) => other.facets[at] === value),
  );
}

// The unbroken run of fixes around this one, in order of time.
function trackOf(row) {
  if (!(row.step > NONE)) return [];
  const near = new Map(
    rows
      .filter((other) => Math.abs(other.step - row.step) <= TRACK_FIXES)
      .map((each) => [each.step, each]),
  );
  const fixes = [row];
  while (fixes[0].step > 0 && near.has(fixes[0].step - 1))
    fixes.unshift(near.get(fixes[0].step - 1));
  while (near.has(fixes.at(-1).step + 1)) fixes.push(near.get(fixes.at(-1).step + 1));
  return fixes;
}

// The chosen row's neighbours, each with the position of its ring.
let rings = [];

// Gives the positions to bring into view.
function drawChosen(row) {
  const own = row?.isDrawn ? [row.at] : [];
  const fromOwn = (points) => ({ from: points.map(() => own[0]) });
  const beside = (other) => seenFrom(own[0], other.at);
  const landing = row?.failure?.repair ? [positionOf(row.failure.repair)] : [];
  const region = row?.failure?.depth ? regionOf(row, row.failure.depth) : [];
  const toRegion = own.length ? nearestTo(own[0], region, 1) : [];
  const fixes = own.length ? trackOf(row) : [];
  rings = (row?.detail?.neighbors ?? []).map((other) => [other, beside(other)]);
  const links = rings.map(([, point]) => point);

  fill("chosen", own);
  fill("links", links, fromOwn(links));
  fill("landing", landing);
  fill("repair", own.length ? landing : [], own.length ? fromOwn(landing) : {});
  fill("region", positions(region));
  fill("toRegion", toRegion, fromOwn(toRegion));
  fill("track", fixes.map(beside), {
    from: fixes.map((_, at) => beside(fixes[Math.max(at - 1, 0)])),
  });

  const nearFixes = fixes.filter((fix) => Math.abs(fix.step - row.step) <= TRACK_FIXES_IN_VIEW);
  const context = [
    ...links,
    ...toRegion,
    ...bulkOf(region),
    ...(fixes.length > 1 ? nearFixes.map(beside) : []),
  ];
  const centres = [...own, ...landing];
  if (centres.length)
    return [...centres, ...(context.length ? context : nearestTo(centres.at(-1), drawnRows, 20))];
  // A row with no place is shown by the finest of its regions that has other rows.
  const regions = row
    ? row.facets.map((_, at) => regionOf(row, row.facets.length - data.isGrouped - at))
    : [];
  return bulkOf(regions.find((some) => some.length) ?? rows);
}
