// The map or scatter plot: rows, countries, and the chosen row's neighbours.

const FONT = "system-ui, sans-serif";
const INK = "#1c2733";

function newFigure(options) {
  const figure = Bokeh.Plotting.figure({
    sizing_mode: "stretch_both", toolbar_location: null, outline_line_color: null, ...options,
  });
  for (const axis of [...figure.xaxes, ...figure.yaxes]) {
    axis.setv({
      axis_line_color: "#c5ced7", major_tick_line_color: "#c5ced7", minor_tick_line_color: null,
      major_tick_in: 0, major_label_text_font: FONT, major_label_text_color: "#5b6876",
      axis_label_text_font: FONT, axis_label_text_font_style: "normal",
    });
  }
  for (const grid of [...figure.xgrids, ...figure.ygrids]) grid.grid_line_color = "#edf0f3";
  return figure;
}

function extent(values) {
  if (!values.length) return [-1, 1];
  return values.reduce(([lo, hi], v) => [Math.min(lo, v), Math.max(hi, v)], [Infinity, -Infinity]);
}

const span = ([lo, hi]) => hi - lo;
const wrapped = (longitude, middle) => longitude - 360 * Math.round((longitude - middle) / 360);

// A function from a row to its [x, y].
function positions(rows) {
  if (isMap) {
    // Rows on both sides of the antimeridian are drawn together, if that at least halves the map.
    const width = (middle) => span(extent(rows.map((row) => wrapped(row.values[1], middle))));
    const middle = width(180) < width(0) / 2 ? 180 : 0;
    return (row) => [wrapped(row.values[1], middle), row.values[0]];
  }
  if (kind !== "line") return (row) => row.values.slice(0, 2);
  const top = 1.1 * extent([1, ...rows.map((row) => row.lof).filter(Number.isFinite)])[1];
  return (row) => [row.values[0], Math.min(row.lof || 0, top)];
}

function drawCountries(figure) {
  const outlines = { xs: [], ys: [] };
  for (const ring of JSON.parse(byId("countries").textContent).rings) {
    const [xs, ys] = [0, 1].map((axis) => {
      let sum = 0;
      const steps = ring.filter((_, at) => at % 2 === axis);
      return Float64Array.from(steps, (step) => (sum += step) / 100);
    });
    for (const turn of [-360, 0, 360]) {
      outlines.xs.push(xs.map((x) => x + turn));
      outlines.ys.push(ys);
    }
  }
  figure.patches({ field: "xs" }, { field: "ys" }, {
    source: new Bokeh.ColumnDataSource({ data: outlines }),
    fill_color: "#fdfdfb", line_color: "#bcc5cd", line_width: 0.7, line_join: "round",
  });
}

