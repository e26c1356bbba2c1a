// The panel about the chosen row: its problem, the reader's decision, and its values.

const quiet = (text) => element("p", { className: "quiet" }, text);

// `step` moves the choice along the table.
function showDetail(row, step) {
  const panel = byId("detail");
  const focused = panel.contains(document.activeElement) && document.activeElement.id;
  panel.replaceChildren(
    ...(row ? [heading(row, step), ...verdict(row), factsOf(row), ...explanation(row)] : []).filter(
      Boolean,
    ),
  );
  panel.scrollTop = 0;
  if (focused !== false) (byId(focused) ?? byId("next"))?.focus({ preventScroll: true });
}

function heading(row, step) {
  const key = element(
    "span",
    { className: row.name ? "quiet" : "" },
    `${data.key} `,
    userText(row.key),
  );
  return element(
    "div",
    { className: "bar" },
    element("h2", {}, row.name && userText(row.name), row.name && " ", key),
    element(
      "div",
      { className: "buttons" },
      button(() => change({ row }, true), { id: "approach" }, "Go to it"),
      button(() => step(-1), { id: "previous", ariaLabel: "Previous row" }, "\u2191"),
      button(() => step(1), { id: "next", ariaLabel: "Next row" }, "\u2193"),
    ),
  );
}

function verdict(row) {
  if (!row.where)
    return [
      quiet(
        data.hasBaseline ? "A row of the baseline." : "This file holds it only as a neighbour.",
      ),
    ];
  const decide = (decision, label) =>
    button(
      () => toggleMark(row, decision),
      { id: decision, ariaPressed: String(marks.get(row) === decision) },
      label,
    );
  const { hint, lof } = row.failure ?? {};
  // A check counts a pile as one row, and leaves out those at (0, 0).
  const ownScore =
    row.problem === "outlier" && scoreText(lof) !== scoreText(row.lof)
      ? ` (in the check, it scores ${scoreText(lof)})`
      : "";
  return [
    row.problem
      ? element(
          "p",
          { className: "hint" },
          element("strong", {}, `${row.problem}: `),
          hint,
          ownScore,
        )
      : data.problems && quiet("It passes the check."),
    element(
      "div",
      { className: "buttons" },
      decide(ACCEPT, "Accept as it is"),
      decide(REPAIR, hasUpdate(row) ? "Repair" : "Repair by hand"),
    ),
    row.failure && quiet(keyToMap(row)),
  ];
}

function keyToMap(row) {
  const { repair } = row.failure;
  // Any other hint has the repair in it.
  const where =
    repair && row.problem === "jump" ? `, at (${repair.map(coordinateText).join(", ")})` : "";
  return [
    layers.track.data.x.length > 1 && "The blue line is its track.",
    repair && `The repair lands in the green ring${where}.`,
    layers.region.data.x.length && "The purple dots are of its region.",
  ]
    .filter(Boolean)
    .join(" ");
}

function factsOf(row) {
  const value = (field) =>
    field.facet === undefined
      ? field.shown(row)
      : button(
          () => narrowTo(field.facet, row.facets[field.facet]),
          { className: "link", title: "Show only these rows" },
          field.shown(row),
        );
  return element(
    "dl",
    { id: "facts" },
    ...[...FIELDS.score, ...(row.where ? facts : FIELDS.coordinates)].flatMap((field) => [
      element("dt", {}, field.title),
      element("dd", {}, value(field)),
    ]),
  );
}
