// Memory by category, against a swept size, and over one step.

const CATEGORY_COLORS = new Map(
  ["weights", "feature_maps", "weight_gradients", "activation_gradients", "optimizer_state", "workspace", "input", "communication"]
    .map((name, index) => [name, COLORS[index]]),
);

function categoryChart(rows, units, title = "Memory") {
  return stackedChart({
    title: `${title} at the peak, by category`,
    rows, units,
    split: (result) => result.memory.at_peak,
    colors: CATEGORY_COLORS,
    format: bytes,
    axisTitle: units ? "memory" : "share of the peak",
  });
}

function sweptMemoryChart(results, name) {
  const peak = (result) => result.memory.peak_bytes;
  const series = seriesAlong(results, name).filter((same) => distinct(same.map(peak)).length > 1);
  const unit = unitFor(BYTES, series.flat().map(peak));
  const sized = (size) => ({ y: (size ?? NaN) / unit.size, text: bytes(size) });
  const withInference = (line, index) => {
    const color = colorAt(index);
    if (line.results[0].task === "infer") return { ...line, color, name: `${line.name}: inference`, dash: "dot" };
    if (!line.results.some((result) => result.inference_memory)) return { ...line, color };
    const points = line.results.map((result, at) => ({ x: line.points[at].x, ...sized(result.inference_memory?.peak_bytes) }));
    return [{ ...line, color, name: `${line.name}: training` }, { name: `${line.name}: inference`, points, color, dash: "dot" }];
  };
  return sweepChart({
    series, name,
    title: "Peak memory",
    point: (result) => sized(peak(result)),
    more: withInference,
    y: { title: unit.name },
  });
}

function memoryCards(results) {
  const sized = results.filter((result) => result.memory?.peak_bytes > 0);
  const title = ({ task }) => (task === "plan" ? "Planned memory" : task === "infer" ? "Memory of inference" : "Memory");
  return [
    groups(sized.filter((result) => result.memory.at_peak), title).map((same) => categoryChart(labelled(same), BYTES, title(same[0]))),
    numericFactors(sized).map((name) => sweptMemoryChart(sized, name)),
  ];
}

function timelineChart(result) {
  const { timeline, timeline_launches: launches, peak_bytes } = result.memory ?? {};
  if (!timeline || !launches) return null;
  const unit = unitFor(BYTES, [peak_bytes]);
  // What hardly changes lies lowest, and the spikes of workspace on top, so that every shape can be read.
  const swing = ([category, sizes]) => (category === "workspace" ? Infinity : Math.max(...sizes) - Math.min(...sizes));
  const traces = sortedBy(Object.entries(timeline), swing).filter(([, sizes]) => sizes.some(Boolean)).map(([category, sizes]) => ({
    name: spaced(category),
    x: launches,
    y: sizes.map((size) => size / unit.size),
    stackgroup: "memory",
    mode: "lines",
    line: { width: 0, color: CATEGORY_COLORS.get(category) },
    fillcolor: CATEGORY_COLORS.get(category),
    hovertext: sizes.map((size) => hoverText(`${spaced(category)}: ${bytes(size)}`)),
  }));
  return chart({
    title: "Memory over a step",
    notes: [`The peak is ${bytes(peak_bytes)}.`],
    results: [result],
    traces,
    x: { title: "kernel launch" },
    y: { title: unit.name },
    layout: { hovermode: "x unified" },
  });
}

function layerChart(result) {
  const layers = sortedBy(Object.entries(result.memory?.by_layer ?? {}), ([, size]) => -size).slice(0, 10);
  const unit = unitFor(BYTES, layers.map(([, size]) => size));
  return barChart({
    title: "Layers that hold the most at the peak",
    results: [result],
    labels: layers.map(([layer]) => layer || "(no layer)"),
    parts: [{ name: "memory", points: layers.map(([, size]) => ({ x: size / unit.size, text: bytes(size) })) }],
    x: { title: unit.name },
  });
}
