// Say what the report is of, and count the rows that the filters let through.

function describeReport() {
  byId("options").textContent = Object.entries(data.options)
    .map(([name, value]) => `${name} = ${[value].flat().join(", ")}`)
    .join(" \u00b7 ");
  byId("credits").textContent = `Written by pglof at ${data.written}. Drawn with Bokeh.`;
}

function warnings() {
  const [failing, held] = [tally, rows].map((some) => total(some.filter(fails)));
  return [
    ...data.warnings,
    !tally.length && "The source has no rows.",
    tally.length && data.scoring && !tally.some(isScored) && "No row has a score.",
    held < failing && `This file holds ${whole(held)} of the ${whole(failing)} failing rows.`,
    !areMarksKept && "This browser will not keep your marks: download the SQL before you leave.",
  ].filter(Boolean);
}

function drawHeader(counts) {
  const figure = (id, label, fits) =>
    element(
      "div",
      { id },
      element("dt", {}, label),
      element("dd", {}, whole(total(counts.filter(fits)))),
    );
  byId("totals").replaceChildren(
    ...[
      data.problems && figure("failing", "fail the check", fails),
      data.scoring && figure("unusual", `score ${unusualText()}`, isUnusual),
      data.scoring && figure("unscored", "have no score", isUnscored),
      figure(
        "rows",
        total(counts) < total(tally) ? `of ${counted(total(tally), "row")}` : "rows",
        () => true,
      ),
    ].filter(Boolean),
  );
  Object.assign(byId("warning"), { textContent: warnings().join(" "), hidden: !warnings().length });
}
