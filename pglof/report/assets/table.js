// The sortable table of the top rows, followed by those with no score.

const cell = (text, isNumber) =>
  element("td", { className: isNumber ? "number" : "", title: isNumber ? "" : text }, text);

function drawTable(onChoose) {
  const collator = new Intl.Collator("en", { numeric: true });
  const keysAreNumbers = listed.every((row) => /^-?\d{1,15}(\.\d+)?$/.test(row.key));
  const fields = [
    { title: data.key, text: (row) => row.key, number: keysAreNumbers && ((row) => Number(row.key)) },
    { title: "score", text: (row) => scoreText(row.lof), number: (row) => row.lof, right: true },
    ...columns.map((title, axis) => ({
      title, text: (row) => coordinateText(row.values[axis]), number: (row) => row.values[axis], right: true,
    })),
    ...(data.partition ? [{ title: data.partition, text: (row) => row.group }] : []),
    { title: "problem", text: (row) => row.detail.problem ?? "" },
  ];
  const SCORE = 1;
  const { tHead, tBodies: [body] } = byId("table");
  const dots = new Map(listed.map((row) => [row, dot(GREY)]));
  const lines = new Map(listed.map((row, at) => {
    // One stop for the Tab key; the arrows move within the table.
    const line = element("tr", { tabIndex: at ? -1 : 0, onclick: () => onChoose(row) },
      ...fields.map((field) => cell(field.text(row), field.right)));
    line.firstChild.prepend(dots.get(row));
    return [row, line];
  }));
  body.onkeydown = (event) => {
    const line = event.target;
    const next = { ArrowUp: line.previousSibling, ArrowDown: line.nextSibling, Enter: line, " ": line }[event.key];
    if (!next) return;
    event.preventDefault();
    next.focus();
    next.click();
  };

  const heads = fields.map((field, at) =>
    element("th", { scope: "col", className: field.right ? "number" : "", onclick: () => sort(at) },
      element("button", {}, field.title)));
  tHead.append(element("tr", {}, ...heads));

  function sort(at) {
    const { number, text } = fields[at];
    const was = heads[at].ariaSort;
    const falling = was ? was === "ascending" : at === SCORE;
    heads.forEach((head) => (head.ariaSort = null));
    heads[at].ariaSort = falling ? "descending" : "ascending";
    const isBlank = (row) => (number ? Number.isNaN(number(row)) : !text(row));
    const rising = (a, b) => (number ? number(a) - number(b) || 0 : collator.compare(text(a), text(b)));
    const sorted = listed.toSorted((a, b) => isBlank(a) - isBlank(b) || (falling ? -1 : 1) * rising(a, b));
    body.replaceChildren(...sorted.map((row) => lines.get(row)));
    byId("table").parentNode.scrollTop = 0;
  }
  sort(SCORE);

  const missing = data.totals.rows - data.totals.scored;
  const some = unscored.length < missing ? `${unscored.length} of ` : "";
  byId("listed").textContent = counted(listed.length - unscored.length, "highest score")
    + (missing ? `, then ${some}${counted(missing, "unscored row")}` : "");

  return {
    restyle: (style) => dots.forEach((each, row) => (each.style.background = style.color(row))),
    choose(row) {
      body.querySelector("[aria-current]")?.removeAttribute("aria-current");
      const line = lines.get(row);
      if (!line) return;
      body.querySelector("[tabindex='0']").tabIndex = -1;
      Object.assign(line, { ariaCurrent: "true", tabIndex: 0 });
      // Not scrollIntoView, which would also scroll the page away from the map.
      const pane = byId("table").parentNode;
      const lowest = line.offsetTop + line.offsetHeight - pane.clientHeight;
      pane.scrollTop = Math.max(lowest, Math.min(pane.scrollTop, line.offsetTop - tHead.offsetHeight));
    },
  };
}
