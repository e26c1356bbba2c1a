// Rows as CSV that a spreadsheet can open without running anything in it.

const FORMULA = /^(?![-+]\d+(\.\d+)?$)(\s*[-=+@]|[\t\r])/;

// As in COPY, an empty text is quoted and NULL is not.
function csvCell(value) {
  if (value === null || value === undefined || Number.isNaN(value)) return "";
  if (typeof value !== "string") return String(value);
  const text = FORMULA.test(value) ? `'${value}` : value;
  return /[",;\r\n]|^$/.test(text) ? `"${text.replaceAll('"', '""')}"` : text;
}

function csvOf(some) {
  const repairs =
    columns.length === 2
      ? columns.map((name, axis) => ({
          title: `repair_${name}`,
          value: (row) => row.failure?.repair?.[axis],
        }))
      : [];
  const ours = [
    ...FIELDS.score,
    ...FIELDS.problem,
    ...(data.problems ? [{ title: "hint", value: (row) => row.failure?.hint }, ...repairs] : []),
    FIELDS.decision,
  ];
  const theirs = [FIELDS.key, ...nameField, ...facts];
  // As on the command line, a source's column gives way where the two have one name.
  const free = (title) => (ours.some((field) => field.title === title) ? `source_${title}` : title);
  const titles = [...theirs.map(({ title }) => free(title)), ...ours.map(({ title }) => title)];
  const lines = [
    titles,
    ...some.map((row) => [...theirs, ...ours].map((field) => field.value(row))),
  ];
  // Without the byte order mark, Excel does not read UTF-8.
  return `\ufeff${lines.map((line) => `${line.map(csvCell).join(",")}\n`).join("")}`;
}
