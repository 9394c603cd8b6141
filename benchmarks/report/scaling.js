// Several ranks: measured scaling, communication, and the forecast.

const WIRE_FACTORS = ["wire", "bucket_bytes", "shard_optimizer"];
const RANK_FACTORS = ["ranks", "topology", "batch_size", "threads"];
const BATCH_RULES = [
  ({ config }) => `weak, batch ${config.batch_size} a rank`,
  ({ config, ranks }) => `strong, batch ${config.batch_size * ranks} in all`,
];
/** On the CPU, either each rank brings its cores or all share the same ones. On a GPU threads only feed the device. */
const THREAD_RULES = [
  ({ config }) => (config.device === "cpu" ? `${counted(config.threads, "thread")} a rank` : ""),
  ({ config, ranks }) => (config.device === "cpu" ? `${counted(config.threads * ranks, "thread")} in all` : undefined),
];

function asOneResult(repeats) {
  const { result, ...rates } = pooled(repeats);
  return repeats.length === 1 ? result : { ...result, throughput: { ...result.throughput, ...rates } };
}

/** Results that follow one rule for the batch and one for threads, and differ in nothing else but their ranks. */
function scalingSeries(timed) {
  const several = timed.filter((result) => result.ranks > 1);
  const alone = timed.filter((result) => result.ranks === 1);
  const seriesBy = (batchRule, threadRule) => {
    const title = (result) => [batchRule(result), threadRule(result)].filter(Boolean).join(", ");
    const key = (result, ...more) => title(result) + keyWithout(result, [...RANK_FACTORS, ...more]);
    return groups(several.filter((result) => threadRule(result) !== undefined), (result) => key(result)).map((same) => {
      const base = alone.filter((result) => key(result, ...WIRE_FACTORS) === key(same[0], ...WIRE_FACTORS));
      // Where the same case ran with --ranks 1, that is the one that belongs to the series.
      const exchanging = base.filter((result) => result.communication);
      const byRanks = groups([...(exchanging.length ? exchanging : base), ...same], (result) => keyWithout(result, []));
      return { title: title(same[0]), batchRule, members: same, results: sortedBy(byRanks.map(asOneResult), (result) => result.ranks) };
    });
  };
  const length = ({ results }) => valuesOf(results, "ranks").length;
  const candidates = BATCH_RULES.flatMap((batchRule) => THREAD_RULES.flatMap((threadRule) => seriesBy(batchRule, threadRule)));
  // A result fits several rules. A shorter series is kept only for a result that no longer one has, or if it
  // scales the batch in the other way.
  const kept = [];
  for (const series of sortedBy(candidates, (one) => -length(one))) {
    const rivals = length(series) > 1 ? kept.filter((one) => one.batchRule === series.batchRule) : kept;
    if (series.members.some((result) => !rivals.some((one) => one.members.includes(result)))) kept.push(series);
  }
  return kept;
}

function measuredScalingCharts(timed) {
  const all = scalingSeries(timed);
  const series = all.slice(0, MOST_LINES);
  const results = series.flatMap((one) => one.results);
  const label = labeller(series.map((one) => one.results.at(-1)), ...RANK_FACTORS);
  const ranksText = (result) => distinct([counted(result.ranks, "rank"), result.communication?.topology]);
  const against = (title, meaning, y, point) => lineChart({
    title, results, y,
    notes: [meaning, leftOut(series.length, all.length, "series")],
    x: sweptAxis("ranks", results.map((result) => result.ranks)),
    lines: series.map((one) => ({
      name: [one.title, label(one.results.at(-1))].filter((part) => part !== timed[0].model).join(", "),
      points: one.results.map((result) => {
        const value = point(result, one.results);
        return { ...value, x: result.ranks, text: [...ranksText(result), value.text] };
      }),
    })),
  });
  const perRank = (result) => result.throughput.value / result.ranks;
  return [
    against("Throughput against ranks", `Measured. ${INTERVAL_NOTE}`, { title: timed[0].throughput.unit },
      (result) => ({ ...throughputPoint(result), y: result.throughput.value })),
    against("Scaling efficiency", "Measured throughput a rank, over that of the fewest ranks.", { share: true }, (result, same) => {
      const y = valuesOf(same, "ranks").length > 1 ? perRank(result) / perRank(same[0]) : result.communication?.scaling_efficiency;
      return { y, text: percent(y) };
    }),
  ];
}

function communicationChart(results) {
  return stackedChart({
    title: "Exposed and hidden communication",
    notes: ["Hidden communication runs beside the backward pass; the step waits for the exposed part."],
    rows: labelled(results.filter((result) => result.communication?.seconds > 0)),
    split: ({ communication: { seconds: all, exposed_seconds: exposed } }) => ({ exposed, hidden: Math.max(0, all - exposed) }),
    colors: new Map([["exposed", COLORS[3]], ["hidden", GREY]]),
    units: SECONDS,
    format: seconds,
    axisTitle: "time a step",
  });
}

/** The run with the most ranks, of those that the filters leave. */
const forecastSource = (results) => greatest(results.filter((result) => result.forecast?.links?.length), (result) => result.ranks);

function forecastCharts(result) {
  const { links } = result.forecast;
  const ranks = links.flatMap((link) => link.points.map((point) => point.ranks));
  const predicted = (title, key, format, y, measured) => lineChart({
    title, y,
    predicted: true,
    notes: ["Predicted from one measured run and each link's latency and bandwidth."],
    results: [result],
    x: sweptAxis("ranks", [...ranks, result.ranks]),
    lines: [
      ...links.map((link) => ({
        name: `${link.name} (predicted)`,
        dash: "dash",
        points: link.points.map((point) => ({
          x: point.ranks,
          y: point[key],
          text: [`${counted(point.ranks, "rank")}: ${format(point[key])}`, `${bytes(link.bytes_per_second)}/s, ${seconds(link.latency_seconds)} latency`],
        })),
      })),
      { name: "measured", color: "#1b2433", points: [{ x: result.ranks, y: measured, text: format(measured) }] },
    ],
  });
  return [
    predicted("Forecast of throughput", "throughput", number, { title: result.throughput?.unit, log: true, dtick: 1 }, result.throughput?.value),
    predicted("Forecast of scaling efficiency", "efficiency", percent, { share: true }, result.communication?.scaling_efficiency),
  ];
}

function scalingCards(results) {
  const source = forecastSource(results);
  return [
    groups(results.filter(isTimed), (result) => result.throughput.unit).map(measuredScalingCharts),
    source && forecastCharts(source),
    communicationChart(results),
  ];
}

function ranksTable(result) {
  const ranks = result.communication?.ranks ?? [];
  return table({
    title: "Ranks",
    notes: result.communication?.topology,
    rows: ranks.length > 1 ? ranks.map((rank, index) => ({ ...rank, index })) : [],
    columns: [
      ["Rank", ({ index }) => index + (index === result.communication.slowest_rank ? " (slowest)" : "")],
      ["Host", (rank) => rank.host],
      [result.throughput?.unit ?? "Throughput", (rank) => rank.throughput, number],
      ["Compute", (rank) => rank.compute_seconds, seconds],
      ["Exposed communication", (rank) => rank.exposed_seconds, seconds],
    ],
  });
}
