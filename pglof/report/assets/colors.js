// A row's colour, and the legend that is made from the same bands.

const INK = "#1c2733";
const [FAILS, SETTLED, NO_SCORE, LEFT_OUT] = ["#c2185b", "#1b8a5a", "#8d959d", "#d9dee3"];
const SHADES = ["#7fa8cc", "#f2b632", "#e8862a", "#b8561a", "#6b3410"];

// The scores over which each warmer shade starts. Under contamination, they go by the default
// threshold, as the groups have no cut-off in common.
function shadeStarts() {
  const cut = threshold();
  if (data.scoring.isProbability)
    return [0, 1, 2, 3].map((step) => Number((1 - (1 - cut) / 3 ** step).toFixed(6)));
  return [...new Set([1, 1.5, 2.5, 5].map((times) => Number((cut * times).toPrecision(6))))];
}

// Gives a function from a score to its colour.
function shading() {
  if (!data.scoring) return () => SHADES[0];
  const starts = shadeStarts();
  return (lof) =>
    Number.isNaN(lof) ? NO_SCORE : SHADES[starts.findLastIndex((start) => lof > start) + 1];
}

const failingColor = (row) => (marks.has(row) ? SETTLED : FAILS);
const dot = (background, shape = "") =>
  styled(element("span", { className: `dot ${shape}` }), { background });
const symbolOf = (row) =>
  row.problem ? dot(failingColor(row), "diamond") : dot(shading()(row.lof));

function drawLegend(shown) {
  const entry = (symbol, text) => element("span", {}, symbol, text);
  const starts = data.scoring ? shadeStarts() : [];
  byId("legend").replaceChildren(
    ...[
      data.problems && entry(dot(FAILS, "diamond"), "fails the check"),
      shown.some((row) => row.problem && marks.has(row)) &&
        entry(dot(SETTLED, "diamond"), "settled"),
      entry(dot(SHADES[0]), data.scoring ? `score \u2264 ${starts[0]}` : "passes"),
      ...starts.map((start, at) => entry(dot(SHADES[at + 1]), `> ${start}`)),
      data.scoring &&
        shown.some((row) => !row.problem && !isScored(row)) &&
        entry(dot(NO_SCORE), "no score"),
      isByShare() && entry(null, `large: ${unusualText()}`),
    ]
      .filter(Boolean)
      .flatMap((each) => [each, " "]),
  );
}
