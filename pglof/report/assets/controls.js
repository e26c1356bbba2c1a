// The filters: by problem or score, by group and region, and by a search.

// A list of more values than this offers those with the most rows.
const MOST_OPTIONS = 3000;

const narrowTo = (at, value) => change({ facets: state.facets.with(at, value) });

function facetOptions(facet, at) {
  const counts = new Map(state.facets[at] === null ? [] : [[state.facets[at], 0]]);
  for (const each of countable(state.show, at))
    counts.set(each.facets[at], (counts.get(each.facets[at]) ?? 0) + each.count);
  counts.delete(NONE);
  const weight = ([value, count]) => (value === state.facets[at] ? Infinity : count);
  const options = [...counts]
    .sort((a, b) => weight(b) - weight(a))
    .slice(0, MOST_OPTIONS)
    .map(([value, count]) => [visible(facet.values[value]).slice(0, 80), value, count])
    .sort((a, b) => collator.compare(a[0], b[0]))
    .map(([text, value, count]) => element("option", { value }, `${text} (${whole(count)})`));
  return [element("option", { value: "" }, `Any ${facet.name}`), ...options];
}

// Gives a function that brings the controls up to date.
function drawControls() {
  const chips = new Map(
    [...SHOWS].map(([show, { isProblem }]) => [
      show,
      button(() => change({ show }), { className: isProblem ? "problem" : "", value: show }),
    ]),
  );
  const lists = data.facets.map((facet, at) =>
    element("select", {
      ariaLabel: facet.name,
      onchange: ({ target }) => narrowTo(at, target.value ? Number(target.value) : null),
    }),
  );
  byId("shows").append(...chips.values());
  byId("facets").append(...lists);
  let typing;
  byId("search").oninput = ({ target }) => {
    clearTimeout(typing);
    typing = setTimeout(() => change({ search: target.value }), 150);
  };
  byId("unfilter").onclick = () => change(unfiltered());

  return (changes) => {
    for (const [show, chip] of chips) {
      const { label, isAlways, needsRows } = SHOWS.get(show);
      const count = needsRows && !marks.size && show !== state.show ? 0 : total(countable(show));
      const text = show === "unusual" ? `${label} ${unusualText()}` : label;
      chip.replaceChildren(`${text} `, element("strong", {}, whole(count)));
      Object.assign(chip, {
        hidden: !(count || isAlways || show === state.show),
        ariaPressed: String(show === state.show),
      });
    }
    lists.forEach((list, at) => {
      list.replaceChildren(...facetOptions(data.facets[at], at));
      list.value = state.facets[at] ?? "";
    });
    if ("search" in changes) byId("search").value = state.search;
    byId("unfilter").hidden =
      state.show === "all" && !state.search && state.facets.every((value) => value === null);
  };
}
