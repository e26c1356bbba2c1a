// What is told of a row, in the table, the panel and the CSV.
// A field's `value` gives a text, a number or null.

const textField = (title, value, more) => ({
  title,
  value,
  shown: (row) => userText(value(row)),
  ...more,
});
const numberField = (title, value, text) => ({
  title,
  value,
  shown: (row) => text(value(row)),
  isNumber: true,
});
const ownField = (title, value) => ({
  title,
  value: (row) => value(row) || null,
  shown: (row) => value(row) ?? "",
});

const FIELDS = {
  key: textField(data.key, (row) => row.key),
  texts: data.texts.map((title, at) => textField(title, (row) => row.texts[at])),
  facets: data.facets.map(({ name, values }, at) =>
    textField(name, (row) => values[row.facets[at]], { facet: at }),
  ),
  coordinates: columns.map((title, axis) =>
    numberField(title, (row) => row.values[axis], coordinateText),
  ),
  score: data.scoring ? [numberField("score", (row) => row.lof, scoreText)] : [],
  problem: data.problems ? [ownField("problem", (row) => row.problem)] : [],
  decision: ownField("decision", decisionText),
};
const [nameField, otherTexts] = [
  FIELDS.texts.slice(0, +data.isNamed),
  FIELDS.texts.slice(+data.isNamed),
];
// A column that was asked for may also be a region.
const facts = [
  ...FIELDS.facets,
  ...otherTexts.filter(({ title }) => !data.facets.some(({ name }) => name === title)),
  ...FIELDS.coordinates,
];
