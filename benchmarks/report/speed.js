// Throughput, utilisation, frameworks, and where a step's time goes.

const UTILIZATIONS = [
  ["compute", "Compute utilisation", "The share of a step in which a kernel runs."],
  ["flops", "FLOP/s utilisation", "FLOP/s over the machine's measured ceiling."],
  ["cpu", "CPU utilisation", "CPU time over the wall time of all the cores."],
];
const PHASE_COLORS = new Map([
  ...["forward", "backward", "update", "data", "communication", "loss"].map((name, index) => [name, COLORS[index]]),
  ["other", GREY],
]);
const INTERVAL_NOTE = "Whiskers are 95% intervals.";
const axisName = (name) => (name === "batch_size" ? "batch size" : factorName(name));

function throughputPoint(result) {
  const { low, high } = result.throughput;
  const interval = intervalText(result.throughput);
  return { low, high, text: throughputText(result) + (interval && ` (${interval})`) };
}

/** Lines of `point(result)` against a numeric factor. `more` may turn each line into several. */
function sweepChart({ series, name, title, point, notes = [], more = (line) => line, ...card }) {
  const placed = (result) => {
    const value = point(result);
    return { ...value, x: Number(result.factors.get(name)), text: [choiceText(result, name), value.text] };
  };
  const lines = linesOf(series, [name], placed);
  return lineChart({
    ...card,
    title: `${title} against ${axisName(name)}`,
    notes: [...notes, leftOut(lines.length, series.length, "series")],
    results: lines.flatMap((line) => line.results),
    lines: lines.flatMap(more),
    x: sweptAxis(axisName(name), lines.flatMap((line) => line.points.map(({ x }) => x))),
  });
}

function sweptSpeedCards(series, name) {
  const throughput = sweepChart({
    series, name,
    title: "Throughput",
    notes: [INTERVAL_NOTE],
    point: (result) => ({ ...throughputPoint(result), y: result.throughput.value }),
    y: { title: series[0][0].throughput.unit },
  });
  const utilization = ([key, title, meaning]) => sweepChart({
    series, name, title,
    notes: [meaning],
    point: (result) => ({ y: result.utilization?.[key], text: percent(result.utilization?.[key]) }),
    y: { share: true, autorangeoptions: { include: 1 } },
  });
  return [throughput, name === "batch_size" ? UTILIZATIONS.map(utilization) : []];
}

function speedCards(results) {
  return groups(results.filter(isTimed), (result) => result.throughput.unit).map((timed) => {
    const sweeps = numericFactors(timed).map((name) => [seriesAlong(timed, name), name]).filter(([series]) => series.length);
    const onLines = new Set(sweeps.flatMap(([series]) => series.flat()));
    const rows = labelled(timed).sort((a, b) => b.result.throughput.value - a.result.throughput.value);
    const bars = timed.length > 1 && onLines.size < timed.length && barChart({
      title: "Throughput of each case",
      notes: ["Fastest first.", INTERVAL_NOTE],
      results: timed,
      labels: rows.map((row) => row.label),
      parts: [{ name: "throughput", points: rows.map(({ result }) => ({ ...throughputPoint(result), x: result.throughput.value })) }],
      x: { title: timed[0].throughput.unit },
    });
    return [sweeps.map(([series, name]) => sweptSpeedCards(series, name)), bars];
  });
}

/** Relative to Tally, so that models with different units share an axis. */
function frameworkCards(results) {
  const cases = groups(frameworkPairs(results), (pair) => pair.ours);
  if (cases.length === 0) return [];
  const own = cases.map(([pair]) => pair.ours.result);
  const labellers = new Map(groups(own, (result) => result.model).map((same) => [same[0].model, labeller(same)]));
  const label = (result) => distinct([labellers.size > 1 && result.model, labellers.get(result.model)(result)]).filter(Boolean).join(": ");
  // Where not all fit, every model keeps its share of the rows, from its largest batch down.
  const shown = groups(cases, ([pair]) => pair.ours.result.model)
    .flatMap((same) => sortedBy(same, ([pair]) => -pair.ours.result.config.batch_size).slice(0, Math.ceil(12 / labellers.size)))
    .sort(([a], [b]) => inOrder(label(a.ours.result), label(b.ours.result)));
  const names = distinct(["Tally", ...cases.flat().map((pair) => pair.framework).sort().reverse()]);
  const timingOf = (pairs, name) => (name === "Tally" ? pairs[0].ours : pairs.find((pair) => pair.framework === name)?.theirs);
  const sideBySide = (title, meaning, point) => barChart({
    title,
    notes: [meaning, shown.length < cases.length ? `Shows the ${shown.length} of ${cases.length} cases with the largest batches.` : ""],
    results: cases.flat().flatMap(({ ours, theirs }) => [ours.result, theirs.result]),
    beside: true,
    labels: shown.map(([pair]) => label(pair.ours.result)),
    parts: names.map((name) => ({
      name,
      points: shown.map((pairs) => timingOf(pairs, name) && point(timingOf(pairs, name), pairs[0].ours, name)),
    })),
    x: { title: "relative to Tally", ticksuffix: "×" },
  });
  const peak = (timing) => timing.result.memory?.peak_bytes ?? NaN;
  return [
    sideBySide("Throughput by framework", `Longer is faster. ${INTERVAL_NOTE}`, (timing, ours, name) => ({
      x: timing.value / ours.value,
      ...(isNumber(timing.high) && { low: timing.low / ours.value, high: timing.high / ours.value }),
      text: `${name}: ${number(timing.value)} ${timing.result.throughput.unit}`,
    })),
    sideBySide("Peak memory by framework", "Shorter is smaller.", (timing, ours, name) => ({
      x: peak(timing) / peak(ours),
      text: `${name}: ${bytes(peak(timing))}`,
    })),
  ];
}

function opSeconds(result) {
  return groups(result.kernels, (kernel) => kernel.op).map((kernels) => [kernels[0].op, kernelSeconds(kernels)]);
}

function opChart(rows) {
  const shares = rows.slice(0, MOST_BARS).flatMap(({ result }) =>
    opSeconds(result).map(([op, time]) => ({ op, share: time / kernelSeconds(result.kernels) })));
  const longest = sortedBy(groups(shares, ({ op }) => op), (same) => -sum(same.map(({ share }) => share)))
    .slice(0, COLORS.length - 1).map(([{ op }]) => op);
  const split = (result) => {
    const parts = new Map([...longest, "other ops"].map((op) => [op, 0]));
    for (const [op, time] of opSeconds(result)) {
      const name = longest.includes(op) ? op : "other ops";
      parts.set(name, parts.get(name) + time);
    }
    return Object.fromEntries(parts);
  };
  const colors = new Map([["other ops", GREY]]);
  return stackedChart({ title: "Time by op type", rows, split, colors, format: seconds, axisTitle: "share of the kernels' time" });
}

function phaseChart(rows) {
  const split = (result) => result.phases;
  return stackedChart({ title: "Phases of a step", rows, split, colors: PHASE_COLORS, format: seconds, axisTitle: "share of a step" });
}

function timeCards(results) {
  return [
    phaseChart(labelled(results.filter((result) => result.phases))),
    opChart(labelled(results.filter((result) => result.kernels?.length))),
  ];
}
