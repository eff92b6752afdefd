// Draws the page's sections from the data and the address.

const { summary } = data;
const form = find("#filter");
const hasCosts = data.jobs.some((job) => job.hours !== null);
const hasUsers = data.jobs.some((job) => job.user !== null);
const GROUP_SORT = hasCosts ? "-hours" : "-jobs";

const swatch = (owner) => element("i", { class: `swatch owner-${owner}` });
const ownerLabel = (owner) => element("span", { class: "owner" }, swatch(owner), summary.owners[owner]);
const cost = (sum) => [sum.isPartial && sum.hours !== null && soft("at least "), hours(sum.hours)];
const percent = (share) => (share > 0 && share < 0.01 ? "<1%" : `${Math.round(100 * share)}%`);
const filterLink = (name, value) => (value === null ? unknown() : link({ [name]: value }, "#filtered", value));
const fact = (term, ...content) => [element("dt", {}, term), element("dd", {}, content)];

// Jobs

function nodesCell(job) {
  const nodes = nodesOf(job);
  const shown = job.host ?? nodes[0] ?? null;
  const others = nodes.filter((node) => node !== shown).length;
  return [filterLink("node", shown), others > 0 && soft(` +${others}`)];
}

const causeCell = (job) => (job.group ? [swatch(job.group.owner), job.group.cause] : soft("no failure seen"));
const JOB_COLUMNS = [
  column("job", "Job", "text", (job) => job.name),
  column("cause", "Cause", "text", (job) => job.group?.cause ?? null, causeCell),
  column("user", "User", "text", (job) => job.user, (job) => filterLink("user", job.user)),
  column("nodes", "Nodes", "text", (job) => job.host ?? job.nodes, nodesCell),
  column("gpus", "GPUs", "number", (job) => job.gpus),
  column("hours", "GPU-hours", "number", (job) => job.hours, (job) => hours(job.hours)),
  column("time", "When", "date", (job) => job.time, (job) => moment(job.time)),
];

// Evidence from a dump or from the accounting has no line.
const quote = ({ line, text }) =>
  element("div", { class: "quote" }, [
    line > 0 && element("span", { class: "line" }, `line ${line}`),
    element("samp", {}, text),
  ]);

function jobDetail(job) {
  const [files, evidence, advice, nodes] = [filesOf(job), evidenceOf(job), adviceOf(job), nodesOf(job)];
  const firstToFail = [job.rank !== null && `rank ${job.rank}`, job.host].filter(Boolean).join(" on ");
  const doubt = job.group && causeOf(job) !== "unknown" && soft(` (${job.confidence} confidence)`);
  const source = job.file !== null && files.length > 1 && element("p", { class: "soft" }, `From ${files[job.file]}`);
  return element(
    "dl",
    {},
    fact("Diagnosis", prose(job.summary), doubt),
    firstToFail && fact("First to fail", firstToFail),
    evidence.length > 0 && fact("Evidence", evidence.map(quote), source),
    advice.length > 0 && fact("Advice", advice.map((text) => element("p", {}, prose(text)))),
    job.state && fact("Slurm's state", job.state),
    nodes.length > 1 && fact("Nodes", shortened(nodes, 16, (node) => [filterLink("node", node), " "])),
    fact("Files", shortened(files, 6, (path) => element("p", { class: "path" }, path))),
  );
}

// Groups

function titleCell({ group }) {
  const mark = { new: "new", growing: `growing, from ${number(group.before)}` }[group.trend];
  const title = "This compares all of the group's jobs with the period before.";
  return [
    element("span", { class: "title" }, mark && [element("mark", { title }, mark), " "], prose(group.title)),
    group.owner !== "nobody" && element("span", { class: "fix" }, prose(group.fix)),
  ];
}

function usersCell({ users, lacksUser }) {
  if (!users.size) return unknown();
  if (users.size === 1 && !lacksUser) return filterLink("user", ...users);
  return [lacksUser && soft("at least "), number(users.size)];
}

const GROUP_COLUMNS = [
  column("title", "What happened, and the fix", "text", (row) => row.group.title, titleCell),
  column("cause", "Cause", "text", (row) => row.group.cause, (row) => filterLink("cause", row.group.cause)),
  column("owner", "Owner", "text", (row) => summary.owners[row.group.owner], (row) => ownerLabel(row.group.owner)),
  column("jobs", "Jobs", "number", (row) => row.jobs.length),
  column("hours", "GPU-hours", "number", (row) => row.hours, cost),
  column("users", "Users", "number", (row) => row.users.size || null, usersCell),
  column("first", "First seen", "date", (row) => row.first),
  column("last", "Last seen", "date", (row) => row.last),
];
const STOP_COLUMNS = [{ ...GROUP_COLUMNS[0], label: "What happened" }, ...GROUP_COLUMNS.slice(1)];

