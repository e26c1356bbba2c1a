// The histogram of all scores, and the threshold that slides over it.

async function drawHistogram(onMove) {
  const { edges, counts, stops, over, infinite } = data.histogram;
  const [low, high] = [edges[0], edges.at(-1)];
  const along = data.probability ? (score) => score : (score) => Math.log(Math.max(score, low));
  const share = (score) => (along(score) - along(low)) / (along(high) - along(low));
  const [floor, ceiling] = [0.5, 2 * Math.max(10, ...counts)];
  const figure = newFigure({
    tools: [], x_axis_type: data.probability ? "linear" : "log", y_axis_type: "log",
    x_range: [low, high], y_range: [floor, ceiling],
    min_border_left: 44, min_border_right: 12, min_border_top: 4, min_border_bottom: 26,
  });
  const label = (axis, ticks) => {
    const short = (tick) => tick.toLocaleString("en", { notation: "compact" });
    axis.ticker = new Bokeh.FixedTicker({ ticks });
    axis.major_label_overrides = new Map(ticks.map((tick) => [tick, short(tick)]));
  };
  const powers = Array.from({ length: 11 }, (_, at) => 10 ** (at - 1));
  const between = high / low > 500 ? [1] : high / low > 12 ? [1, 2, 5] : [1, 1.5, 2, 3, 5];
  label(figure.yaxes[0], powers.filter((tick) => floor < tick && tick <= ceiling / 1.5));
  const round = powers.flatMap((power) => between.map((times) => times * power));
  if (!data.probability) label(figure.xaxes[0], round.filter((tick) => low <= tick && tick <= high));
  figure.xgrids[0].visible = false;

  const filled = counts.flatMap((count, at) => (count ? [at] : []));
  const shape = {
    left: filled.map((at) => edges[at]),
    right: filled.map((at) => edges[at + 1]),
    top: filled.map((at) => counts[at]),
  };
  const bars = new Bokeh.ColumnDataSource({ data: { ...shape, color: filled.map(() => GREY) } });
  figure.quad({
    source: bars, left: { field: "left" }, right: { field: "right" }, top: { field: "top" },
    bottom: floor, fill_color: { field: "color" }, line_color: "white", line_width: 0.5,
  });
  await Bokeh.Plotting.show(figure, byId("histogram"));

  // The threshold rests only on stops, for which the count of rows over it is known exactly.
  const [slider, first] = [byId("threshold"), stops.indexOf(data.threshold)];
  let stop = first;
  const move = (to) => onMove(stops[(stop = Math.min(Math.max(to, 0), stops.length - 1))]);
  slider.oninput = () => {
    const gaps = stops.map((score) => Math.abs(share(score) - slider.valueAsNumber));
    move(gaps.indexOf(Math.min(...gaps)));
  };
  slider.onkeydown = (event) => {
    const step = {
      ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1,
      PageDown: -10, PageUp: 10, Home: -Infinity, End: Infinity,
    }[event.key];
    if (!step) return;
    event.preventDefault();
    move(stop + step);
  };
  byId("reset").onclick = () => {
    stop = first;
    onMove(null);
    slider.focus();
  };
  byId("beyond").textContent = "Rows by score. Drag the line, or use the arrow keys."
    + (infinite ? ` The last bar holds ${counted(infinite, "infinite score")}.` : "");

  return {
    restyle(style, moved) {
      const byShare = data.contamination && !moved;
      const count = byShare ? data.totals.outliers : over[stop];
      const percent = rounded((100 * count) / (data.totals.scored || 1), 2);
      const rule = byShare
        ? `flagged by contamination = ${data.contamination}` : `over ${rounded(style.threshold, 6)}`;
      slider.value = share(style.threshold);
      slider.ariaValueText = rounded(style.threshold, 6);
      byId("outliers").textContent = whole(count);
      byId("rule").textContent = `${counted(count, "row")} (${percent}%) ${rule}`;
      byId("reset").hidden = !moved;
      const color = filled.map((at) => {
        const lof = (edges[at] + edges[at + 1]) / 2;
        return style.color({ lof, flagged: lof > style.threshold });
      });
      bars.data = { ...shape, color };
    },
  };
}
