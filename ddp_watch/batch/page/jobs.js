// Reads the jobs that writing.py has written, filters them and sums them up. Null stands for what is not known.

function readData() {
  const source = find("#data");
  const { summary, texts, jobs } = JSON.parse(source.textContent);
  source.remove();
  const groups = new Map(summary.groups.map((group) => [group.id, group]));
  return { summary, groups, texts, jobs: jobs.map((row, id) => readJob(row, id, texts, groups)) };
}

function readJob(row, id, texts, groups) {
  const [name, group, user, nodes, time, gpus, hours, state, summary, files, host, rank, confidence, file] = row;
  return {
    id,
    name,
    group: groups.get(texts[group]) ?? null,
    user: texts[user],
    nodes: texts[nodes],
    time,
    gpus,
    hours,
    state: texts[state],
    summary: texts[summary] ?? "",
    files,
    host: texts[host] ?? null,
    rank: rank ?? null,
    confidence: texts[confidence] ?? null,
    file: file ?? null,
    evidence: row[14] ?? null,
    advice: row[15] ?? null,
    words: null,
  };
}

const data = readData();
const causeOf = (job) => job.group?.cause ?? "none";
const hasFailed = (job) => job.group !== null && job.group.owner !== "nobody";
const nodesOf = (job) => job.nodes?.split(" ") ?? [];
const filesOf = (job) => job.files.map(([folder, name]) => (data.texts[folder] ?? "") + name);
const evidenceOf = (job) => (job.evidence ?? []).map(([line, text]) => ({ line, text: data.texts[text] ?? "" }));
const adviceOf = (job) => (job.advice ?? []).map((text) => data.texts[text] ?? "");

function wordsOf(job) {
  if (job.words === null) {
    const own = [job.name, job.user, job.nodes, job.host, job.state, job.summary, job.group?.cause, job.group?.title];
    job.words = own.concat(filesOf(job), evidenceOf(job).map(({ text }) => text)).join("\n").toLowerCase();
  }
  return job.words;
}

// Applies all of the filter but its days, because the trend shows a chosen day among the others.
function matchingOnAnyDay(jobs) {
  const [owner, cause, user, node] = ["owner", "cause", "user", "node"].map(setting);
  const words = setting("words").toLowerCase().split(/\s+/).filter(Boolean);
  return jobs.filter(
    (job) =>
      (!owner || job.group?.owner === owner) &&
      (!cause || causeOf(job) === cause) &&
      (!user || job.user === user) &&
      (!node || job.host === node || (job.nodes?.includes(node) && nodesOf(job).includes(node))) &&
      words.every((word) => wordsOf(job).includes(word)),
  );
}

function onChosenDays(jobs) {
  const [from, to] = chosenDays();
  if (from === null && to === null) return jobs;
  return jobs.filter(({ time }) => time !== null && time >= (from ?? -Infinity) && midnight(time) <= (to ?? Infinity));
}

function grouped(items, keyOf) {
  const byKey = new Map();
  for (const item of items) {
    const key = keyOf(item);
    if (byKey.has(key)) byKey.get(key).push(item);
    else byKey.set(key, [item]);
  }
  return byKey;
}

// `hours` is the sum over the jobs whose cost is known, and `isPartial` says that some job's is not.
function tally(jobs) {
  const sum = { jobs, hours: null, isPartial: false, users: new Set(), lacksUser: false, first: null, last: null };
  for (const { hours, user, time } of jobs) {
    if (hours === null) sum.isPartial = true;
    else sum.hours += hours;
    if (user === null) sum.lacksUser = true;
    else sum.users.add(user);
    if (time === null) continue;
    sum.first = Math.min(sum.first ?? time, time);
    sum.last = Math.max(sum.last ?? time, time);
  }
  return sum;
}

// Both come the costliest first, and then the most frequent, as in the text summary.
const byCost = (a, b) => (b.hours ?? 0) - (a.hours ?? 0) || b.jobs.length - a.jobs.length;

function groupRows(jobs) {
  const byGroup = grouped(jobs, (job) => job.group);
  const present = data.summary.groups.filter((group) => byGroup.has(group));
  return present.map((group) => ({ id: group.id, group, ...tally(byGroup.get(group)) })).sort(byCost);
}

function userRows(jobs) {
  const rows = [...grouped(jobs, (job) => job.user)].map(([id, own]) => ({
    id,
    all: own.length,
    ...tally(own.filter(hasFailed)),
  }));
  return rows.filter((row) => row.jobs.length).sort((a, b) => byCost(a, b) || (a.id < b.id ? -1 : 1));
}
