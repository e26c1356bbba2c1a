// The countries' outlines and names.

// The outlines can be kilometres out, so they go before that would show.
const FINEST_METRES_PER_PIXEL = 400;
const [SEA, LAND] = ["#e6eef4", "#fdfdfb"];
const world = JSON.parse(byId("countries").textContent);

function outlines() {
  const [xs, ys] = [[], []];
  for (const ring of world.rings) {
    const [longitudes, latitudes] = [0, 1].map((axis) => {
      let sum = 0;
      return Float64Array.from(
        ring.filter((_, at) => at % 2 === axis),
        (step) => (sum += step) / 100,
      );
    });
    const northings = latitudes.map(northing);
    for (const turn of [-360, 0, 360]) {
      xs.push(longitudes.map((x) => x + turn));
      ys.push(northings);
    }
  }
  return { xs, ys };
}

// Each name goes on the most central of its spots that is in view, if no larger one is there.
function nameLabels() {
  const [width, height] = frameSize();
  const [labels, taken] = [[], []];
  for (const [name, degrees, ...spots] of world.names) {
    const half = 3.4 * name.length;
    if ((degrees * width) / spans()[0] < 0.6 * half) continue;
    for (let at = 0; at < spots.length; at += 2) {
      const [x, y] = onScreen([
        wrapped(spots[at] / 10, middles()[0]),
        northing(spots[at + 1] / 10),
      ]);
      if (x < half + 30 || x > width - half || y < 10 || y > height - 30) continue;
      if (
        !taken.some(
          (other) => Math.abs(other.x - x) < other.half + half && Math.abs(other.y - y) < 16,
        )
      ) {
        taken.push({ x, y, half });
        labels.push(styled(element("span", {}, name), { left: `${x}px`, top: `${y}px` }));
      }
      break;
    }
  }
  return labels;
}

// Gives a function to call when the view moves. A street map that has loaded takes their place.
function drawCountries() {
  const land = figure.patches(
    { field: "xs" },
    { field: "ys" },
    {
      source: new Bokeh.ColumnDataSource({ data: outlines() }),
      level: "image",
      fill_color: LAND,
      line_color: "#bcc5cd",
      line_width: 0.7,
      line_join: "round",
    },
  );
  return (hasStreets) => {
    land.visible = !hasStreets && metresPerPixel() >= FINEST_METRES_PER_PIXEL;
    byId("canvas").style.background = land.visible ? SEA : LAND;
    byId("names").replaceChildren(...(hasStreets ? [] : nameLabels()));
    return land.visible;
  };
}
