// The map's lines of latitude and longitude, and its scale bar.

const DEGREE_STEPS = [90, 60, 30, 20, 10, 5, 2, 1];

// The largest of 1, 2 or 5 times a power of ten that is no more than the value.
function roundBelow(value) {
  const power = 10 ** Math.floor(Math.log10(value));
  return power * ([5, 2].find((digit) => digit * power <= value) ?? 1);
}

function linesBetween(low, high, most) {
  const room = (high - low) / most;
  if (!(room > 1e-9 && room < 1000)) return [];
  const step = DEGREE_STEPS.find((each) => each <= 2 * room) ?? roundBelow(2 * room);
  const first = Math.ceil(low / step);
  return Array.from(
    { length: Math.floor(high / step) - first + 1 },
    (_, at) => (first + at) * step,
  );
}

function degreesText(degrees, positive, negative) {
  const size = Math.abs(Number(degrees.toFixed(9)));
  return `${size}\u00b0${size % 180 ? (degrees > 0 ? positive : negative) : ""}`;
}

function drawGraticule() {
  const [width, height] = frameSize();
  const [[west, east], [south, north]] = ranges.map((range) => [range.start, range.end]);
  const meridians = linesBetween(west, east, width / 170);
  const parallels = linesBetween(latitudeAt(south), latitudeAt(north), height / 120);
  const line = (className, place, text) =>
    styled(element("div", { className }, element("span", {}, text)), place);
  byId("degrees").replaceChildren(
    ...meridians.map((x) =>
      line("meridian", { left: `${onScreen([x, 0])[0]}px` }, degreesText(wrapped(x, 0), "E", "W")),
    ),
    ...parallels.map((latitude) =>
      line(
        "parallel",
        { top: `${onScreen([0, northing(latitude)])[1]}px` },
        degreesText(latitude, "N", "S"),
      ),
    ),
  );
}

// It is true across the middle of the view.
function drawScaleBar() {
  const metres = roundBelow(130 * metresPerPixel());
  Object.assign(byId("scale"), { hidden: false, textContent: distanceText(metres) });
  byId("scale").style.width = `${metres / metresPerPixel()}px`;
}
