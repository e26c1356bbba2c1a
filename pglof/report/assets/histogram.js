// The histogram of scores. It has a bar between each two stops. The end bars hold what is beyond.

function isTick(stop, stopCount) {
  if (data.scoring.isProbability) return Math.round(100 * stop) % 20 === 0;
  const firstDigits = stopCount > 110 ? [1] : stopCount > 45 ? [1, 2, 5] : [1, 1.5, 2, 3, 5];
  return firstDigits.includes(parseFloat(stop.toExponential().split("e")[0]));
}

function describeScores(scored) {
  const count = total(scored.filter(isUnusual));
  const percent = rounded((100 * count) / (total(scored) || 1), 2);
  const among = isByShare() && data.isGrouped ? " of their group" : "";
  byId("rule").textContent = `${counted(count, "row")} (${percent}%) ${unusualText()}${among}`;
  const beyond = total(scored.filter((each) => each.lof === Infinity));
  byId("beyond").textContent = beyond
    ? `The last bar holds ${counted(beyond, "score")} beyond the axis.`
    : "";
}

// Gives a function that draws the scores of some rows, or of some of the tally.
function drawHistogram() {
  const stops = stopsInUse();
  const [firstBand, updateSlider] = [data.stops.indexOf(stops[0]) + 1, drawSlider(stops)];
  const left = (at) => `${(100 * at) / (stops.length - 1)}%`;
  for (const [at, stop] of stops.entries()) {
    const tick = element("span", {}, stop.toLocaleString("en", { notation: "compact" }));
    if (isTick(stop, stops.length)) byId("ticks").append(styled(tick, { left: left(at) }));
  }
  const [bars, line] = [stops.slice(1).map(() => element("div", {})), element("hr", {})];
  byId("histogram").append(...bars, line);

  return (some) => {
    const [scored, counts, shade] = [some.filter(isScored), bars.map(() => 0), shading()];
    for (const { lof, count } of scored) {
      counts[clamped(bandOf(lof) - firstBand, 0, bars.length - 1)] += count;
    }
    const tallest = Math.log1p(Math.max(1, ...counts));
    bars.forEach((bar, at) => {
      bar.style.height = `${(100 * Math.log1p(counts[at])) / tallest}%`;
      bar.style.background = shade(stops[at + 1]);
      bar.title = `${counted(counts[at], "row")}: ${stops[at]} to ${stops[at + 1]}`;
    });
    line.style.left = left(updateSlider());
    line.hidden = isByShare();
    describeScores(scored);
  };
}
