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
  { name: "requests", label: "Reads finished" },
  { name: "queries", label: "Queries" },
  { name: "keys_loaded", label: "Keys in them" },
  { name: "peak_queries", label: "Most at once" },
  { name: "p99_ms", label: "Worst p99 wait", format: (ms) => duration(ms / 1000) },
  { name: "errors", label: "Errors" },
  { name: "wrong", label: "Wrong answers" },
];

function showOutcome(latest, incident) {
  $("outcome").replaceChildren(...figures.map(({ name, label, format = whole }) => (
    element("tr", name === incident?.figure ? "decisive" : "", element("th", "", label),
      ...[latest.unprotected, latest.levee].map((side) => element("td", "", incident ? format(side[name]) : "–"))))));
  setText("latest", incident ? incident.title + (latest.running ? ", so far" : "") : "none yet");
  const decisive = figures.find(({ name }) => name === incident?.figure);
  setText("lesson", incident ? `Compare “${decisive.label}”. ${incident.why}` : "Every answer is checked against the database.");
}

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
  button.onclick = () => {
    if (button.ariaDisabled !== "true") fetch(`incidents/${name}`, { method: "POST" }).catch(() => {});
  };
  return button;
}

function show({ stage, rate, incidents, latest, samples }) {
  if (!$("incidents").hasChildNodes()) $("incidents").append(...incidents.map(makeButton));
  for (const { name, obstacle } of incidents) {
    $(name).disabled = Boolean(obstacle);
    $(name).ariaDisabled = String(latest.running); // a disabled button would lose the keyboard's focus
    $(name).classList.toggle("running", latest.running && name === latest.incident);
  }
  const incident = incidents.find(({ name }) => name === latest.incident);
  setText("story", latest.running ? incident.story : "No incident is under way. Both caches answer the steady traffic.");
  showOutcome(latest, incident);

  setText("traffic", `on top of ${whole(rate)} reads a second to each cache`);
  setText("stage", `Each cache has ${stage}`);
  showStatus(...(latest.running ? [incident.title, "warn"] : ["Steady traffic", "good"]), latest.error && `The incident broke off: ${latest.error}`);
  document.body.classList.remove("offline");
  for (const draw of charts) draw(samples);
}

function showOffline() {
  showStatus("Stopped", "bad", "The demo does not answer. Start it again with: levee demo --serve");
  document.body.classList.add("offline");
  for (const button of $("incidents").children) button.ariaDisabled = "true";
}

// An incident can keep the demo busy for seconds. One that has stopped refuses at once.
poll("state.json", { onData: show, onError: showOffline, every: 400, timeout: 15_000 });
