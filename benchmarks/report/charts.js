// All that calls plotly. It reads tags in labels, so every string passes through `plain` here, and hover
// labels are finished text, never templates.

const COLORS = ["#2563c9", "#e8833a", "#2a9d78", "#c8405f", "#7d5bc6", "#3fb1d3", "#b8a22b", "#8a6248", "#e08bc0", "#4a5568"];
const GREY = "#aab2c0";
const MOST_LINES = COLORS.length;
const MOST_BARS = 24;

const plain = (text) =>
  String(text)
    .replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, " ")
    .replace(/[&<>%$]/g, (letter) => `&#${letter.charCodeAt(0)};`);
const hoverText = (...lines) => lines.flat().filter(Boolean).map((line) => plain(abbreviated(String(line), 120))).join("<br>");
const colorAt = (index) => COLORS[index % COLORS.length];
const leftOut = (shown, all, noun) => (all > shown ? `Shows ${shown} of ${all} ${noun}; the filters narrow them.` : "");

function axis({ title, log, ticks, share, ...more }) {
  return {
    title: { text: plain(title ?? ""), standoff: 8 },
    type: log ? "log" : "linear",
    ...(log ? { dtick: "D2" } : { rangemode: "tozero" }),
    ...(ticks && { tickvals: ticks, ticktext: ticks.map(String) }),
    ...(share && { tickformat: ".0%" }),
    automargin: true,
    gridcolor: "#edf0f4",
    zerolinecolor: "#c9cfd9",
    exponentformat: "none",
    separatethousands: true,
    minorloglabels: "complete",
    ...more,
  };
}

/** For a swept value: ticks at the values, and logarithmic when they span a wide range. */
function sweptAxis(title, values) {
  const ticks = sortedBy(distinct(values), (value) => value);
  return { title, log: ticks[0] > 0 && ticks.at(-1) >= 8 * ticks[0], ticks: ticks.length <= 12 ? ticks : undefined, rangemode: "normal" };
}

async function saveSvg(plot, { traces, layout, title, subtitle }) {
  const heading = { text: plain(title), subtitle: { text: plain(subtitle) }, x: 0.02, y: 1, yanchor: "top", pad: { t: 18 } };
  const figure = { data: traces, layout: { ...layout, title: heading, margin: { ...layout.margin, t: 80 } } };
  const href = await Plotly.toImage(figure, { format: "svg", width: Math.max(plot.clientWidth, 720), height: layout.height + 60 });
  element("a", { href, download: `${title.toLowerCase().replace(/\W+/g, "-")}.svg` }).click();
}

/** A card with an empty plot, which `drawCharts` fills once it is on the page. */
function chart({ title, notes = [], results, predicted, wide, traces, x, y, height = 300, layout: more }) {
  const names = traces.filter((trace) => trace.showlegend !== false).map((trace) => trace.name);
  const legendColumns = Math.max(1, Math.floor((wide ? 160 : 75) / (9 + Math.max(...names.map((name) => name.length)))));
  const legendRows = more?.showlegend === false ? 0 : Math.ceil(names.length / legendColumns);
  const layout = {
    height: height + 20 * legendRows,
    margin: { l: 10, r: 16, t: 10, b: 10 },
    font: { family: "system-ui, Helvetica, Arial, sans-serif", size: 12, color: "#3c4658" },
    legend: { orientation: "h", traceorder: "normal", x: 0, xref: "container", y: 0, yref: "container", yanchor: "bottom" },
    showlegend: true,
    hovermode: "closest",
    hoverlabel: { align: "left" },
    xaxis: axis(x),
    yaxis: axis(y),
    ...more,
  };
  traces = traces.map((trace) => ({ hoverinfo: "text", ...trace, name: plain(abbreviated(trace.name, 80)) }));
  const tags = [dataTag(results), predicted && "dashed: predicted"].filter(Boolean);
  const scope = scopeOf(results);
  const subtitle = [...tags, scope].join(" · ");
  const plot = element("div", { className: "plot", style: `height: ${layout.height}px`, figure: { traces, layout } });
  const save = element("button", { title: "Save as SVG", onclick: () => saveSvg(plot, { traces, layout, title, subtitle }) }, "SVG");
  return element("figure", { className: wide ? "card wide" : "card" },
    heading(title, tags.map(tag), save), note(notes.join(" ").trim()), plot, scope.includes(": ") && note(scope));
}

/** One at a time, so that the page answers meanwhile. The body is `aria-busy` until all are drawn. */
async function drawCharts() {
  if (document.body.ariaBusy === "true") return;
  document.body.ariaBusy = "true";
  const next = () => new Promise((resolve) => setTimeout(() => resolve(document.querySelector(".plot:empty"))));
  for (let plot = await next(); plot; plot = await next()) {
    try {
      await Plotly.newPlot(plot, plot.figure.traces, plot.figure.layout, { displayModeBar: false, responsive: true });
    } catch (error) {
      plot.textContent = `This could not be drawn: ${error.message}`;
    }
  }
  document.body.ariaBusy = "false";
}

