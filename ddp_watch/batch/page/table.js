// A table that sorts by any column, unfolds its rows, and draws only as many as were asked for.

const COLLATOR = new Intl.Collator("en", { numeric: true });
const MORE_ROWS = 100;
const unfolded = new Set();
const rowLimits = new Map();

// Unknown values come last in both directions.
function sortedBy(rows, column, isDescending) {
  const known = [];
  const rest = [];
  for (const row of rows) {
    const value = column.value(row);
    if (value === null) rest.push(row);
    else known.push({ row, value });
  }
  const compare = column.kind === "text" ? (a, b) => (a === b ? 0 : COLLATOR.compare(a, b)) : (a, b) => a - b;
  const sign = isDescending ? -1 : 1;
  known.sort((a, b) => sign * compare(a.value, b.value));
  return known.map(({ row }) => row).concat(rest);
}

// `kind` is text, number or date. `value` gives what to sort by, and `cell` what to show.
function column(key, label, kind, value, cell) {
  const plain = { text: (text) => text ?? unknown(), number, date: day }[kind];
  return { key, label, kind, value, cell: cell ?? ((row) => plain(value(row))) };
}

// `name` is the sort's name in the address, which several tables can share, and `id` is this table's own.
// `sort` is a column's key, after a minus sign if it descends. `detail` returns what a row unfolds into.
function table({ name, id = name, columns, rows, sort, limit, detail, mustShow }) {
  const named = (text) => columns.find(({ key }) => key === text.replace(/^-/, ""));
  const order = named(setting(name)) ? setting(name) : (sort ?? "");
  const isDescending = order.startsWith("-");
  const sorted = order ? sortedBy(rows, named(order), isDescending) : rows;

  const heading = ({ key, label, kind }) => {
    const isSorted = key === named(order)?.key;
    const willDescend = isSorted ? !isDescending : kind !== "text";
    const click = () => change({ [name]: willDescend ? `-${key}` : key });
    const direction = isSorted && (isDescending ? "descending" : "ascending");
    const button = element("button", { click, "data-focus": `${id}/sort/${key}` }, label);
    return element("th", { scope: "col", class: `${kind} is-${key}`, "aria-sort": direction }, button);
  };

  const body = element("tbody", {});
  const more = element("button", { class: "more", click: () => showRows(shown + MORE_ROWS) });
  let shown = 0;
  function showRows(count) {
    for (const row of sorted.slice(shown, count)) appendRow(body, `${id}/${row.id}`, row, columns, detail);
    shown = Math.min(count, sorted.length);
    rowLimits.set(id, count);
    const left = sorted.length - shown;
    more.hidden = !left;
    more.textContent = left > MORE_ROWS ? `Show ${MORE_ROWS} more of ${number(left)}` : `Show ${left} more`;
  }
  const needed = mustShow ? sorted.findIndex((row) => row.id === mustShow) + 1 : 0;
  showRows(Math.max(rowLimits.get(id) ?? limit, needed));
  const head = element("thead", {}, element("tr", {}, columns.map(heading)));
  return element("div", { class: "table" }, element("table", {}, head, body), more);
}

function appendRow(body, id, row, columns, detail) {
  const cells = columns.map(({ key, label, kind, cell }) =>
    element("td", { class: `${kind} is-${key}`, "data-label": label }, cell(row)),
  );
  const line = body.appendChild(element("tr", { class: "row" }, cells));
  if (!detail) return;

  const button = element("button", { class: "unfold", "data-focus": id }, [...cells[0].childNodes]);
  cells[0].append(button);
  let content = null;
  const update = () => {
    content?.remove();
    button.setAttribute("aria-expanded", unfolded.has(id));
    line.classList.toggle("open", unfolded.has(id));
    if (!unfolded.has(id)) return;
    content = element("tr", { class: "detail" }, element("td", { colspan: columns.length }, detail(row, id)));
    line.after(content);
  };
  line.classList.add("unfolds");
  line.addEventListener("click", (event) => {
    const isSelecting = event.detail > 0 && !getSelection().isCollapsed && line.contains(getSelection().anchorNode);
    if (event.target.closest("a") || isSelecting) return;
    if (!unfolded.delete(id)) unfolded.add(id);
    update();
  });
  update();
}
