// One result in detail.

const layerText = (kernel) => (kernel.merged ? `(${counted(kernel.merged, "shorter kernel")})` : kernel.layer);

function tiles(result) {
  const { throughput, step_seconds, memory, utilization, parameters, recomputation, inference_memory } = result;
  const interval = intervalText(throughput ?? {});
  const shown = [
    [throughput?.value, number, throughput?.unit, interval && `95%: ${interval}`],
    [step_seconds?.median, seconds, "Median step"],
    [memory?.peak_bytes, bytes, result.task === "plan" ? "Planned peak memory" : "Peak memory"],
    [inference_memory?.peak_bytes, bytes, "Planned peak for inference"],
    [recomputation?.extra_flops > 0 && recomputation.unlimited_bytes, bytes, "Without recomputation",
      `which adds ${percent(recomputation?.extra_flops / result.flops_per_step?.model)} of the model's FLOPs`],
    ...UTILIZATIONS.map(([key, title]) => [utilization?.[key], percent, title]),
    [parameters, count => `${number(count / 1e6)} M`, "Parameters"],
  ].filter(([value]) => isNumber(value));
  return shown.length > 0 && element("div", { className: "tiles wide" }, shown.map(([value, format, ...words]) =>
    element("div", { className: "card" }, element("b", {}, format(value)), words.map(note))));
}

function rooflineChart(result) {
  const { flops_per_second: peak, bytes_per_second: bandwidth } = result.machine?.ceilings ?? {};
  const kernels = (result.kernels ?? []).filter((kernel) => kernel.flops > 0 && kernel.bytes > 0 && kernel.seconds > 0);
  if (!peak || !bandwidth || kernels.length === 0) return null;
  const intensity = (kernel) => kernel.flops / kernel.bytes;
  const longest = Math.max(...kernels.map((kernel) => kernel.seconds));
  const byOp = sortedBy(groups(kernels, (kernel) => kernel.op), (same) => -kernelSeconds(same));
  const bubbles = (same, name, color) => ({
    name,
    mode: "markers",
    x: same.map(intensity),
    y: same.map((kernel) => kernel.flops / kernel.seconds / 1e9),
    marker: { color, opacity: 0.75, size: same.map((kernel) => 5 + 19 * Math.sqrt(kernel.seconds / longest)) },
    hovertext: same.map((kernel) =>
      hoverText(`${kernel.op} (${kernel.variant})`, layerText(kernel), `${seconds(kernel.seconds)} at ${flops(kernel.flops / kernel.seconds)}`)),
  });
  const ridge = peak / bandwidth;
  const x = [Math.min(ridge, ...kernels.map(intensity)) / 2, ridge, Math.max(ridge, ...kernels.map(intensity)) * 2];
  const roof = { name: "ceiling", mode: "lines", x, y: x.map((at) => Math.min(peak, at * bandwidth) / 1e9), line: { color: "#1b2433", width: 1.5 }, hoverinfo: "skip" };
  const others = byOp.slice(7).flat();
  return chart({
    title: "Roofline",
    notes: [`The ceilings are ${flops(peak)} and ${bytes(bandwidth)}/s. Larger marks take longer. A kernel that works from cache can lie above the slope.`],
    results: [result],
    wide: true,
    height: 380,
    traces: [roof, ...byOp.slice(0, 7).map((same, index) => bubbles(same, same[0].op, colorAt(index))), ...(others.length ? [bubbles(others, "other ops", GREY)] : [])],
    x: { title: "FLOP a byte", log: true, dtick: 1 },
    y: { title: "GFLOP/s", log: true, dtick: 1 },
  });
}

function kernelTable(result) {
  const kernels = result.kernels ?? [];
  const total = kernelSeconds(kernels);
  const lost = (kernel) => Math.max(0, kernel.seconds - leastSeconds(kernel));
  return table({
    title: "Kernels",
    notes: "Long and badly utilised ones first: time lost is a kernel's time in a step, less its time at the roofline. Click a column to sort.",
    className: "kernels",
    results: [result],
    rows: sortedBy(sortedBy(kernels, (kernel) => -(isNumber(lost(kernel)) ? lost(kernel) : kernel.seconds)), (kernel) => (kernel.merged ? 1 : 0)),
    columns: [
      ["Op", (kernel) => kernel.op],
      ["Variant", (kernel) => kernel.variant],
      ["Layer", layerText],
      ["Calls", (kernel) => kernel.calls, number],
      ["Time", (kernel) => kernel.seconds, seconds],
      ["Share", (kernel) => kernel.seconds / total, percent],
      ["Rate", (kernel) => kernel.flops / kernel.seconds, flops],
      ["Of roofline", (kernel) => leastSeconds(kernel) / kernel.seconds, percent],
      ["Time lost", lost, seconds],
    ],
  });
}

function runCards(result) {
  const list = (title, className, lines) =>
    lines?.length > 0 && element("div", { className: `card wide ${className}` }, heading(title), lines.map((line) => note(String(line))));
  const given = [...result.factors].map(([name, value]) => `${factorName(name)}=${value}`).join(", ");
  return [
    tiles(result),
    list("Warnings", "problem", result.warnings),
    timelineChart(result),
    layerChart(result),
    rooflineChart(result),
    kernelTable(result),
    ranksTable(result),
    list("Configuration and notes", "", [result.file, given, ...(result.notes ?? [])]),
  ];
}

function detailCards(results) {
  if (results.length === 0) return [];
  const rows = labelled(results);
  const first = greatest(rows, ({ result }) => (result.kernels?.length ? 1e15 : 0) + (result.memory?.peak_bytes ?? 0));
  const cards = element("div", { className: "wide" }, cardGrid(runCards, first.result));
  const show = (index) => replaceContent(cards, cardGrid(runCards, rows[index].result));
  return [rows.length > 1 && element("div", { className: "wide" }, chooser("Case", rows.map((row) => row.label), show, rows.indexOf(first))), cards];
}
