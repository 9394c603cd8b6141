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
    categoryChart(rows.filter((row) => row.result.memory?.at_peak)),
  ];
}