// Says how a group's jobs are spread over users or nodes, the most frequent first.
function spread(term, name, jobs, keyOf) {
  const counts = [...grouped(jobs.filter(keyOf), keyOf)].sort((a, b) => b[1].length - a[1].length);
  const show = ([key, own]) => [filterLink(name, key), soft(`\u00a0(${number(own.length)}) `)];
  return counts.length > 0 && fact(term, shortened(counts, 6, show));
}

function groupDetail({ group, jobs }, id) {
  const users = spread("Users", "user", jobs, (job) => job.user);
  const hosts = group.owner !== "user" && spread("Failed first on", "node", jobs, (job) => job.host);
  const columns = JOB_COLUMNS.filter(({ key }) => key !== "cause");
  const sort = hasCosts ? "-hours" : "-time";
  return [
    jobs.length > 1 && (users || hosts) && element("dl", { class: "spread" }, users, hosts),
    table({ name: "members", id, columns, rows: jobs, sort, limit: 10, detail: jobDetail }),
  ];
}

function drawGroups(name, columns, rows) {
  const jobs = rows.reduce((sum, row) => sum + row.jobs.length, 0);
  const options = { name, columns, rows, sort: GROUP_SORT, limit: 12, detail: groupDetail, mustShow: setting("open") };
  drawSection(name, `${counted(jobs, "job")} in ${counted(rows.length, "group")}`, rows.length > 0 && table(options));
}

// Nodes and users

const lastFault = ({ faults }) => faults.reduce((last, { time }) => (time > last ? time : last), null);
const NODE_COLUMNS = [
  column("node", "Node", "text", (node) => node.id, (node) => [node.id, !node.isToExclude && soft(" not excluded")]),
  column("faults", "Faults", "number", (node) => node.faults.length),
  column("jobs", "Jobs", "number", (node) => node.jobs),
  column("last", "Last fault", "date", lastFault),
  column("since", "Jobs since", "number", (node) => node.since),
];

function faultDetail(fault) {
  const where = fault.nodes > 1 ? `, on one of ${fault.nodes} nodes` : "";
  const when = fault.time === null ? "" : `, ${day(fault.time)}`;
  const heading = `Job ${fault.job}${when}: ${fault.cause}${where}`;
  return [element("p", { class: "soft" }, heading), quote({ text: fault.line })];
}

function nodeDetail(node) {
  const jobs = link({ ...NO_FILTER, node: node.id }, "#filtered", "Filter by this node");
  return [element("p", {}, `${node.record}. `, jobs), shortened(node.faults, 3, faultDetail)];
}

function drawNodes() {
  const rows = summary.suspects;
  find(".answers").classList.toggle("has-nodes", rows.length > 0);
  const options = { name: "nodes", columns: NODE_COLUMNS, rows, limit: 5, detail: nodeDetail };
  const exclude = [soft("For sbatch or srun: "), element("code", {}, summary.exclude)];
  fill(
    find("#nodes .body"),
    rows.length ? table(options) : note("These logs single out no node."),
    summary.exclude && element("p", { id: "exclude" }, exclude),
  );
}

const shareFailed = (row) => row.jobs.length / row.all;
const USER_COLUMNS = [
  column("user", "User", "text", (row) => row.id, (row) => filterLink("user", row.id)),
  column("failed", "Failed", "number", (row) => row.jobs.length),
  column("jobs", "Jobs", "number", (row) => row.all),
  column("share", "Share failed", "number", shareFailed, (row) => percent(shareFailed(row))),
  column("hours", "GPU-hours of those", "number", (row) => row.hours, cost),
  column("last", "Last failure", "date", (row) => row.last),
];

function drawUsers(jobs) {
  const rows = hasUsers ? userRows(jobs) : [];
  const options = { name: "users", columns: USER_COLUMNS, rows, sort: hasCosts ? "-hours" : "-failed", limit: 8 };
  const known = rows.filter((row) => row.id !== null).length;
  drawSection("users", counted(known, "user"), rows.length > 0 && table(options));
}

// The other sections

function drawSection(name, count, content) {
  find(`#${name}`).hidden = !content;
  fill(find(`#${name} small`), count);
  fill(find(`#${name} .body`), content);
}

function drawSteps() {
  const step = ({ text, group }) => {
    // A step about a group begins with who must act, and the group's size in brackets.
    const [, lead, rest] = (group && text.match(/^(.*?\):)(.*)$/)) || [text, "", text];
    const jobs = group && link({ ...NO_FILTER, open: group }, null, "Show the jobs");
    return element("li", {}, lead && element("strong", {}, lead), prose(rest), " ", jobs);
  };
  find("#first").hidden = !summary.steps.length;
  fill(find("#steps"), summary.steps.map(step));
}

