import { count, duration, element, poll, timeChart } from "./dashboard/charts.js";

const $ = (id) => document.getElementById(id);
const whole = new Intl.NumberFormat("en").format;

// A screen reader announces each change, so text that is the same is left alone.
function setText(id, text) {
  if ($(id).textContent !== text) $(id).textContent = text;
}

// chart draws one figure of both sides.
function chart(id, figure, options) {
  const draw = timeChart($(id), { span: 60, ...options, series: [
    { field: "unprotected", label: "Unprotected", color: "red" },
    { field: "levee", label: "levee", color: "green" },
  ] });
  return (samples) => draw(samples.map((s) => (
    { time: s.time, unprotected: figure(s.unprotected, s.seconds), levee: figure(s.levee, s.seconds) })));
}

const charts = [
  chart("queries", (side, seconds) => Math.round(side.queries / seconds), { least: 100, format: count }),
  chart("peak", (side) => side.peak_queries, { least: 10, format: count }),
  chart("wait", (side) => side.p99_ms / 1000, { least: 0.02, format: duration }),
];

const figures = [
  ["Reads finished", (side) => whole(side.requests)],
  ["Queries", (side) => whole(side.queries)],
  ["Keys in them", (side) => whole(side.keys_loaded)],
  ["Most at once", (side) => whole(side.peak_queries)],
  ["Worst p99 wait", (side) => duration(side.p99_ms / 1000)],
  ["Errors", (side) => whole(side.errors)],
  ["Wrong answers", (side) => whole(side.wrong)],
];

function showStatus(text, tone, banner = "") {
  setText("status", text);
  setText("banner", banner);
  $("status").className = `pill ${tone}`;
  $("banner").hidden = !banner;
}

function makeButton({ name, title, story, obstacle }) {
  const button = element("button", "", title);
  button.id = name;
  button.title = obstacle ? `Not on this Redis: ${obstacle}.` : story;
  // The next poll tells what came of it, be that a refusal or a lost server.
  button.onclick = () => fetch(`incidents/${name}`, { method: "POST" }).catch(() => {});
  return button;
}

function show({ stage, rate, incidents, latest, samples }) {
  if (!$("incidents").hasChildNodes()) $("incidents").append(...incidents.map(makeButton));
  for (const { name, obstacle } of incidents) {
    $(name).disabled = latest.running || Boolean(obstacle);
    $(name).classList.toggle("running", latest.running && name === latest.incident);
  }
  const incident = incidents.find(({ name }) => name === latest.incident);
  if (incident) {
    setText("story", incident.story);
    setText("latest", incident.title + (latest.running ? ", so far" : ""));
  }
  $("outcome").replaceChildren(...figures.map(([label, figure]) => element("tr", "", element("th", "", label),
    ...[latest.unprotected, latest.levee].map((side) => element("td", "", incident ? figure(side) : "–")))));

  setText("traffic", `on top of ${whole(rate)} reads a second to each cache`);
  setText("stage", `Each cache has ${stage}`);
  showStatus(...(latest.running ? [incident.title, "warn"] : ["Steady traffic", "good"]), latest.error && `The incident broke off: ${latest.error}`);
  document.body.classList.remove("offline");
  for (const draw of charts) draw(samples);
}

function showOffline() {
  showStatus("Stopped", "bad", "The demo does not answer. Start it again with: levee demo --serve");
  document.body.classList.add("offline");
  for (const button of $("incidents").children) button.disabled = true;
}

poll("state.json", { onData: show, onError: showOffline, every: 400 });
