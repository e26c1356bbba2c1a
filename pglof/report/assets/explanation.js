// The part of the panel that says why a row has its score, and lists its neighbours.

function explanation(row) {
  if (!row.detail) {
    const call = isScored(row) && explainingSql(row);
    return call
      ? [
          quiet("This file does not hold its neighbours. To see them, run:"),
          element("code", {}, call),
        ]
      : [];
  }
  const { summary, contributions, neighbors, distances, copies, unlisted } = row.detail;
  const table = (id, titles, lines) =>
    element(
      "table",
      { id },
      element(
        "thead",
        {},
        element(
          "tr",
          {},
          ...titles.map((title, at) =>
            element("th", { scope: "col", className: at ? "number" : "" }, title),
          ),
        ),
      ),
      element("tbody", {}, ...lines),
    );
  // A value is compared with its neighbours', so they are listed with theirs.
  const values = FIELDS.texts.filter(({ title }) => title === data.options.value_column);
  return [
    element("p", { id: "summary" }, summary),
    data.scoring.hasReach &&
      neighbors.length &&
      quiet(
        "Reach is the mean distance to the neighbours, where none counts as nearer than its own farthest neighbour.",
      ),
    contributions.length &&
      table(
        "contributions",
        ["column", "share of the distance", ""],
        contributions.map(([name, value]) =>
          element(
            "tr",
            {},
            cell(name),
            cell(element("meter", { value })),
            cell(`${Math.round(100 * value)}%`, true),
          ),
        ),
      ),
    neighbors.length &&
      table(
        "neighbors",
        ["neighbour", ...values.map(({ title }) => title), "distance", "rows", "score"],
        neighbors.map((other, at) =>
          element(
            "tr",
            { onclick: () => change({ row: other }, true) },
            cell(
              button(
                null,
                { className: "link", title: visible(other.key) },
                userText(other.name ?? other.key),
              ),
            ),
            ...values.map((field) => cell(field.shown(other), true)),
            cell(distanceText(distances[at]), true),
            cell(whole(copies[at]), true),
            cell(scoreText(other.lof), true),
          ),
        ),
      ),
    unlisted && quiet(`And ${counted(unlisted, "farther location")}.`),
  ];
}
