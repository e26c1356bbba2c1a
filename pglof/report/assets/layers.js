// The layers of the figure, from the lowest up, and the rows on them.

const [X, Y] = [{ field: "x" }, { field: "y" }];
const [REGION, TRACK] = ["#6a3fc4", "#1558a8"];

const layers = Object.fromEntries(
  [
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
