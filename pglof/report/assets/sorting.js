// Sort rows by a field, with the blanks last. Texts that are all numbers go by value.

const NUMERIC = /^-?\d+(\.\d+)?(e[-+]?\d+)?$/;

function sorted(some, { value, isNumber }, isFalling) {
  const isBlank = (row) => value(row) === null || Number.isNaN(value(row));
  const filled = some.filter((row) => !isBlank(row));
  const byNumber = (a, b) => Number(value(a)) - Number(value(b)) || 0;
  const rising =
    isNumber || filled.every((row) => NUMERIC.test(value(row)))
      ? byNumber
      : (a, b) => collator.compare(value(a), value(b));
  return [
    ...filled.sort((a, b) => (isFalling ? rising(b, a) : rising(a, b))),
    ...some.filter(isBlank),
  ];
}
