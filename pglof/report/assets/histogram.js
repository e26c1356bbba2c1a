// The histogram of scores, and the slider of the threshold beneath it.

// How many of the stops a score is over.
function bandOf(lof) {
  let [low, high] = [0, data.stops.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    [low, high] = lof > data.stops[middle] ? [middle + 1, high] : [low, middle];
  }
  return low;
}

// Gives a function that draws the scores of some rows, or of some of the tally.
function drawHistogram() {
  const [chart, slider] = [byId("histogram"), byId("threshold")];
  const finite = tally.filter((each) => Number.isFinite(each.lof)).map((each) => bandOf(each.lof));
  const own = data.stops.indexOf(data.scoring.threshold);
  // One wild score must not squeeze all the others into a bar. The end bars hold what lies beyond.
  const [first, last] = extent([
    own - 8,
    own + 8,
    ...finite.flatMap((band) => [band - 1, band]),
  ]).map((at) => clamped(at, 0, data.stops.length - 1));
  const stops = data.stops.slice(first, last + 1);
  const share = (at) => `${(100 * at) / (stops.length - 1)}%`;

  // One stop stands for the report's own rule. For contamination, it is the one that flags most nearly as many.
  const flagged = total(tally.filter((each) => each.flagged));
  const misses = () =>
    stops.map((stop) => Math.abs(total(tally.filter((each) => each.lof > stop)) - flagged));
  const gaps = data.scoring.contamination ? misses() : null;
  const home = gaps ? gaps.indexOf(Math.min(...gaps)) : own - first;
  const move = (at) => change({ threshold: at === home ? null : stops[at] });

  slider.max = stops.length - 1;
  slider.oninput = () => move(slider.valueAsNumber);
  byId("reset").onclick = () => (move(home), slider.focus());
  chart.onpointerdown = chart.onpointermove = (event) => {
    if (event.pointerType !== "mouse" || !event.buttons) return;
    const at = clamped(
      Math.round(
        ((event.clientX - chart.getBoundingClientRect().left) / chart.clientWidth) * slider.max,
      ),
      0,
      slider.max,
    );
    if (at !== slider.valueAsNumber) move(at);
  };

  const digits = stops.length > 110 ? /^1e/ : stops.length > 45 ? /^[125]e/ : /^([1235]|1\.5)e/;
  const isTick = (stop) =>
    data.scoring.isProbability
      ? Math.round(100 * stop) % 20 === 0
      : digits.test(stop.toExponential());
  byId("ticks").append(
    ...stops.flatMap((stop, at) =>
      isTick(stop)
        ? [
            styled(element("span", {}, stop.toLocaleString("en", { notation: "compact" })), {
              left: share(at),
            }),
          ]
        : [],
    ),
  );

  const bars = stops.slice(1).map(() => element("div", {}));
  const line = element("hr", {});
  chart.append(...bars, line);

  return (some) => {
    const [scored, counts, shade] = [some.filter(isScored), bars.map(() => 0), shading()];
    for (const each of scored)
      counts[clamped(bandOf(each.lof) - first - 1, 0, bars.length - 1)] += each.count;
    const most = Math.max(1, ...counts);
    bars.forEach((bar, at) => {
      styled(bar, {
        height: `${(100 * Math.log1p(counts[at])) / Math.log1p(most)}%`,
        background: shade(stops[at + 1]),
      });
      bar.title = `${counted(counts[at], "row")}: ${stops[at]} to ${stops[at + 1]}`;
    });

    const at =
      state.threshold === null ? home : clamped(bandOf(state.threshold) - first, 0, slider.max);
    const [count, infinities] = [
      scored.filter(isUnusual),
      scored.filter((each) => each.lof === Infinity),
    ].map(total);
    Object.assign(slider, { value: at, ariaValueText: unusualText() });
    line.hidden = isByShare();
    line.style.left = share(at);
    byId("rule").textContent =
      `${counted(count, "row")} (${rounded((100 * count) / (total(scored) || 1), 2)}%) ${unusualText()}` +
      (isByShare() && data.isGrouped ? " of their group" : "");
    byId("reset").hidden = state.threshold === null;
    byId("beyond").textContent =
      "Rows by score, on a log scale. A high score need not be wrong: the slider does not change which rows fail the check." +
      (infinities ? ` The last bar holds ${counted(infinities, "score")} beyond the axis.` : "");
  };
}
