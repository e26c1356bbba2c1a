// Which rows the filters let through, and how many of all the source's rows that is.

const isByShare = () => state.threshold === null && Boolean(data.scoring?.contamination);
const threshold = () => state.threshold ?? data.scoring?.threshold;
const isUnusual = (each) => (isByShare() ? Boolean(each.flagged) : each.lof > threshold());
const unusualText = () =>
  isByShare()
    ? `in the top ${rounded(100 * data.scoring.contamination, 6)}%`
    : `over ${threshold()}`;

// Which rows can be asked for. One that `isAlways` offered stays even where no row fits.
const SHOWS = new Map();
const offerShow = (show, label, fits, more) => SHOWS.set(show, { label, fits, ...more });
const fails = (each) => Boolean(each.problem);
const has = (problem) => (each) => each.problem === problem;
const isUnscored = (each) => !isScored(each);
const isOpen = (row) => fails(row) && !marks.has(row);

offerShow("all", "All", () => true, { isAlways: true });
if (data.problems) {
  offerShow("failing", "Failing", fails, { isAlways: true, isProblem: true });
  for (const name of data.problems) offerShow(name, name, has(name), { isProblem: true });
}
if (data.scoring) {
  offerShow("unusual", "Score", isUnusual, { isAlways: true });
  offerShow("unscored", "No score", isUnscored);
}
// The tally knows nothing of marks.
offerShow("open", "Still to settle", isOpen, { needsRows: true });
offerShow("marked", "Marked", (row) => marks.has(row), { needsRows: true });

// Letter case and accents make no difference to a search.
const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const searched = (row) => (row.searched ??= folded([row.key, ...row.texts].join("\n")));

// A test of rows or of tally entries. The filter of one facet, by its place, can be left out.
function passing(show = state.show, leftOut = NONE) {
  const words = folded(state.search).split(/\s+/).filter(Boolean);
  const facets = [...state.facets.entries()].filter(
    ([at, value]) => value !== null && at !== leftOut,
  );
  const { fits } = SHOWS.get(show);
  return (each) =>
    fits(each) &&
    facets.every(([at, value]) => each.facets[at] === value) &&
    words.every((word) => searched(each).includes(word));
}

// A row whose key or name is just what was searched for comes before those that only contain it.
function shownRows() {
  const [shown, wanted] = [rows.filter(passing()), folded(state.search).trim()];
  const isExact = (row) => searched(row).split("\n", 2).includes(wanted);
  return wanted ? [...shown.filter(isExact), ...shown.filter((row) => !isExact(row))] : shown;
}

// What to count: the tally, which covers the whole source, wherever it can answer.
const countable = (show = state.show, leftOut = NONE) =>
  (state.search.trim() || SHOWS.get(show).needsRows ? rows : tally).filter(passing(show, leftOut));
