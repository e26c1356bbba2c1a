// The panel about the chosen row: its hint, its explanation and its neighbours.

function showDetail(row) {
  const heading = (name, value) =>
    element("h2", {}, element("span", { className: "quiet" }, name), " ", value);
  const where = columns.map((name, axis) => `${name} ${coordinateText(row.values[axis])}`);
  if (data.partition) where.push(`${data.partition}: ${row.group}`);
  byId("detail").replaceChildren(
    element("div", { className: "bar" },
      heading(data.key, row.key), heading("score", scoreText(row.lof))),
    element("p", { className: "quiet" }, where.join(" \u00b7 ")),
    ...(row.detail ? explanation(row.detail) : howToExplain(row)),
  );
  byId("detail").scrollTop = 0;
}

function explanation({ problem, hint, summary, contributions, neighbors, distances, copies, unlisted }) {
  const table = (id, titles, lines) => element("table", { id },
    element("thead", {}, element("tr", {}, ...titles.map((title, at) =>
      element("th", { scope: "col", className: at ? "number" : "" }, title)))),
    element("tbody", {}, ...lines.map((cells) => element("tr", {}, ...cells))));
  return [
    problem && element("p", { className: "hint" }, element("strong", {}, `${problem}: `), hint),
    element("p", { id: "summary" }, summary),
    contributions.length && table("contributions", ["column", "share of the distance", ""],
      contributions.map(([name, value]) => [
        cell(name), element("td", {}, element("meter", { value })), cell(`${Math.round(100 * value)}%`, true),
      ])),
    neighbors.length && table("neighbors", ["neighbour", "distance", "rows", "score"],
      neighbors.map((other, at) => [
        cell(other.key), cell(distanceText(distances[at]), true), cell(whole(copies[at]), true),
        cell(scoreText(other.lof), true),
      ])),
    unlisted && element("p", { className: "quiet" }, `And ${counted(unlisted, "farther location")}.`),
  ].filter(Boolean);
}

function howToExplain(row) {
  const literal = (text) => `'${text.replaceAll("'", "''")}'`;
  return [
    element("p", {}, "This file explains only the rows in its table. For this one, run:"),
    element("code", {},
      `SELECT * FROM lof_explain(${data.origin}, key => ${literal(row.key)}${data.arguments});`),
  ];
}
