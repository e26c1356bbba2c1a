// Elements, and numbers as text. Users' text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter(Boolean));
  return made;
}

function styled(made, style) {
  Object.assign(made.style, style);
  return made;
}

const button = (onclick, properties, ...children) =>
  element("button", { onclick, ...properties }, ...children);

const hasModifier = (event) => event.ctrlKey || event.metaKey || event.altKey;

// A user's text. Quotes show that it is empty, or has spaces at its ends.
const visible = (text) => (text === null ? "NULL" : /^$|^\s|\s$/.test(text) ? `"${text}"` : text);
const userText = (text) =>
  element("span", { className: text === null ? "absent" : "text" }, visible(text));

const whole = (count) => count.toLocaleString("en");
const counted = (count, noun) => `${whole(count)} ${noun}${count === 1 ? "" : "s"}`;
const rounded = (value, digits) => String(Number(value.toPrecision(digits)));
const infinite = (value) => (value > 0 ? "\u221e" : "\u2212\u221e");
const collator = new Intl.Collator("en", { numeric: true });

function coordinateText(value) {
  if (Number.isNaN(value)) return "missing";
  return Number.isFinite(value) ? rounded(value, 12) : infinite(value);
}

function scoreText(lof) {
  if (Number.isNaN(lof)) return "none";
  if (lof === Infinity) return infinite(lof);
  if (lof >= 1e7) return lof.toExponential(2);
  const digits = data.scoring.isProbability ? 3 : 2;
  return lof.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
}

function distanceText(distance) {
  if (!isMap) return rounded(distance, 4);
  const [value, unit] = distance >= 1000 ? [distance / 1000, "km"] : [distance, "m"];
  return `${value.toLocaleString("en", { maximumSignificantDigits: 3 })} ${unit}`;
}
