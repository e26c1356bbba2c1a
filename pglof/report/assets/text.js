// Elements and numbers as text. Users' text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function dot(color) {
  const made = element("span", { className: "dot" });
  made.style.background = color;
  return made;
}

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const rounded = (value, digits) => String(Number(value.toPrecision(digits)));
const coordinateText = (value) => (Number.isNaN(value) ? "missing" : rounded(value, 12));

function scoreText(lof) {
  if (Number.isNaN(lof)) return "none";
  if (lof === Infinity) return "\u221e";
  if (lof >= 1e7) return lof.toExponential(2);
  const digits = data.probability ? 3 : 2;
  return lof.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function distanceText(distance) {
  if (!isMap) return rounded(distance, 4);
  const [value, unit] = distance >= 1000 ? [distance / 1000, "km"] : [distance, "m"];
  return `${value.toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`;
}
