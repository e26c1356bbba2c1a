// The SQL that the page offers. Its names and conditions were quoted when the file was written.

// One statement takes up to so many rows' conditions.
const CONDITIONS = 100;

function literal(text) {
  const escaped = text.replace(
    /[\\\0-\x1f\x7f]/g,
    (letter) => `\\x${letter.charCodeAt(0).toString(16).padStart(2, "0")}`,
  );
  return `${escaped === text ? "" : "E"}'${escaped.replaceAll("'", "''")}'`;
}

// Nothing in a comment may end its line.
const comment = (...parts) =>
  `-- ${parts
    .filter(Boolean)
    .join(": ")
    .replace(/[\p{Cc}\p{Zl}\p{Zp}]/gu, " ")
    .slice(0, 300)}`;
const about = (row) => comment(titleOf(row), row.problem, row.failure?.hint);

function explainingSql(row) {
  const { origin, query, queryEnd, queryArguments } = data.explaining ?? {};
  if (origin && row.key !== null)
    return `SELECT * FROM lof_explain(${origin}, key => ${literal(row.key)}${data.explaining.arguments});`;
  if (!query || !row.where) return null;
  const text = `${query} ${row.where} ${queryEnd}`;
  return `SELECT * FROM lof_explain(query => ${text.includes("$") ? literal(text) : `$$${text}$$`}, key => 'this row'${queryArguments});`;
}

function statements(start, some, end) {
  return Array.from({ length: Math.ceil(some.length / CONDITIONS) }, (_, at) => {
    const lines = some
      .slice(at * CONDITIONS, (at + 1) * CONDITIONS)
      .map((row) => `(${row.where}) ${about(row)}`);
    return `${start}\n     ${lines.join("\n  OR ")}\n${end};`;
  });
}

function decisionsSql() {
  const { create, accept, update, list, table } = data.settling;
  const once = [
    ...new Map(rows.filter((row) => marks.has(row)).map((row) => [row.where, row])).values(),
  ];
  const accepted = once.filter((row) => marks.get(row) === ACCEPT);
  const [repaired, byHand] = [true, false].map((is) =>
    once.filter((row) => marks.get(row) === REPAIR && hasUpdate(row) === is),
  );
  const part = (some, ...lines) => (some.length ? ["", ...lines.filter(Boolean)] : []);
  return [
    comment(`Decisions on the review of ${data.source} that pglof wrote at ${data.written}.`),
    comment("A row that has changed since then is left alone."),
    "SET client_encoding = 'UTF8';",
    "BEGIN;",
    ...part(
      accepted,
      comment(
        `${counted(accepted.length, "row")} to accept. Give later checks accepted => '${table}'.`,
      ),
      create,
      ...statements(accept, accepted, "ON CONFLICT DO NOTHING"),
    ),
    ...part(
      repaired,
      comment(`${counted(repaired.length, "row")} to repair.`),
      ...repaired.map(
        (row) => `${about(row)}\n${update} ${row.failure.assignment} WHERE ${row.where};`,
      ),
    ),
    "",
    "COMMIT;",
    ...part(
      byHand,
      comment(`${counted(byHand.length, "row")} to repair by hand.`),
      ...statements(list, byHand, ""),
    ),
    "",
  ].join("\n");
}