function replaceContent(parent, ...children) {
  parent.querySelectorAll(".js-plotly-plot").forEach((plot) => Plotly.purge(plot));
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  drawCharts();
}

function errorBars(values, points, color) {
  const reach = (end, sign) => points.map((point, index) => (isNumber(point[end]) ? sign * (point[end] - values[index]) : 0));
  if (!points.some((point) => isNumber(point.high))) return { visible: false };
  return { type: "data", array: reach("high", 1), arrayminus: reach("low", -1), color, thickness: 1.2, width: 3 };
}

/** Each line is {name, points: [{x, y, low, high, text}], color, dash}. */
function lineChart({ lines, ...card }) {
  const traces = lines.map(({ name, points, dash, color }, index) => {
    color ??= colorAt(index);
    points = points.filter((point) => isNumber(point.x) && isNumber(point.y));
    const y = points.map((point) => point.y);
    return {
      name,
      x: points.map((point) => point.x),
      y,
      mode: points.length > 40 || dash === "dash" ? "lines" : "lines+markers",
      line: { color, dash, width: 2 },
      marker: { size: 7, symbol: dash ? "circle-open" : "circle" },
      error_y: errorBars(y, points, color),
      hovertext: points.map((point) => hoverText(name, point.text)),
    };
  }).filter((trace) => trace.y.length);
  return traces.length > 0 && chart({ ...card, traces });
}

/** A line for each series, named by what sets it apart. `point` gives a result's point. */
function linesOf(series, ignored, point) {
  const label = labeller(series.flat(), ...ignored);
  const lines = series.map((results) => ({ name: label(results[0]), results, points: results.map(point) }));
  return lines.sort((a, b) => isOurs(b.results[0]) - isOurs(a.results[0]) || inOrder(a.name, b.name)).slice(0, MOST_LINES);
}

/** A row for each label. Each part is {name, color, points: [{x, low, high, text} or undefined]}. */
function barChart({ labels, parts, beside, notes = [], ...card }) {
  const shown = labels.slice(0, MOST_BARS);
  const rows = shown.map((_, row) => row);
  const traces = parts.map(({ name, color, points }, index) => {
    points = rows.map((row) => points[row] ?? {});
    const x = points.map((point) => point.x ?? null);
    return {
      type: "bar",
      orientation: "h",
      name,
      x,
      y: rows,
      marker: { color: color ?? colorAt(index) },
      error_x: errorBars(x, points, "#1b2433"),
      hovertext: points.map((point, row) => hoverText(shown[row], point.text)),
    };
  }).filter((trace) => trace.x.some((value) => value > 0));
  const wide = card.wide ?? shown.some((label) => label.length > 44);
  const ticktext = shown.map((label) => plain(abbreviated(label, wide ? 80 : 44)));
  return traces.length > 0 && chart({
    ...card,
    wide,
    traces,
    notes: [...notes, leftOut(shown.length, labels.length, "cases")],
    height: 80 + Math.max(70, shown.length * (beside ? 8 + 11 * traces.length : 24)),
    y: { tickvals: rows, ticktext, range: [rows.length - 0.4, -0.6], showgrid: false, zeroline: false, ticklabelstandoff: 6 },
    layout: { barmode: beside ? "group" : "stack", bargap: 0.28, showlegend: parts.length > 1 },
  });
}

/** A bar for each row of `labelled`, split as `split(result)` says. Without `units`, each bar is 100%. */
function stackedChart({ rows, split, format, units, axisTitle, colors, ...card }) {
  const splits = rows.map(({ result }) => new Map(Object.entries(split(result))));
  const totals = splits.map((parts) => sum([...parts.values()]));
  const unit = units && unitFor(units, totals.slice(0, MOST_BARS));
  const parts = distinct(splits.flatMap((parts) => [...parts.keys()])).map((name) => ({
    name: spaced(name),
    color: colors?.get(name),
    points: splits.map((parts, row) => ({
      x: parts.get(name) / (unit?.size ?? totals[row]),
      text: `${spaced(name)}: ${format(parts.get(name))}, ${percent(parts.get(name) / totals[row])} of ${format(totals[row])}`,
    })),
  }));
  const x = unit ? { title: `${axisTitle} (${unit.name})` } : { title: axisTitle, share: true, range: [0, 1.005] };
  return barChart({ ...card, results: rows.map((row) => row.result), labels: rows.map((row) => row.label), parts, x });
}
