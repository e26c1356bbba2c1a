// The figure, and the part of it that is in view.

const FONT = "system-ui, sans-serif";
const ranges = [0, 1].map(() => new Bokeh.Range1d({ start: -1, end: 1 }));
const wheel = new Bokeh.WheelZoomTool({ speed: 1 / 300 });
const figure = Bokeh.Plotting.figure({
  x_range: ranges[0],
  y_range: ranges[1],
  tools: ["pan", wheel],
  // While it is dragged, a layer of more points than this is thinned.
  lod_threshold: 8000,
  sizing_mode: "stretch_both",
  toolbar_location: null,
  outline_line_color: null,
  background_fill_color: null,
  border_fill_color: null,
  ...(isMap && { x_axis_type: null, y_axis_type: null, min_border: 0 }),
});
figure.toolbar.active_scroll = wheel;
[...figure.xaxes, ...figure.yaxes].forEach((axis, at) =>
  axis.setv({
    // A bare string that is wrapped in dollar signs would be read as TeX.
    axis_label: new Bokeh.PlainText({ text: data.projection.axes[at] }),
    axis_line_color: "#c5ced7",
    major_tick_line_color: "#c5ced7",
    minor_tick_line_color: null,
    major_tick_in: 0,
    major_label_text_font: FONT,
    major_label_text_color: "#566370",
    axis_label_text_font: FONT,
    axis_label_text_font_style: "normal",
  }),
);
for (const grid of [...figure.xgrids, ...figure.ygrids]) grid.grid_line_color = "#edf0f3";

const extents = (points) => [0, 1].map((axis) => extent(points.map((point) => point[axis])));
const [wide, high] = extents(bulkOf(rows)).map(span);
// Distances are drawn true, unless the columns are in units that make that a thin strip.
const isTrue =
  isMap || (kind !== "line" && !data.options.scale && wide < 5 * high && high < 5 * wide);

let view;
const middles = () => ranges.map((range) => (range.start + range.end) / 2);
const spans = () => ranges.map((range) => range.end - range.start);
// A hidden or tiny window has a frame of no size, which would make the ranges NaN for good.
const frameSize = () =>
  [view.frame.bbox.width, view.frame.bbox.height].map((pixels) => Math.max(pixels, 1));
const onScreen = ([x, y]) => [view.frame.x_scale.compute(x), view.frame.y_scale.compute(y)];
const isInView = (point) =>
  ranges.every((range, axis) => range.start <= point[axis] && point[axis] <= range.end);
const metresPerPixel = () =>
  (spans()[0] / frameSize()[0]) * METRES_PER_DEGREE * Math.cos(latitudeAt(middles()[1]) / RADIAN);

function look(middle, least) {
  const size = frameSize();
  const perPixel = Math.max(least[0] / size[0], least[1] / size[1]);
  ranges.forEach((range, axis) => {
    const half = (isTrue ? perPixel * size[axis] : least[axis]) / 2;
    range.setv({ start: middle[axis] - half, end: middle[axis] + half });
  });
}

function fit(points, margin = 1.12) {
  if (!points.length) return;
  const box = extents(points);
  const ofPoint = (ends) => (isMap ? 0.005 : Math.abs(ends[0]) * 1e-3 || 1);
  const isPoint = !span(box[0]) && !span(box[1]);
  const least = box.map((ends) => span(ends) || (isTrue && !isPoint ? 0 : ofPoint(ends)));
  look(
    box.map(([low, high]) => (low + high) / 2),
    least.map((each) => margin * each),
  );
}

const zoom = (times) =>
  look(
    middles(),
    spans().map((each) => each * times),
  );
const pan = (...shares) =>
  look(
    middles().map((middle, axis) => middle + shares[axis] * spans()[axis]),
    spans(),
  );

const MAP_KEYS = {
  ArrowLeft: () => pan(-0.2, 0),
  ArrowRight: () => pan(0.2, 0),
  ArrowUp: () => pan(0, 0.2),
  ArrowDown: () => pan(0, -0.2),
  "+": () => zoom(0.5),
  "=": () => zoom(0.5),
  "-": () => zoom(2),
};

// `onMove` is called at most once a frame.
async function showFigure(onMove) {
  view = await Bokeh.Plotting.show(figure, byId("plot"));
  await view.ready;
  look([0, isMap ? 30 : 0], isMap ? [360, 0] : [2, 2]);
  // A swipe up or down scrolls the page. One that starts sideways pans, and two fingers zoom.
  view.canvas.events_el.style.touchAction = "pan-y";
  byId("zoom-in").onclick = MAP_KEYS["+"];
  byId("zoom-out").onclick = MAP_KEYS["-"];
  byId("canvas").onkeydown = (event) => {
    if (!MAP_KEYS[event.key] || hasModifier(event)) return;
    event.preventDefault();
    MAP_KEYS[event.key]();
  };

  let frame;
  const moved = () => {
    cancelAnimationFrame(frame);
    frame = requestAnimationFrame(onMove);
  };
  // A new size keeps the middle and the width in view, and the scale true.
  const resized = () => (isTrue && look(middles(), [spans()[0], 0]), moved());
  for (const range of ranges) range.change.connect(moved);
  for (const size of ["inner_width", "inner_height"])
    figure.properties[size].change.connect(resized);
  moved();
}
