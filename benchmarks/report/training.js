// Time to accuracy, and inference.

const targetText = ({ training }) => `${training.metric} ${training.target}`;
const scoresText = (scores) => Object.entries(scores ?? {}).map(([name, value]) => `${name} ${number(value)}`).join(", ");

/** When each epoch ends, with evaluation left out. */
function epochEnds({ training }) {
  let clock = 0;
  return training.epochs.map((epoch) => (clock += epoch.seconds));
}

function curveChart(results) {
  const { metric, lower_is_better } = results[0].training;
  const rows = labelled(results).slice(0, MOST_LINES);
  const unit = unitFor(SECONDS, rows.flatMap((row) => epochEnds(row.result)));
  const lines = rows.map(({ result, label }) => ({
    name: label,
    points: epochEnds(result).map((time, index) => {
      const epoch = result.training.epochs[index];
      const y = metric ? epoch.valid?.[metric] : epoch.loss;
      return { x: time / unit.size, y, text: `epoch ${index + 1}: ${number(y)} after ${seconds(time)}` };
    }),
  }));
  const targets = distinct(rows.map((row) => row.result.training.target)).filter(isNumber);
  const shapes = targets.map((y) => ({
    type: "line", xref: "paper", x0: 0, x1: 1, y0: y, y1: y,
    line: { color: GREY, width: 1.5 },
    label: { text: `target ${y}`, textposition: "start", yanchor: "bottom" },
  }));
  return lineChart({
    title: `${metric ? `Validation ${metric}` : "Training loss"} against training time`,
    notes: [lower_is_better ? "Lower is better." : "", "The time is that of the epochs, without evaluation.", leftOut(rows.length, results.length, "runs")],
    results, lines,
    x: { title: `training time (${unit.name})` },
    y: { title: metric ?? "loss", rangemode: "normal" },
    layout: { shapes },
  });
}

function targetChart(results) {
  const rows = sortedBy(labelled(results).map((row) => ({ ...row, time: timeToTarget(row.result) })), (row) => row.time?.median ?? Number.MAX_VALUE);
  const unit = unitFor(SECONDS, rows.map((row) => row.time?.max));
  const outcome = (time) => (!time ? " (not reached)" : time.reached < time.runs ? ` (${time.reached} of ${time.runs} reached)` : "");
  const point = ({ median, min, max, reached }) => ({
    x: median / unit.size,
    ...(reached > 1 && { low: min / unit.size, high: max / unit.size }),
    text: `${seconds(median)} over ${counted(reached, "run")}, from ${seconds(min)} to ${seconds(max)}`,
  });
  return barChart({
    title: `Time to ${targetText(results[0])}`,
    notes: ["By DAWNBench's clock: the median of the runs that reached it, with whiskers from the least to the most."],
    results,
    labels: rows.map((row) => row.label + outcome(row.time)),
    parts: [{ name: "time", points: rows.map((row) => row.time && point(row.time)) }],
    x: { title: `time (${unit.name})` },
  });
}

function trainingCards(results) {
  const trained = results.filter((result) => result.training?.epochs?.length);
  const of = (value) => (row) => value(row.result.training);
  return [
    groups(trained, (result) => result.training.metric).map(curveChart),
    groups(trained.filter((result) => isNumber(result.training.target)), targetText).map(targetChart),
    stackedChart({
      title: "Phases of a training run",
      rows: labelled(trained.filter((result) => result.training.phases)),
      split: (result) => result.training.phases,
      units: SECONDS,
      format: seconds,
      axisTitle: "time",
    }),
    table({
      title: "Training runs",
      notes: "The clocks run to the target where it was reached, and else to the end.",
      results: trained,
      rows: labelled(trained),
      columns: [
        ["Case", (row) => row.label],
        ["Target", of(({ target, reached_target }) => (isNumber(target) ? `${target}, ${reached_target ? "" : "not "}reached` : ""))],
        ["Epochs", of((training) => training.epochs.length), number],
        ["DAWNBench clock", of((training) => training.clocks?.dawnbench), seconds],
        ["MLPerf clock", of((training) => training.clocks?.mlperf), seconds],
        ["Cost", of((training) => training.cost), number],
        ["Joules", of((training) => training.joules), number],
        ["Test", of((training) => scoresText(training.test))],
      ],
    }),
  ];
}

function inferenceCards(results) {
  const inferred = results.filter((result) => result.inference);
  const of = (value) => (row) => value(row.result.inference);
  return table({
    title: "Quality, latency and throughput",
    notes: "Latency is of one item at a time.",
    results: inferred,
    rows: labelled(inferred),
    columns: [
      ["Case", (row) => row.label],
      ["Quality", of((inference) => scoresText(inference.quality))],
      ["Median latency", of((inference) => inference.latency_seconds?.median), seconds],
      ["99th percentile", of((inference) => inference.latency_seconds?.p99), seconds],
      ["Throughput", of((inference) => inference.items_per_second), (rate, row) => `${number(rate)} ${row.result.inference.item}/s`],
      ["Cost an item", of((inference) => inference.cost_per_item), number],
      ["Peak memory", (row) => row.result.memory?.peak_bytes, bytes],
    ],
  });
}