function drawTrend(jobs) {
  const areStops = setting("owner") === "nobody";
  const owners = Object.entries(summary.owners).filter(([owner]) => (owner === "nobody") === areStops);
  const drawn = jobs.filter((job) => (areStops ? job.group : hasFailed(job)));
  const undated = drawn.filter((job) => job.time === null).length;
  find("#trend").hidden = undated === drawn.length;
  if (undated === drawn.length) return;
  const { unit, chart } = trend(drawn, owners, summary.first, summary.last);
  const legend = element("small", { class: "legend" }, "Owner:", owners.map(([owner]) => ownerLabel(owner)));
  fill(find("#trend h2"), `${areStops ? "Stopped" : "Failed"} jobs by ${unit} `, legend);
  fill(find("#trend .body"), chart, undated > 0 && note(`This leaves out ${counted(undated, "job")} without a date.`));
}

// The filter

function offerChoices() {
  const distinct = (names) => [...new Set(names)].filter(Boolean).sort(COLLATOR.compare).map((name) => [name, name]);
  const nodeLists = [...new Set(data.jobs.map((job) => job.nodes))];
  const choices = {
    owner: Object.entries({ ...summary.owners, nobody: `${summary.owners.nobody} (stopped)` }),
    cause: [...distinct(summary.groups.map((group) => group.cause)), ["none", "no failure seen"]],
    user: distinct(data.jobs.map((job) => job.user)),
    node: distinct(nodeLists.flatMap((list) => list?.split(" ")).concat(data.jobs.map((job) => job.host))),
  };
  for (const [name, pairs] of Object.entries(choices)) {
    for (const [value, words] of [["", "any"], ...pairs]) form.elements[name].add(new Option(words, value));
  }
}

function drawFilter(matching) {
  const [from, to] = chosenDays().map((minute) => (minute === null ? "" : isoDay(minute)));
  for (const field of form.querySelectorAll("[name]")) {
    const value = { from, to }[field.name] ?? setting(field.name);
    // An address can come from another week's page, and name a user who has no job in this one.
    const isMissing = field.options && ![...field.options].some((option) => option.value === value);
    if (isMissing) field.add(new Option(value, value));
    if (field.value !== value) field.value = value;
    field.classList.toggle("set", value !== "");
  }
  const isSet = FILTERS.some(setting);
  const all = counted(data.jobs.length, "job");
  const scope = `The filter keeps ${number(matching)} of ${all}. Everything below counts only those.`;
  fill(find("#scope"), isSet ? scope : `A filter applies to everything below it, which now counts ${all}.`);
  form.classList.toggle("set", isSet);
  find("#clear").hidden = !isSet;
}

// The keystrokes in one field make one step for Back.
let typingIn = null;

function onInput({ target }) {
  const { from, to } = form.elements;
  const changes = target.type === "date" ? { day: daysSetting(from.value, to.value) } : { [target.name]: target.value };
  change(changes, { replace: typingIn === target });
  typingIn = target.options ? null : target;
}

let drawnFilter = null;

function draw() {
  const focus = setting("open") ? `groups/${setting("open")}` : document.activeElement?.dataset.focus;
  const filter = JSON.stringify(FILTERS.map(setting));
  if (filter !== drawnFilter) rowLimits.clear();
  drawnFilter = filter;
  typingIn = null;
  if (setting("open")) unfolded.add(focus);

  const onAnyDay = matchingOnAnyDay(data.jobs);
  const jobs = onChosenDays(onAnyDay);
  const groups = groupRows(jobs);
  drawSteps();
  drawNodes();
  drawFilter(jobs.length);
  drawTrend(onAnyDay);
  drawGroups("groups", GROUP_COLUMNS, groups.filter((row) => row.group.owner !== "nobody"));
  drawGroups("stops", STOP_COLUMNS, groups.filter((row) => row.group.owner === "nobody"));
  drawUsers(jobs);
  const options = { name: "jobs", columns: JOB_COLUMNS, rows: jobs, sort: "-time", limit: 15, detail: jobDetail };
  const count = `${counted(jobs.length, "job")}, whether they failed or not`;
  drawSection("jobs", jobs.length > 1 && count, jobs.length ? table(options) : note("No job matches."));

  const focused = focus && find(`[data-focus="${CSS.escape(focus)}"]`);
  if (!focused) return;
  focused.focus({ preventScroll: true });
  if (setting("open")) focused.closest("tr").scrollIntoView();
}

// Makes the text that the words are looked for in while the reader is still reading.
function prepareWords(start) {
  const end = start + 2000;
  data.jobs.slice(start, end).forEach(wordsOf);
  if (end < data.jobs.length) setTimeout(prepareWords, 0, end);
}

fill(find("#headline"), summary.headline);
fill(find("#context"), prose(summary.context));
find("main").hidden = false;
offerChoices();
form.addEventListener("input", onInput);
form.addEventListener("submit", (event) => event.preventDefault());
find("#clear").addEventListener("click", () => change(NO_FILTER));
addEventListener("hashchange", draw);
draw();
setTimeout(prepareWords, 200, 0);
