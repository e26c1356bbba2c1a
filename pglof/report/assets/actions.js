// The buttons above the table: decide many rows at once, and hand them on.

function download(suffix, type, text) {
  const href = URL.createObjectURL(new Blob([text], { type }));
  const stem =
    data.source
      .replace(/[^\p{L}\p{N}]+/gu, "-")
      .replace(/^-|-$/g, "")
      .slice(0, 60) || "report";
  element("a", { href, download: `${stem}-${suffix}` }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

// `listed` gives the table's rows in its order, and `count` is how many of the source's pass the filters.
function drawActions(listed, count) {
  const offer = (id, some, label, onclick) =>
    Object.assign(byId(id), {
      hidden: !some.length,
      textContent: label(whole(some.length)),
      onclick,
    });
  const open = listed().filter(isOpen);
  const [mendable, marked] = [open.filter(hasUpdate), listed().filter((row) => marks.has(row))];
  offer(
    "accept-all",
    open,
    (many) => `Accept ${many} failing`,
    () => mark(open, ACCEPT),
  );
  offer(
    "repair-all",
    mendable,
    (many) => `Repair ${many}`,
    () => mark(mendable, REPAIR),
  );
  offer(
    "unmark-all",
    marked,
    (many) => `Unmark ${many}`,
    () => confirm(`Take back ${counted(marked.length, "decision")}?`) && mark(marked, null),
  );
  byId("csv").onclick = () => download("rows.csv", "text/csv", csvOf(listed()));
  Object.assign(byId("sql"), {
    disabled: !marks.size,
    textContent: marks.size ? `Download SQL (${whole(marks.size)})` : "Download SQL",
    onclick: () => download("decisions.sql", "application/sql", decisionsSql()),
  });

  const held = listed().length;
  const isPartial = rows.length < total(tally);
  byId("listed").textContent =
    state.search.trim() && isPartial
      ? `${counted(held, "row")} found among the ${whole(rows.length)} that this file holds`
      : held < count
        ? `This file holds ${whole(held)} of these ${whole(count)} rows: the worst, and a sample`
        : counted(held, "row");
}
