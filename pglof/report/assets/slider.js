// The threshold: the stops that it can rest on, and the slider that moves it.

// How many of the stops a score is over.
function bandOf(lof) {
  let [low, high] = [0, data.stops.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = lof > data.stops[middle] ? [middle + 1, high] : [low, middle];
  }
  return low;
}

// The stops around the finite scores, with some room on each side of the report's own threshold.
function stopsInUse() {
  const own = data.stops.indexOf(data.scoring.threshold);
  const bands = tally.filter((each) => Number.isFinite(each.lof)).map((each) => bandOf(each.lof));
  const [lowest, highest] = extent(bands);
  return data.stops.slice(
    Math.max(Math.min(own - 8, lowest - 1), 0),
    Math.max(own + 8, highest) + 1,
  );
}

// The stop that stands for the report's own rule. For contamination, it flags most nearly as many.
function homeAmong(stops) {
  if (!data.scoring.contamination) return stops.indexOf(data.scoring.threshold);
  const counts = new Map();
  for (const { lof, count } of tally) counts.set(lof, (counts.get(lof) ?? 0) + count);
  const bands = [...counts].map(([lof, count]) => ({ lof, count }));
  const flagged = total(tally.filter((each) => each.flagged));
  const misses = stops.map((stop) =>
    Math.abs(total(bands.filter(({ lof }) => lof > stop)) - flagged),
  );
  return misses.indexOf(Math.min(...misses));
}

// Gives a function that brings it up to date, and returns the place of its stop.
function drawSlider(stops) {
  const [slider, chart, home] = [byId("threshold"), byId("histogram"), homeAmong(stops)];
  const move = (at) => change({ threshold: at === home ? null : stops[at] });
  slider.max = stops.length - 1;
  slider.oninput = () => move(slider.valueAsNumber);
  byId("reset").onclick = () => {
    move(home);
    slider.focus();
  };
  // A finger on the histogram is left to scroll the page.
  chart.onpointerdown = chart.onpointermove = (event) => {
    if (event.pointerType !== "mouse" || !event.buttons) return;
    const share = (event.clientX - chart.getBoundingClientRect().left) / chart.clientWidth;
    const at = Math.round(clamped(share, 0, 1) * slider.max);
    if (at !== slider.valueAsNumber) move(at);
  };

  return () => {
    const isHome = state.threshold === null;
    slider.value = isHome ? home : stops.findLastIndex((stop) => stop <= state.threshold);
    slider.ariaValueText = unusualText();
    byId("reset").hidden = isHome;
    return slider.valueAsNumber;
  };
}
