// All models together. Their units differ, so charts here show only shares and ratios.

/** For each model, its fastest benchmark in Tally, or failing that its largest result. */
function representatives(results) {
  return groups(results, (result) => result.model).map((same) => {
    const own = same.filter(isOurs);
    const choices = own.length ? own : same;
    const result = greatest(choices.filter(isTimed), (result) => result.throughput.value) ??
      greatest(choices, (result) => result.memory?.peak_bytes ?? 0);
    return { result, label: result.model, count: same.length, description: same.length > 1 ? labeller(same, "task")(result) : "" };
  }).sort((a, b) => inOrder(a.label, b.label));
}

/** For each model whose input was swept, training's peak over inference's. An image's size is its area. */
function trainingToInferenceChart(results) {
  const both = results.filter((result) => result.memory?.peak_bytes > 0 && result.inference_memory?.peak_bytes > 0);
  const lines = [["set.image_size", 2], ["set.length", 1]].flatMap(([name, power]) =>
    groups(seriesAlong(both, name), ([first]) => first.model).map((same) => {
      const series = greatest(same, (one) => one.length + (one[0].config.optimize === "all") / 2);
      const size = (result) => Number(result.factors.get(name)) ** power;
      const point = (result) => {
        const [training, inference] = [result.memory.peak_bytes, result.inference_memory.peak_bytes];
        return {
          x: Number((size(result) / size(series[0])).toPrecision(2)),
          y: training / inference,
          text: [choiceText(result, name), `training ${bytes(training)}, inference ${bytes(inference)}`],
        };
      };
      return { name: series[0].model, results: series, points: series.map(point) };
    }));
  return lines.length > 0 && lineChart({
    title: "Memory of training over that of inference",
    notes: ["Each model's tab has the bytes."],
    results: lines.flatMap((line) => line.results),
    lines,
    x: { title: "image area or length, relative to the smallest", ticksuffix: "×" },
    y: { title: "training over inference", ticksuffix: "×" },
  });
}

function modelCards(results) {
  const rows = representatives(results);
  return [
    table({
      title: "Each model's fastest case",
      notes: "The charts below show these cases. A model that was not timed has its largest.",
      results: rows.map((row) => row.result),
      rows,
      columns: [["Model", (row) => row.label], ["Case", (row) => row.description], ...FIGURE_COLUMNS, ["Results", (row) => row.count, number]],
    }),
    phaseChart(rows.filter((row) => row.result.phases)),
    opChart(rows.filter((row) => row.result.kernels?.length)),
    categoryChart(rows.filter((row) => row.result.memory?.at_peak)),
    trainingToInferenceChart(results),
  ];
}
