"use strict";
const PAGE_ROWS = 100, MOST_BARS = 10, MOST_COLUMNS = 120, DAY = 86400000;
const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);
const text = (index) => data.texts[index];
const lowered = data.texts.map((item) => item.toLowerCase());
const logs = data.rows.map(([path, cause, confidence, day, host, summary, evidence, advice]) => ({
  path: text(path), cause: text(cause), confidence: text(confidence), day: text(day), host: text(host),
  summary: text(summary), evidence, advice, searched: [path, day, host, summary, ...evidence],
}));
let chosen = [], shown = 0, exact = {};

function add(parent, tag, content = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent: content, className }));
}

function tally(rows, field) {
  const counts = new Map();
  for (const row of rows) if (row[field]) counts.set(row[field], (counts.get(row[field]) || 0) + 1);
  return [...counts].sort((one, other) => other[1] - one[1]);
}

function drawBars(id, counts, choose) {
  byId(id).replaceChildren();
  if (!counts.length) add(byId(id), "span", "None.", "soft");
  for (const [name, count] of counts.slice(0, MOST_BARS)) {
    const bar = add(byId(id), "button");
    add(bar, "span", name).title = name;
    add(add(bar, "span"), "i").style.width = `${(100 * count) / counts[0][1]}%`;
    add(bar, "span", count.toLocaleString());
    bar.onclick = () => { choose(name); update(); };
  }
  if (counts.length > MOST_BARS) add(byId(id), "div", `and ${counts.length - MOST_BARS} more`, "soft");
}

function drawDays(counts) {
  byId("days").replaceChildren();
  byId("span").textContent = "";
  if (!counts.length) return;
  const days = counts.map(([day]) => day).sort(), first = Date.parse(days[0]);
  const length = (Date.parse(days.at(-1)) - first) / DAY + 1, width = Math.ceil(length / MOST_COLUMNS);
  const columns = new Array(Math.ceil(length / width)).fill(0);
  for (const [day, count] of counts) columns[Math.floor((Date.parse(day) - first) / DAY / width)] += count;
  const peak = Math.max(...columns), dayAt = (offset) => new Date(first + offset * DAY).toISOString().slice(0, 10);
  columns.forEach((count, index) => {
    const column = add(byId("days"), "button"), from = dayAt(index * width), to = dayAt((index + 1) * width - 1);
    column.title = `${from}: ${count}`;
    add(column, "i").style.height = `${(100 * count) / peak}%`;
    column.onclick = () => { Object.assign(exact, { from, to }); update(); };
  });
  byId("span").textContent = `${days[0]} to ${days.at(-1)}; at most ${peak} ${width > 1 ? `in ${width} days` : "a day"}`;
}

function toggleDetail(row, log) {
  if (row.nextSibling?.className === "detail") return row.nextSibling.remove();
  const cell = add(add(row.parentNode, "tr", "", "detail"), "td");
  cell.colSpan = 5;
  add(cell, "p", `Confidence: ${log.confidence}`, "soft");
  for (const index of log.evidence) add(cell, "pre", text(index));
  for (const index of log.advice) add(cell, "p", text(index));
  row.after(cell.parentNode);
}

function showMore() {
  for (const log of chosen.slice(shown, (shown += PAGE_ROWS))) {
    const row = add(byId("logs"), "tr", "", "log");
    for (const value of [log.path, log.cause, log.day, log.host, log.summary]) add(row, "td", value);
    row.tabIndex = 0;
    row.onclick = () => toggleDetail(row, log);
    row.onkeydown = (event) => event.key === "Enter" && toggleDetail(row, log);
  }
  byId("more").hidden = shown >= chosen.length;
}

function update() {
  const words = byId("words").value.toLowerCase(), cause = byId("cause").value;
  const hits = lowered.map((item) => item.includes(words));
  chosen = logs.filter((log) =>
    (cause ? log.cause === cause : log.cause !== "none") && (!exact.host || log.host === exact.host) &&
    (!exact.from || (exact.from <= log.day && log.day <= exact.to)) && log.searched.some((index) => hits[index]));
  const causes = tally(chosen, "cause"), top = causes[0]?.[0];
  drawBars("causes", causes, (name) => { byId("cause").value = name; });
  drawBars("hosts", tally(chosen, "host"), (host) => { exact.host = host; });
  drawDays(tally(chosen, "day"));
  byId("fix").textContent = Object.hasOwn(data.fixes, top) ? `The commonest fix for ${top}: ${data.fixes[top]}` : "";
  const limits = `${exact.host ? ` on ${exact.host}` : ""}${exact.from ? ` from ${exact.from} to ${exact.to}` : ""}`;
  byId("count").textContent = `${chosen.length.toLocaleString()} logs${limits}; click one for its evidence`;
  byId("logs").replaceChildren();
  shown = 0;
  showMore();
}

const failures = logs.filter((log) => log.cause !== "none").length;
byId("title").textContent = `${failures.toLocaleString()} of ${logs.length.toLocaleString()} logs show a failure`;
for (const [cause, count] of tally(logs, "cause")) add(byId("cause"), "option", `${cause} (${count})`).value = cause;
for (const [error, count, example] of data.unknown) add(byId("unknown"), "pre", `${count} × ${error}\nas in ${example}`);
byId("unknown").hidden = !data.unknown.length;
byId("filter").oninput = update;
byId("filter").onsubmit = (event) => event.preventDefault();
byId("filter").onreset = () => { exact = {}; setTimeout(update); };
byId("more").onclick = showMore;
update();
