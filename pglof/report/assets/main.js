// Say what the report holds, and tie its parts together.

function warning() {
  const { freshness, totals } = data;
  if (freshness && !freshness.is_fresh) {
    const why = freshness.problem ?? `${counted(freshness.pending_changes, "change")} pending`;
    const state = freshness.is_fresh === null ? "may be" : "are";
    return `These scores ${state} stale (${why}). They are as of the refresh at ${freshness.refreshed_at}.`;
  }
  if (!totals.rows) return "The source has no rows.";
  return totals.scored ? "" : "No row has a score.";
}

function describe() {
  const { rows, scored } = data.totals;
  byId("options").textContent = Object.entries(data.options)
    .map(([name, value]) => `${name} = ${[value].flat().join(", ")}`).join(" \u00b7 ");
  byId("rows").textContent = whole(rows);
  byId("unscored").textContent = whole(rows - scored);
  Object.assign(byId("warning"), { textContent: warning(), hidden: !warning() });
  byId("shown").textContent = highest.length + sample.length < scored
    ? `The ${whole(highest.length)} highest scores, and a sample of ${whole(sample.length)} of the other ${whole(scored - highest.length)} rows.`
    : `All ${counted(scored, "scored row")}.`;
  byId("credits").textContent = `Written by pglof at ${data.written}`
    + (data.freshness ? `, from the scores stored at ${data.freshness.refreshed_at}` : "")
    + ". Drawn with Bokeh." + (isMap ? " Country outlines: Natural Earth." : "");
}

async function start() {
  describe();
  const table = drawTable((row) => choose(row, true));
  const plot = await drawPlot((row) => choose(row, false));
  const histogram = await drawHistogram(restyle);

  function restyle(threshold) {
    const style = styling(threshold);
    for (const part of [table, plot, histogram]) part.restyle(style, threshold !== null);
  }

  function choose(row, approach) {
    showDetail(row);
    table.choose(row);
    plot.choose(row, approach);
  }

  restyle(null);
  if (listed.length) choose(listed[0], false);
  await plot.view.ready;
  return plot;
}

// Resolves once everything is drawn.
const ready = start();
