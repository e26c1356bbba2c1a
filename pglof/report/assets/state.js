// What the reader has chosen, which lives in the URL.

const unfiltered = () => ({ show: "all", search: "", facets: data.facets.map(() => null) });
// `threshold` is null for the report's own rule, and `row` for the first that is listed.
const state = { ...unfiltered(), threshold: null, row: null };

let onChange;
let pendingWrite;

// `approach` has the map go to the chosen row.
function change(changes, approach = false) {
  Object.assign(state, changes);
  onChange(changes, approach);
  // Browsers refuse a rapid run of new URLs, such as a held key would make.
  clearTimeout(pendingWrite);
  pendingWrite = setTimeout(writeUrl, 100);
}

const facetName = (at) => `in.${data.facets[at].name}`;
const namesakes = (key) => [...rows, ...outsiders].filter((row) => visible(row.key) === key);

function writeUrl() {
  const { threshold, show, search, facets, row } = state;
  const key = row && visible(row.key);
  const parameters = [
    ["threshold", threshold],
    ["show", show === "all" ? null : show],
    ["search", search || null],
    ...facets.map((value, at) => [
      facetName(at),
      value === null ? null : visible(data.facets[at].values[value]),
    ]),
    ["row", key],
    ["nth", (row && namesakes(key).indexOf(row)) || null],
  ];
  history.replaceState(
    null,
    "",
    `#${new URLSearchParams(parameters.filter(([, value]) => value !== null))}`,
  );
}

// Whatever this file does not have is left out.
function readUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const threshold = parseFloat(parameters.get("threshold"));
  const valueOf = ({ values }, at) =>
    values.findIndex((value) => visible(value) === parameters.get(facetName(at)));
  return {
    threshold: data.stops.findLast((stop) => stop <= threshold) ?? null,
    show: SHOWS.has(parameters.get("show")) ? parameters.get("show") : "all",
    search: parameters.get("search") ?? "",
    facets: data.facets.map(valueOf).map((value) => (value === NONE ? null : value)),
    row: namesakes(parameters.get("row"))[Number(parameters.get("nth"))] ?? null,
  };
}
