// Makes elements, and writes values. A string always becomes text, and never markup.

const MINUTES_A_DAY = 1440;
const find = (selector) => document.querySelector(selector);
const isShown = (child) => child !== null && child !== undefined && child !== false && child !== "";

function element(tag, attributes, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else if (isShown(value)) made.setAttribute(name, value);
  }
  return fill(made, ...children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(isShown));
  return parent;
}

const soft = (...children) => element("span", { class: "soft" }, children);
const note = (text) => element("p", { class: "note" }, prose(text));
const unknown = () => element("span", { class: "unknown" }, "unknown");

// Text between backticks becomes code.
const prose = (text) => text.split(/`([^`]+)`/).map((part, index) => (index % 2 ? element("code", {}, part) : part));

const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0, roundingMode: "halfEven" });
const TENTHS = new Intl.NumberFormat("en-US", {
  minimumFractionDigits: 1,
  maximumFractionDigits: 1,
  roundingMode: "halfEven",
});
const number = (value) => (value === null ? unknown() : WHOLE.format(value));
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;

// Rounds as Python does for the text summary: an exact tie goes to the even digit.
function hours(value) {
  if (value === null) return unknown();
  const [format, digits] = value >= 10 ? [WHOLE, 0] : [TENTHS, 1];
  return format.format(Number.isInteger(value * 4) ? value : Number(value.toFixed(digits)));
}

// Times are minutes on the wall clock of the machine that ran triage, so they are written without a zone.
const dateOf = (minute) => new Date(minute * 60_000);
const isoDay = (minute) => dateOf(minute).toISOString().slice(0, 10);
const day = (minute) => (minute === null ? unknown() : isoDay(minute));
const moment = (minute) => (minute === null ? unknown() : dateOf(minute).toISOString().slice(0, 16).replace("T", " "));
const midnight = (minute) => Math.floor(minute / MINUTES_A_DAY) * MINUTES_A_DAY;

// Shows the first `count` items, and the rest on request.
function shortened(items, count, show) {
  if (items.length <= count + 1) return items.map(show);
  const click = () => more.replaceWith(fill(document.createDocumentFragment(), items.slice(count).map(show)));
  const more = element("button", { class: "link", click }, `and ${number(items.length - count)} more`);
  return [items.slice(0, count).map(show), more];
}
