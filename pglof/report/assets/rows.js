// The report's data as rows, and the colour of each under a threshold.

const data = JSON.parse(byId("data").textContent);
const { kind, columns } = data.projection;
const isMap = kind === "map";

function unpack(packed) {
  return packed.keys.map((key, at) => ({
    key,
    values: packed.values[at].map(Number),
    drawable: Boolean(packed.drawable[at]),
    lof: Number(packed.lof[at]),
    flagged: Boolean(packed.flagged[at]),
    group: packed.groups[at],
  }));
}

function section({ rows, details, neighbors }) {
  const [found, others] = [unpack(rows), neighbors && unpack(neighbors)];
  details.forEach((detail, at) => {
    found[at].detail = { ...detail, neighbors: detail.neighbors.map((place) => others[place]) };
  });
  return found;
}

const [highest, unscored, sample] = [data.highest, data.unscored, data.sample].map(section);
const listed = [...highest, ...unscored].filter((row) => row.detail);

const COOL = ["#a9c6de", "#7aa6cb", "#4a80b3", "#2a5a8f"];
const HOT = ["#f5a31a", "#ea6a1c", "#cf2a20", "#7f0d33"];
const GREY = "#8d959d";

// `threshold` is null until the reader moves it: under contamination each group has its own.
function styling(threshold) {
  const cut = threshold ?? data.threshold;
  const steps = (count, at) => Array.from({ length: count }, (_, step) => at(step));
  const ordinary = data.probability ? 0 : Math.min(1, cut);
  const cool = steps(COOL.length, (step) => ordinary + ((cut - ordinary) * step) / COOL.length);
  const hot = data.probability
    ? steps(HOT.length, (step) => 1 - (1 - cut) / 3 ** step)
    : [1, 1.5, 2.5, 5].map((times) => cut * times);
  const shade = (colors, starts, lof) => colors[Math.max(0, starts.findLastIndex((s) => lof > s))];
  const isOutlier = (row) => (threshold === null ? row.flagged : row.lof > threshold);
  return {
    threshold: cut,
    isOutlier,
    color(row) {
      if (Number.isNaN(row.lof)) return GREY;
      return isOutlier(row) ? shade(HOT, hot, row.lof) : shade(COOL, cool, row.lof);
    },
    legend: [
      [COOL[0], `\u2264 ${rounded(cool[1], 3)}`],
      [COOL.at(-1), `\u2264 ${rounded(cut, 3)}`],
      ...hot.map((start, at) => [HOT[at], `> ${rounded(start, 3)}`]),
    ],
  };
}
