import { bytes, count, duration, element, percent, poll, timeChart } from "./charts.js";
import { cachesOf, rates } from "./rates.js";

const span = 120; // seconds of history
const $ = (id) => document.getElementById(id);
const pill = (text, tone) => element("span", `pill ${tone}`, text);

const charts = [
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

function record(snapshot) {
  const time = Date.now() / 1000;
  history = [...history.filter((old) => old.time > time - span - 5 && old.time < time), { ...snapshot, time }];
}

// replace leaves content that has not changed alone, so that a key can be selected and copied.
function replace(parent, children) {
  const same = (node, i) => node.isEqualNode(parent.children[i]);
  if (children.length !== parent.children.length || !children.every(same)) parent.replaceChildren(...children);
}

function showTable(id, headings, rows, whenEmpty) {
  const row = (tag, cells) => element("tr", "", ...cells.map((cell) => element(tag, "", cell)));
  replace($(id), rows.length === 0 ? [element("caption", "", whenEmpty)] : [
    element("thead", "", row("th", headings)),
    element("tbody", "", ...rows.map((cells) => row("td", cells))),
  ]);
}

function showStatus(text, tone, banner = "") {
  if ($("status").textContent !== text) $("status").textContent = text; // a screen reader announces each change
  if ($("banner").textContent !== banner) $("banner").textContent = banner;
  $("status").className = `pill ${tone}`;
  $("banner").hidden = !banner;
  document.title = `levee: ${text}`;
}

function verdict(stats, now) {
  if (cachesOf(stats).some((cache) => cache.BreakerOpen)) return ["Database failing", "bad"];
  if (now.shed > 0) return ["Shedding load", "bad"];
  if (stats.Degraded) return ["Redis degraded", "warn"];
  return now.errors > 0 ? ["Reads failing", "warn"] : ["Healthy", "good"];
}

function showHealth(stats) {
  const nodes = stats.Nodes ?? [];
  const state = (ok, good, bad) => (ok ? pill(good, "good") : pill(bad, "bad"));
  const open = cachesOf(stats).filter((cache) => cache.BreakerOpen).length;
  const redis = nodes.length === 0 ? [["Redis", stats.Degraded ? pill("down", "bad") : pill("not used", "")]] : [
    ...nodes.map((node) => [node.Addr === "redis" ? "Redis" : node.Addr, state(node.Up, "up", "down")]),
    ["Invalidations", state(stats.Subscribed, "subscribed", "not heard")],
  ];
  const facts = [
    ...redis,
    ["Database breakers", state(open === 0, "closed", `${open} open`)],
    ["Pending replays", stats.PendingReplays > 0 ? pill(count(stats.PendingReplays), "warn") : "0"],
    ["Load slots in use", stats.MaxLoads < 0 ? `${stats.LoadsRunning}` : `${stats.LoadsRunning} of ${stats.MaxLoads}`],
    ["Keys waiting for a slot", count(stats.LoadsQueued)],
  ];
  replace($("health"), facts.map(([name, value]) => element("div", "", element("dt", "", name), element("dd", "", value))));
}

const cacheColumns = {
  "Cache": (c) => c.Name,
  "Breaker": (c) => (c.BreakerOpen ? pill("open", "bad") : pill("closed", "good")),
  "Bloom filter": ({ Bloom: b }) => (b.Ready ? pill("ready", "good") : b.Enabled ? pill("not ready", "warn") : "off"),
  "Requests": (c) => count(c.Reads),
  "Queries": (c) => count(c.Loads),
  "Failed queries": (c) => count(c.LoadErrors),
  "Stale answers": (c) => count(c.StaleAnswers),
  "Shed": (c) => count(c.Shed),
  "Writes": (c) => count(c.Writes),
  "Local entries": (c) => count(c.LocalEntries),
  "Local size": (c) => bytes(c.LocalBytes),
};

function showKeys(id, caches, list, figure, heading, format, whenEmpty) {
  const keys = caches.flatMap((cache) => (cache[list] ?? []).map((key) => ({ ...key, cache: cache.Name })));
  const top = keys.sort((a, b) => b[figure] - a[figure]).slice(0, 10);
  showTable(id, ["Key", "Cache", heading], top.map((k) => [element("code", "", k.Key), k.cache, format(k[figure])]), whenEmpty);
}

function show() {
  const name = $("cache").value;
  const rows = history.map((snapshot, i) => ({ time: snapshot.time, ...rates(history[i - 1], snapshot, name) }));
  charts.forEach((draw) => draw(rows));
  const now = rows.at(-1);
  for (const id of ["reads", "loads", "errors"]) $(id).textContent = count(now[id]);
  $("hits").textContent = percent(now.hits);
  $("errors").classList.toggle("bad", now.errors > 0);
  if (!latest) return;

  const caches = cachesOf(latest, name);
  const cells = (cache) => Object.values(cacheColumns).map((column) => column(cache));
  showHealth(latest);
  showTable("caches", Object.keys(cacheColumns), caches.map(cells), "This client has no caches yet.");
  showKeys("hot", caches, "HotKeys", "ReadsPerSecond", "Reads a second", count, "No key is read often enough to stand out.");
  showKeys("big", caches, "BigKeys", "Bytes", "Size", bytes, "No stored value has been seen.");
}

function onData(stats) {
  const switched = latest && latest.Instance !== stats.Instance;
  latest = stats;
  record(stats);
  const listed = new Set([...$("cache").options].map((option) => option.value));
  for (const { Name } of cachesOf(stats)) if (!listed.has(Name)) $("cache").add(new Option(Name, Name));
  document.body.classList.remove("offline");
  showStatus(...verdict(stats, rates(history.at(-2), stats)),
    switched ? "Another instance answered. If this stays, a load balancer is in the way: open one instance directly." : "");
  show();
}

let answeredAt;

function onError(error) {
  answeredAt = history.findLast((snapshot) => snapshot.Instance)?.time ?? answeredAt;
  record({});
  const since = answeredAt ? ` The figures below are from ${new Date(answeredAt * 1000).toLocaleTimeString("en-GB")}.` : "";
  document.body.classList.add("offline");
  showStatus("Not answering", "bad", `The server is not answering (${error.message}).${since} Trying again.`);
  show();
}

$("cache").addEventListener("change", show);
poll("stats.json", { onData, onError });
