// Put the map or the scatter plot together.

async function drawPicture() {
  const moveCountries = isMap && drawCountries();
  let shown = [];
  addLayers();

  function describe() {
    const drawn = positions(shown);
    const outside = drawn.length - drawn.filter(isInView).length;
    byId("shown").textContent = [
      `${counted(drawn.length, "row")} drawn`,
      outside && `${whole(outside)} out of view`,
      shown.length > drawn.length && `${whole(shown.length - drawn.length)} with no place`,
    ]
      .filter(Boolean)
      .join(" \u00b7 ");
  }

  function moved() {
    describe();
    if (!isMap) return;
    const hasStreets = drawStreets(moved);
    const hasOutlines = moveCountries(hasStreets);
    const lacking = streets.address ? "The street map has not loaded. " : "";
    const outlines = hasOutlines ? "Outlines: Natural Earth" : "Coasts are not drawn at this scale";
    byId("map-credit").textContent = hasStreets
      ? `Street map: ${streets.credit}`
      : lacking + outlines;
    drawGraticule();
    drawScaleBar();
  }

  await showFigure(moved);
  listenForPointing(() => shown);
  const showMost = () => fit(bulkOf(shown));
  byId("zoom-most").onclick = showMost;
  byId("zoom-all").onclick = () => fit(positions(shown));
  return {
    showMost,
    show(some) {
      shown = some;
      drawRows(shown);
      drawLegend(shown);
      describe();
    },
    choose(row, approach) {
      const points = drawChosen(row);
      if (approach) fit(points, 1.4);
    },
  };
}
