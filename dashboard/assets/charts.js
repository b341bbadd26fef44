// Charts, polling and formats that know nothing of levee's statistics, so that
// other pages can use them. The page loads levee.css and uPlot.iife.min.js.

const significant = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });
const orDash = (format) => (n) => (Number.isFinite(n) ? format(n) : "–");

// Each format gives a dash for a figure that is missing.
export const count = orDash(significant.format);
export const percent = orDash((share) => `${Math.floor(share * 1000 + 1e-9) / 10}%`); // never rounded up to 100%
export const duration = orDash((s) => {
  if (s === 0) return "0";
  if (s < 1e-3) return `${count(s * 1e6)} µs`;
  return s < 1 ? `${count(s * 1e3)} ms` : `${count(s)} s`;
});
export const bytes = orDash((n) => {
  const power = Math.min(3, Math.floor(Math.log2(Math.max(n, 1)) / 10));
  return `${+(n / 1024 ** power).toFixed(1)} ${["B", "KiB", "MiB", "GiB"][power]}`;
});

// element makes a node. Children that are strings become text, never markup.
export function element(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

// poll fetches JSON for as long as the page is open, one request at a time. A
// server that takes longer than timeout milliseconds counts as not answering.
export async function poll(url, { onData, onError, every = 1000, timeout = 3000 }) {
  for (;;) {
    await fetch(url, { signal: AbortSignal.timeout(timeout) })
      .then((response) => (response.ok ? response.json() : Promise.reject(new Error(`HTTP ${response.status}`))))
      .then(onData, onError)
      .catch(reportError);
    await new Promise((resolve) => setTimeout(resolve, every));
  }
}

const colorOf = (name) => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`).trim();
export const clock = (seconds) => new Date(seconds * 1000).toLocaleTimeString("en-GB");

// A finger never leaves a chart as a mouse does, so what it points at is shown for a time.
const tapMilliseconds = 4000;

// timeChart draws a chart and its legend in parent, and returns a function that
// shows rows. A row has a time, in Unix seconds, and a field for each series; a
// field that is missing is a gap. The options are:
//
//   series   a list of {field, label, color}; a color is blue, green, amber, red or violet
//   format   one of the formats above
//   span     the most seconds shown
//   least    the lowest that the top of the axis goes
//   stacked  piles the series up, as shares of one
//   lines    leaves the area under each series unfilled
export function timeChart(parent, { series, format = count, span = 120, least = 1, stacked = false, lines = false }) {
  let rows = [];
  const figures = series.map(() => element("b", "", "–"));
  const legend = element("ul", "legend", ...series.map((s, i) => {
    const item = element("li", "", s.label, figures[i]);
    item.style.setProperty("--tone", `var(--${s.color})`);
    return item;
  }));
  const when = element("li", "when");
  legend.append(when);
  const showFigures = ({ cursor }) => {
    const pointedAt = cursor.left >= 0 ? rows[cursor.idx] : undefined;
    const row = pointedAt ?? rows.at(-1) ?? {};
    when.textContent = pointedAt ? `at ${clock(row.time)}` : "";
    series.forEach((s, i) => (figures[i].textContent = format(row[s.field])));
  };
  const box = element("div", "plot");
  parent.append(legend, box);

  const size = () => ({ width: box.clientWidth, height: box.clientHeight });
  const axis = { stroke: () => colorOf("muted"), font: "11px system-ui, sans-serif", ticks: { show: false } };
  const timeRange = () => {
    const end = rows.at(-1)?.time ?? Date.now() / 1000;
    return [Math.max(end - span, Math.min(end - 15, rows[0]?.time ?? end)), end];
  };
  const plot = new uPlot({
    ...size(),
    padding: [8, 24, 0, 0],
    legend: { show: false },
    cursor: { y: false, drag: { x: false }, points: { show: false } },
    hooks: { setCursor: [showFigures] },
    scales: { x: { range: timeRange }, y: { range: (_, __, max) => [0, stacked ? 1 : Math.max(least, max * 1.1)] } },
    axes: [
      { ...axis, size: 26, space: 80, incrs: [5, 10, 15, 30, 60, 300], grid: { show: false }, values: (_, ticks) => ticks.map(clock) },
      { ...axis, size: 54, space: 40, grid: { stroke: () => colorOf("line"), width: 1 }, values: (_, ticks) => ticks.map(format) },
    ],
    series: [{}, ...series.map((s) => ({
      width: stacked ? 0 : 2,
      stroke: () => colorOf(s.color),
      fill: lines ? undefined : () => colorOf(s.color) + (stacked ? "b0" : "1c"),
      points: { show: lines, size: 4, fill: () => colorOf(s.color) }, // a figure between two gaps has no line
    }))],
    bands: stacked ? series.slice(1).map((_, i) => ({ series: [i + 2, i + 1] })) : [],
  }, [[], ...series.map(() => [])], box);
  let release;
  box.addEventListener("pointerup", ({ pointerType }) => {
    clearTimeout(release);
    if (pointerType !== "mouse") release = setTimeout(() => plot.setCursor({ left: -10, top: -10 }), tapMilliseconds);
  });
  new ResizeObserver(() => plot.setSize(size())).observe(box);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw());

  return (newRows) => {
    rows = newRows;
    const columns = series.map((_, i) => rows.map((row) => {
      const height = series.slice(stacked ? 0 : i, i + 1).reduce((sum, s) => sum + row[s.field], 0);
      return Number.isFinite(height) ? height : null;
    }));
    plot.setData([rows.map((row) => row.time), ...columns]);
    showFigures(plot);
  };
}
