import { bytes, clock, count, duration, element, percent, poll, timeChart } from "./charts.js";
import { findings, isBalanced } from "./health.js";
import { cachesOf, earlier, hitRatio, longestWindow, rates } from "./rates.js";

const span = 120; // seconds in a chart
const averaged = 10; // seconds behind a tile's rate, and a percentile
const $ = (id) => document.getElementById(id);
const pill = (text, tone) => element("span", `pill ${tone}`, text);

const [drawTraffic, drawTiers, drawLatency] = [
  timeChart($("traffic"), { span, series: [
    { field: "reads", label: "Requests", color: "blue" },
    { field: "errors", label: "Errors", color: "red" },
    { field: "loads", label: "Database queries", color: "amber" },
  ] }),
  timeChart($("tiers"), { span, stacked: true, format: percent, series: [
    { field: "local", label: "Local tier", color: "green" },
    { field: "redis", label: "Redis", color: "blue" },
    { field: "bloom", label: "Bloom filter", color: "violet" },
    { field: "origin", label: "Database", color: "amber" },
  ] }),
  timeChart($("latency"), { span, lines: true, least: 1e-3, format: duration, series: [
    { field: "waitMedian", label: "Wait, median", color: "green" },
    { field: "waitTail", label: "Wait, p99", color: "blue" },
    { field: "loadTail", label: "Query, p99", color: "amber" },
  ] }),
];

let history = []; // snapshots with the time of their arrival; a failed poll has only that
let latest;
let found = []; // the findings at the latest snapshot

function record(snapshot) {
  const time = Date.now() / 1000;
  history = [...history.filter((old) => old.time > time - span - longestWindow && old.time < time), { ...snapshot, time }];
}

// replace leaves content that has not changed alone, so that a key can be selected and copied.
function replace(parent, children) {
  const same = (node, i) => node.isEqualNode(parent.children[i]);
  if (children.length !== parent.children.length || !children.every(same)) parent.replaceChildren(...children);
}

function showTable(id, headings, rows, whenEmpty) {
  const cell = (content, i) => {
    const node = element("td", "", content);
    node.dataset.label = headings[i]; // for a narrow screen, which has no row of headings
    return node;
  };
  replace($(id), rows.length === 0 ? [element("caption", "", whenEmpty)] : [
    element("thead", "", element("tr", "", ...headings.map((heading) => element("th", "", heading)))),
    element("tbody", "", ...rows.map((cells) => element("tr", "", ...cells.map(cell)))),
  ]);
}

function showStatus(text, tone, banner = "") {
  if ($("status").textContent !== text) $("status").textContent = text; // a screen reader announces each change
  if ($("banner").textContent !== banner) $("banner").textContent = banner;
  $("status").className = `pill ${tone}`;
  $("banner").hidden = !banner;
  document.title = `levee: ${text}`;
}

function showFindings() {
  const shown = 5;
  const names = (caches) => caches.slice(0, shown).join(", ") + (caches.length > shown ? ` and ${caches.length - shown} more` : "");
  replace($("findings"), found.map(({ title, tone, detail, caches }) => (
    element("li", tone, element("b", "", title, caches.length > 0 ? `: ${names(caches)}.` : "."), ` ${detail}`))));
  $("findings").hidden = found.length === 0;
}

const state = (ok, good, bad) => (ok ? pill(good, "good") : pill(bad, "bad"));

// breakerTone is for the open breakers of these caches.
function breakerTone(caches) {
  const failing = found.find(({ title }) => title === "Database failing")?.caches ?? [];
  return caches.some((cache) => failing.includes(cache.Name)) ? "bad" : "";
}

// redisFacts names only the masters that are down, since a Cluster can have dozens.
function redisFacts({ Nodes: nodes, Degraded, Subscribed }) {
  if (!nodes?.length) return [["Redis", Degraded ? pill("down", "bad") : pill("not used", "")]];
  const down = nodes.filter((node) => !node.Up);
  const up = `${nodes.length - down.length} of ${nodes.length} up`;
  const servers = nodes[0].Addr === "redis" ? [["Redis", state(nodes[0].Up, "up", "down")]] : [
    ["Redis masters", state(down.length === 0, up, up)],
    ...down.map((node) => [node.Addr, pill("down", "bad")]),
  ];
  return [...servers, ["Invalidations", state(Subscribed, "subscribed", "not heard")]];
}

// fleetFacts has nothing if FleetMaxLoads is Off.
function fleetFacts({ Limiting, Limit, Instances, Latency, Baseline }) {
  if (Instances === 0) return [];
  const limit = `${count(Limit)} at once`;
  return [
    ["Fleet's load limit", Limiting ? pill(limit, "warn") : Limit > 0 ? limit : "not needed"],
    ["Instances with loads", count(Instances)],
    ["Query time against baseline", Baseline > 0 ? `${Latency > 0 ? duration(Latency / 1e9) : "–"} against ${duration(Baseline / 1e9)}` : "–"],
  ];
}

