// Tie the parts together, so that each follows the state.

const FILTERS = ["show", "search", "facets"];
const narrowWindow = matchMedia("(max-width: 860px)");

function pick(row) {
  change({ row }, true);
  // In one column, the map and the panel are above the table.
  if (narrowWindow.matches) byId("picture").scrollIntoView();
}

describeReport();
loadMarks();
byId("scores").hidden = !data.scoring;
const showControls = drawControls();
const showScores = data.scoring && drawHistogram();
const table = drawTable(pick);
const picture = await drawPicture();

onChange = (changes, approach) => {
  const isRefiltered = FILTERS.some((name) => name in changes);
  if (isRefiltered || "threshold" in changes || "marks" in changes) {
    const [shown, counts] = [shownRows(), countable()];
    if (isRefiltered) byId("pane").scrollTop = 0;
    const isLeftBehind = "search" in changes || !shown.includes(state.row);
    if (isRefiltered && isLeftBehind && !("row" in changes)) state.row = null;
    drawHeader(counts);
    showControls(changes);
    showScores?.(counts);
    table.show(shown);
    drawActions(table.listed, total(counts));
    picture.show(shown);
    if (isRefiltered) picture.showMost();
  }
  const row = state.row ?? table.listed()[0];
  picture.choose(row, approach || (isRefiltered && table.listed().length === 1));
  showDetail(row, table.step);
  table.choose(row);
};

function followUrl() {
  const found = readUrl();
  Object.assign(state, found);
  onChange(found, Boolean(found.row));
}

followUrl();
addEventListener("hashchange", followUrl);
// Another tab may have the same report open.
addEventListener("storage", () => (loadMarks(), onChange({ marks })));
await view.ready;
// What is drawn on the canvas can be read only through these.
window.report = { view, layers, onScreen, positionOf };
