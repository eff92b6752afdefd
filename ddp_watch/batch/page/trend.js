// Draws jobs as stacked bars on a date axis. A stretch without jobs keeps its width.

const MAX_BARS = 100;
const MAX_DATE_LABELS = 8;
const WEEK = 7 * MINUTES_A_DAY;
const FIRST_MONDAY = 4 * MINUTES_A_DAY;
const firstOfMonth = (year, month) => Date.UTC(year, month) / 60_000;

// `index` numbers the bar that holds a minute, and `start` gives a bar's first minute.
// Every so many bars get a label, by one of the `steps`, counted from the bar `round`.
const UNITS = [
  {
    name: "day",
    index: (minute) => Math.floor(minute / MINUTES_A_DAY),
    start: (index) => index * MINUTES_A_DAY,
    label: { month: "short", day: "numeric" },
    steps: [1, 2, 7, 14],
    round: FIRST_MONDAY / MINUTES_A_DAY,
  },
  {
    name: "week",
    index: (minute) => Math.floor((minute - FIRST_MONDAY) / WEEK),
    start: (index) => index * WEEK + FIRST_MONDAY,
    label: { month: "short", day: "numeric" },
    steps: [2, 4, 8, 13],
  },
  {
    name: "month",
    index: (minute) => dateOf(minute).getUTCFullYear() * 12 + dateOf(minute).getUTCMonth(),
    start: (index) => firstOfMonth(Math.floor(index / 12), index % 12),
    label: { month: "short" },
    steps: [3, 6, 12, 24],
  },
  {
    name: "year",
    index: (minute) => dateOf(minute).getUTCFullYear(),
    start: (index) => firstOfMonth(index, 0),
    label: null,
    steps: [1, 2, 5, 10, 20],
  },
];

const unitFor = (first, last) =>
  UNITS.find((unit) => unit.index(last) - unit.index(first) < MAX_BARS) ?? UNITS.at(-1);

// A range of days narrows the axis. A single day is shown among its neighbours.
function axisSpan(first, last) {
  let [from, to] = chosenDays();
  if (from !== null && from === to) {
    if (unitFor(first, last).name === "day") return [first, last];
    [from, to] = [from - 2 * WEEK, to + 2 * WEEK];
  }
  const span = [Math.max(midnight(first), from ?? -Infinity), Math.min(midnight(last), to ?? Infinity)];
  return span[0] <= span[1] ? span : [first, last];
}

// Returns a round number, at least `count`, whose half is whole.
function axisTop(count) {
  const power = 10 ** Math.max(0, Math.floor(Math.log10(count)) - 1);
  return [2, 4, 6, 8, 10, 12, 16, 20, 30, 40, 50, 60, 80, 100].find((top) => top * power >= count) * power;
}

function countByBar(jobs, owners, unit, [first, last]) {
  const offset = unit.index(first);
  const bars = Array.from({ length: unit.index(last) - offset + 1 }, (_, place) => ({
    index: offset + place,
    from: Math.max(unit.start(offset + place), midnight(first)),
    to: Math.min(unit.start(offset + place + 1) - MINUTES_A_DAY, midnight(last)),
    total: 0,
    counts: Object.fromEntries(owners.map(([owner]) => [owner, 0])),
  }));
  for (const job of jobs) {
    if (job.time === null || midnight(job.time) < midnight(first) || midnight(job.time) > last) continue;
    const bar = bars[unit.index(job.time) - offset];
    bar.total += 1;
    bar.counts[job.group.owner] += 1;
  }
  return bars;
}

function drawBar(bar, owners, top) {
  const [from, to] = chosenDays();
  const days = daysSetting(isoDay(bar.from), isoDay(bar.to));
  const present = owners.filter(([owner]) => bar.counts[owner]);
  const shares = present.map(([owner, words]) => `${words}: ${number(bar.counts[owner])}`).join(", ");
  const title = `${days.replace("..", " to ")}: ${counted(bar.total, "job")}${shares && ` (${shares})`}`;
  if (!bar.total) return element("span", { class: "bar", title });
  const pieces = present.map(([owner]) => {
    const piece = element("i", { class: `owner-${owner}` });
    piece.style.height = `${(100 * bar.counts[owner]) / top}%`;
    return piece;
  });
  const isOutside = bar.to < (from ?? -Infinity) || bar.from > (to ?? Infinity);
  const click = () => change({ day: setting("day") === days ? "" : days });
  const attributes = { title, "aria-label": title, "data-focus": `bar/${days}`, click };
  return element("button", { class: isOutside ? "bar outside" : "bar", ...attributes }, pieces);
}

// The year is written under the first label, and wherever it changes.
function dateLabels(bars, unit) {
  const least = Math.ceil(bars.length / MAX_DATE_LABELS);
  const step = unit.steps.find((size) => size >= least) ?? least;
  let lastYear = null;
  return bars.map(({ index }) => {
    if ((index - (unit.round ?? 0)) % step) return element("span", {});
    const date = dateOf(unit.start(index));
    const year = date.getUTCFullYear() !== lastYear && String(date.getUTCFullYear());
    lastYear = date.getUTCFullYear();
    const text = unit.label && date.toLocaleDateString("en-US", { ...unit.label, timeZone: "UTC" });
    return element("span", {}, element("time", {}, text, text && year && element("br", {}), year));
  });
}

// `owners` holds each owner with its words, from the bottom of a bar up.
function trend(jobs, owners, first, last) {
  const span = axisSpan(first, last);
  const unit = unitFor(...span);
  const bars = countByBar(jobs, owners, unit, span);
  const top = axisTop(Math.max(1, ...bars.map((bar) => bar.total)));
  const chart = element(
    "div",
    { class: "chart" },
    element("div", { class: "scale" }, [top, top / 2, 0].map((value) => element("span", {}, number(value)))),
    element("div", { class: "bars" }, bars.map((bar) => drawBar(bar, owners, top))),
    element("div", { class: "dates" }, dateLabels(bars, unit)),
  );
  return { unit: unit.name, chart };
}
