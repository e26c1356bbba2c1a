// Which rows the filters let through, and how many of all the source's rows that is.

const isByShare = () => state.threshold === null && Boolean(data.scoring?.contamination);
const threshold = () => state.threshold ?? data.scoring?.threshold;
const isUnusual = (each) => (isByShare() ? Boolean(each.flagged) : each.lof > threshold());
const unusualText = () =>
  isByShare()
    ? `in the top ${rounded(100 * data.scoring.contamination, 6)}%`
    : `over ${threshold()}`;

// `needsRows` is for what the tally does not know. `isAlways` offers it even where no row fits.
const SHOWS = new Map([
  ["all", { label: () => "All", fits: () => true, isAlways: true }],
  ...(data.problems
    ? [
        [
          "failing",
          { label: () => "Failing", fits: (each) => each.problem, isProblem: true, isAlways: true },
        ],
        ...data.problems.map((name) => [
          name,
          { label: () => name, fits: (each) => each.problem === name, isProblem: true },
        ]),
      ]
    : []),
  ...(data.scoring
    ? [
        ["unusual", { label: () => `Score ${unusualText()}`, fits: isUnusual, isAlways: true }],
        ["unscored", { label: () => "No score", fits: (each) => !isScored(each) }],
      ]
    : []),
  [
    "open",
    {
      label: () => "Still to settle",
      fits: (row) => row.problem && !marks.has(row),
      needsRows: true,
    },
  ],
  ["marked", { label: () => "Marked", fits: (row) => marks.has(row), needsRows: true }],
]);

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