function showHealth(stats) {
  const open = cachesOf(stats).filter((cache) => cache.BreakerOpen);
  const slots = `${stats.LoadsRunning} of ${stats.MaxLoads}`;
  const facts = [
    ...redisFacts(stats),
    ["Database breakers", open.length === 0 ? pill("closed", "good") : pill(`${open.length} open`, breakerTone(open))],
    ["Pending replays", stats.PendingReplays > 0 ? pill(count(stats.PendingReplays), "warn") : "0"],
    ["Load slots in use", stats.MaxLoads < 0 ? `${stats.LoadsRunning}` : stats.LoadsRunning < stats.MaxLoads ? slots : pill(slots, "warn")],
    ["Keys waiting for a slot", count(stats.LoadsQueued)],
    ...fleetFacts(stats.Fleet),
  ];
  replace($("health"), facts.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
}

const period = ({ seconds }) => (seconds ? `last ${Math.round(seconds)} s` : "since the start");

function ratioCell(cache) {
  const ratio = hitRatio(history, history.findLast((snapshot) => snapshot.Instance) ?? {}, cache.Name);
  return element("span", "", percent(ratio.hits), " ", element("small", "", Number.isFinite(ratio.hits) ? period(ratio) : ""));
}

const cacheColumns = {
  "Cache": (c) => c.Name,
  "Breaker": (c) => (c.BreakerOpen ? pill("open", breakerTone([c])) : pill("closed", "good")),
  "Bloom filter": ({ Bloom: b }) => (b.Ready ? pill("ready", "good") : b.Enabled ? pill("not ready", "warn") : "off"),
  "Hit ratio": ratioCell,
  "Requests": (c) => count(c.Reads),
  "Queries": (c) => count(c.Loads),
  "Failed queries": (c) => count(c.LoadErrors),
  "Stale answers": (c) => count(c.StaleAnswers),
  "Shed": (c) => count(c.Shed),
  "Invalid keys": (c) => count(c.InvalidKeys),
  "Writes": (c) => count(c.Writes),
  "Local entries": (c) => count(c.LocalEntries),
  "Local size": (c) => bytes(c.LocalBytes),
};

function showKeys(id, caches, list, figure, heading, format, whenEmpty) {
  const keys = caches.flatMap((cache) => (cache[list] ?? []).map((key) => ({ ...key, cache: cache.Name })));
  const top = keys.sort((a, b) => b[figure] - a[figure]).slice(0, 10);
  showTable(id, ["Key", "Cache", heading], top.map((k) => [element("code", "", k.Key), k.cache, format(k[figure])]), whenEmpty);
}

function showRates(name) {
  const now = history.at(-1);
  const rows = (figures) => history.flatMap((snapshot, i) => (
    snapshot.time < now.time - span - 1 ? [] : [{ time: snapshot.time, ...figures(snapshot, history[i - 1]) }]));
  const average = (snapshot) => rates(earlier(history, snapshot, averaged), snapshot, name);
  drawTraffic(rows((snapshot, previous) => rates(previous, snapshot, name)));
  drawLatency(rows(average));
  drawTiers(rows((snapshot) => {
    const ratio = hitRatio(history, snapshot, name);
    return ratio.idle ? {} : ratio;
  }));

  const [mean, ratio] = [average(now), hitRatio(history, now, name)];
  for (const id of ["reads", "loads", "errors"]) $(id).textContent = count(mean[id]);
  $("errors").classList.toggle("bad", mean.errors > 0);
  $("hits").textContent = percent(ratio.hits);
  $("hits-period").textContent = period(ratio);
}

function show() {
  if (history.length === 0) return;
  const name = $("cache").value;
  showRates(name);
  if (!latest) return;

  const caches = cachesOf(latest, name);
  const cells = (cache) => Object.values(cacheColumns).map((column) => column(cache));
  showFindings();
  showHealth(latest);
  showTable("caches", Object.keys(cacheColumns), caches.map(cells), "This client has no caches yet.");
  showKeys("hot", caches, "HotKeys", "ReadsPerSecond", "Reads a second", count, "No key is read often enough to stand out.");
  showKeys("big", caches, "BigKeys", "Bytes", "Size", bytes, "No stored value has been seen.");
}

function onData(stats) {
  latest = stats;
  record(stats);
  found = findings(history);
  const listed = new Set([...$("cache").options].map((option) => option.value));
  for (const { Name } of cachesOf(stats)) if (!listed.has(Name)) $("cache").add(new Option(Name, Name));
  document.body.classList.remove("offline");
  const { title, tone } = found[0] ?? { title: "Healthy", tone: "good" };
  showStatus(title, tone, isBalanced(history) ? "Several instances answer in turn, as behind a load balancer. Open one instance directly." : "");
  show();
}

let answeredAt;

function onError(error) {
  answeredAt = history.findLast((snapshot) => snapshot.Instance)?.time ?? answeredAt;
  record({});
  const since = answeredAt ? ` The figures below are from ${clock(answeredAt)}.` : "";
  document.body.classList.add("offline");
  showStatus("Not answering", "bad", `The server is not answering (${error.message}).${since} Trying again.`);
  show();
}

$("cache").addEventListener("change", show);
poll("stats.json", { onData, onError });
