// The sortable table of the rows that the filters let through. Only those in sight are in the page.

const cell = (content, isNumber) => element("td", { className: isNumber ? "number" : "" }, content);
// So many more are kept ready above and below.
const SPARE_ROWS = 20;
const DECIDING_KEYS = { a: ACCEPT, r: REPAIR };

// `onPick` is told of a row that is clicked or tapped.
function drawTable(onPick) {
  const fields = [
    FIELDS.key,
    ...nameField,
    ...FIELDS.problem,
    FIELDS.decision,
    ...FIELDS.score,
    ...facts,
  ];
  const [pane, tHead, body] = [byId("pane"), byId("table").tHead, byId("table").tBodies[0]];
  const rowHeight = () => parseFloat(getComputedStyle(pane).getPropertyValue("--row"));
  const rowsInSight = () =>
    Math.max(Math.floor((pane.clientHeight - tHead.offsetHeight) / rowHeight()), 1);
  let [given, listed, current, order] = [[], [], null, null];

  const widthOf = (field) => {
    const texts = rows.slice(0, 500).map((row) => element("p", {}, field.shown(row)).textContent);
    const letters = Math.max(field.title.length, ...texts.map((text) => text.length));
    return field.isNumber ? `${letters}ch` : `min(${letters + 1}ch, var(--widest))`;
  };
  const heads = fields.map((field, at) =>
    styled(
      element(
        "th",
        { scope: "col", className: field.isNumber ? "number" : "" },
        button(() => sortBy(field), {}, field.title),
      ),
      { width: `calc(${widthOf(field)} + ${at ? 18 : 34}px)` },
    ),
  );
  tHead.append(element("tr", {}, ...heads));

  const firstInSight = () =>
    clamped(
      Math.floor(pane.scrollTop / rowHeight()),
      0,
      Math.max(listed.length - rowsInSight(), 0),
    );
  let painted = [];

  function paint() {
    const first = Math.max(firstInSight() - SPARE_ROWS, 0);
    const some = listed.slice(first, firstInSight() + rowsInSight() + SPARE_ROWS);
    painted = [firstInSight(), rowsInSight(), rowHeight()];
    body.style.setProperty("--above", `${first * rowHeight()}px`);
    body.style.setProperty("--below", `${(listed.length - first - some.length) * rowHeight()}px`);
    body.replaceChildren(
      ...some.map((row) => {
        const line = element(
          "tr",
          { onclick: () => onPick(row), ariaCurrent: row === current ? "true" : null },
          ...fields.map((field) => cell(field.shown(row), field.isNumber)),
        );
        line.firstChild.prepend(symbolOf(row));
        return line;
      }),
    );
  }

  function keepFilled() {
    const [first, count, height] = painted;
    const isResized = count !== rowsInSight() || height !== rowHeight();
    if (isResized || Math.abs(firstInSight() - first) > SPARE_ROWS / 2) paint();
  }

  function show(some) {
    given = some;
    listed = order ? sorted(given, order.field, order.isFalling) : given;
    paint();
  }

  function sortBy(field) {
    order = {
      field,
      isFalling: order?.field === field ? !order.isFalling : field === FIELDS.score[0],
    };
    for (const head of heads) head.ariaSort = null;
    heads[fields.indexOf(field)].ariaSort = order.isFalling ? "descending" : "ascending";
    // The row in the panel stays there, though it may no longer be the first.
    state.row ??= current ?? null;
    pane.scrollTop = 0;
    show(given);
  }

  const after = (count) => listed[clamped(listed.indexOf(current) + count, 0, listed.length - 1)];
  const step = (count) => listed.length && change({ row: after(count) }, true);

  function settle(decision) {
    const next = after(1);
    mark([current], decision);
    change({ row: next }, true);
  }

  pane.onscroll = keepFilled;
  new ResizeObserver(keepFilled).observe(pane);
  pane.onkeydown = (event) => {
    const page = rowsInSight();
    const count = {
      ArrowUp: -1,
      ArrowDown: 1,
      PageUp: -page,
      PageDown: page,
      Home: -Infinity,
      End: Infinity,
      Enter: 0,
    }[event.key];
    if (event.target !== pane || hasModifier(event)) return;
    const decision = DECIDING_KEYS[event.key.toLowerCase()];
    if (decision || count !== undefined) event.preventDefault();
    // A key that is held down must not decide rows that nobody has seen.
    if (decision && !event.repeat && listed.includes(current)) settle(decision);
    if (count !== undefined) step(count);
  };

  return {
    show,
    step,
    listed: () => listed,
    choose(row) {
      const top = listed.indexOf((current = row)) * rowHeight();
      // Not scrollIntoView, which would also scroll the page away from the map.
      if (top >= 0)
        pane.scrollTop = clamped(pane.scrollTop, top - (rowsInSight() - 1) * rowHeight(), top);
      paint();
    },
  };
}