async function drawPlot(onChoose) {
  // Drawn from the lowest score up, so that outliers lie on top.
  const rows = [...unscored, ...sample, ...highest.toReversed()].filter((row) => row.drawable);
  const position = positions(rows);
  const points = rows.map(position);
  const ranges = [0, 1].map(() => new Bokeh.Range1d({ start: -1, end: 1 }));
  const wheel = new Bokeh.WheelZoomTool({ speed: 1 / 300 });
  const figure = newFigure({
    x_range: ranges[0], y_range: ranges[1], tools: ["pan", wheel], lod_threshold: null,
    ...(isMap && {
      x_axis_type: null, y_axis_type: null, min_border: 0, background_fill_color: "#e6eef4",
    }),
  });
  figure.toolbar.active_scroll = wheel;
  if (isMap) drawCountries(figure);
  [...figure.xaxes, ...figure.yaxes].forEach((axis, at) => {
    // A bare string that is wrapped in dollar signs would be read as TeX.
    axis.axis_label = new Bokeh.PlainText({ text: data.projection.axes[at] });
  });

  const empty = (...names) =>
    new Bokeh.ColumnDataSource({ data: Object.fromEntries(names.map((name) => [name, []])) });
  const [dots, links, chosen] = [empty("x", "y", "color", "size"), empty("x0", "y0", "x", "y"), empty("x", "y")];
  const [x, y] = [{ field: "x" }, { field: "y" }];
  figure.scatter(x, y, {
    source: dots, size: { field: "size" }, fill_color: { field: "color" }, line_color: null,
  });
  figure.segment({ field: "x0" }, { field: "y0" }, x, y, {
    source: links, line_color: INK, line_alpha: 0.4,
  });
  figure.scatter(x, y, { source: links, size: 8, fill_color: null, line_color: INK });
  figure.scatter(x, y, { source: chosen, size: 16, fill_color: null, line_color: INK, line_width: 2 });
  const view = await Bokeh.Plotting.show(figure, byId("plot"));
  await view.ready;

  const extents = (some) => [0, 1].map((axis) => extent(some.map((point) => point[axis])));
  const [wide, high] = extents(points).map(span);
  // Distances are drawn true, unless the columns are in units that make that a thin strip.
  const isTrue = isMap || (kind !== "line" && !data.options.scale && wide < 5 * high && high < 5 * wide);

  function look(middles, spans) {
    // A hidden or tiny window has a frame of no size, which would make the ranges NaN for good.
    const [width, height] = [view.frame.bbox.width, view.frame.bbox.height].map((n) => Math.max(n, 1));
    if (isTrue) {
      const shrink = isMap && spans[0] < 120 ? Math.max(0.2, Math.cos((middles[1] * Math.PI) / 180)) : 1;
      const perPixel = Math.max((spans[0] * shrink) / width, spans[1] / height);
      spans = [(perPixel * width) / shrink, perPixel * height];
    }
    ranges.forEach((range, axis) =>
      range.setv({ start: middles[axis] - spans[axis] / 2, end: middles[axis] + spans[axis] / 2 }));
  }

  function fit(some, margin) {
    const box = extents(some);
    const least = (ends) => (isMap ? 1e-4 : Math.abs(ends[0]) * 1e-3 || 1);
    look(box.map(([lo, hi]) => (lo + hi) / 2), box.map((ends) => margin * (span(ends) || least(ends))));
  }

  const zoom = (times) =>
    look(ranges.map((r) => (r.start + r.end) / 2), ranges.map((r) => (r.end - r.start) * times));
  const fitAll = () => fit(isMap && !points.length ? [[-180, -60], [180, 80]] : points, 1.1);
  byId("zoom-in").onclick = () => zoom(0.5);
  byId("zoom-out").onclick = () => zoom(2);
  byId("zoom-all").onclick = fitAll;
  fitAll();
  // A new size keeps the middle and the width in view, and the scale true.
  figure.properties.inner_width.change.connect(keepTrue);
  figure.properties.inner_height.change.connect(keepTrue);
  function keepTrue() {
    if (isTrue) look(ranges.map((r) => (r.start + r.end) / 2), [ranges[0].end - ranges[0].start, 0]);
  }

  let style;
  function rowAt(event) {
    const corner = byId("plot").getBoundingClientRect();
    const [left, top] = [event.clientX - corner.left, event.clientY - corner.top];
    const { x_scale, y_scale, bbox } = view.frame;
    let [best, nearest] = [undefined, bbox.contains(left, top) ? 10 : -Infinity];
    points.forEach(([x, y], at) => {
      // An outlier wins over the small dots around it.
      const gap = Math.hypot(x_scale.compute(x) - left, y_scale.compute(y) - top)
        - (style.isOutlier(rows[at]) ? 4 : 0);
      if (gap <= nearest) [best, nearest] = [rows[at], gap];
    });
    return [best, left, top, corner.width];
  }

  let pressed;
  const [holder, tip] = [byId("plot"), byId("tip")];
  holder.addEventListener("pointerdown", (event) => (pressed = event), true);
  holder.addEventListener("pointerup", (event) => {
    const moved = Math.hypot(event.clientX - pressed?.clientX, event.clientY - pressed?.clientY);
    const [row] = moved < 4 ? rowAt(event) : [];
    if (row) onChoose(row);
  }, true);
  holder.addEventListener("pointerleave", () => (tip.hidden = true));
  holder.addEventListener("pointermove", (event) => {
    const [row, left, top, width] = event.buttons ? [] : rowAt(event);
    tip.hidden = !row;
    if (!row) return;
    tip.textContent = `${row.key}: ${scoreText(row.lof)}`;
    tip.style.inset = left < width / 2
      ? `${top - 12}px auto auto ${left + 14}px` : `${top - 12}px ${width - left + 14}px auto auto`;
  }, true);

  const [xs, ys] = [0, 1].map((axis) => Float64Array.from(points, (point) => point[axis]));
  const small = rows.length > 5000 ? 2.5 : 5;
  return {
    view, dots, links,
    restyle(next) {
      style = next;
      const color = rows.map(style.color);
      const size = color.map((each) => (HOT.includes(each) ? small + 3 + HOT.indexOf(each) : small));
      dots.data = { x: xs, y: ys, color, size };
      byId("legend").replaceChildren(
        "score", ...style.legend.flatMap(([color, text]) => [" ", element("span", {}, dot(color), text)]));
    },
    choose(row, approach) {
      const own = row.drawable ? [position(row)] : [];
      const others = (row.detail?.neighbors ?? []).map(position)
        .map(([x, y]) => [isMap ? wrapped(x, own[0][0]) : x, y]);
      const column = (some, axis) => some.map((point) => point[axis]);
      const from = others.map(() => own[0]);
      chosen.data = { x: column(own, 0), y: column(own, 1) };
      links.data = { x0: column(from, 0), y0: column(from, 1), x: column(others, 0), y: column(others, 1) };
      if (approach && own.length) fit([...own, ...others], 1.8);
    },
  };
}
