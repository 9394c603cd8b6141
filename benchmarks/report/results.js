// What tells results apart, and which may be compared. A factor is anything that a run was given or ran on.

const FRAMEWORKS = new Map([["tally", "Tally"], ["pytorch", "PyTorch"], ["jax", "JAX"]]);
const frameworkName = (name) => FRAMEWORKS.get(name) ?? name;
const ENGINE_FACTORS = ["commit", "optimize", "passes_off", "kernel", "debug_plan", "recomputed"];
/** These mostly follow from the others, and a label has them only where they do not. */
const IMPLIED_FACTORS = ["hardware", "topology", "commit"];

function factorsOf({ config, machine, communication, recomputation, task }) {
  const { set, memory_limit: _, ...options } = config;
  const settings = Object.entries(set ?? {}).map(([name, value]) => [`set.${name}`, value]);
  const all = [
    ...Object.entries({ framework: "tally", task, ...options }),
    ...settings,
    ["recomputed", recomputation?.extra_flops > 0],
    ["hardware", machine?.hardware],
    ["topology", communication?.topology],
    ["commit", machine?.commit ?? machine?.version],
  ];
  const text = (value) => {
    if (Array.isArray(value)) return value.join("+");
    if (typeof value === "object") return Object.entries(value).map((pair) => pair.join(":")).join("+");
    return typeof value === "boolean" ? (value ? "on" : "") : String(value);
  };
  return new Map(all.map(([name, value]) => [name, text(value ?? "")]).filter(([, value]) => value));
}

function prepared(saved) {
  const task = saved.task ?? (saved.training ? "train" : saved.status === "ok" && !saved.throughput ? "plan" : "benchmark");
  const result = { ...saved, task, model: saved.config.model, ok: saved.status === "ok" };
  return { ...result, ranks: saved.config.ranks ?? 1, factors: factorsOf(result) };
}

const factorName = (name) => name.replace(/^set\./, "");
const isOurs = (result) => result.factors.get("framework") === "tally";
const isTimed = (result) => result.task === "benchmark" && result.throughput?.value > 0;
const distinct = (values) => [...new Set(values)];
const inOrder = new Intl.Collator("en", { numeric: true }).compare;
const sortedBy = (items, key) => [...items].sort((a, b) => key(a) - key(b));
const greatest = (items, key) => sortedBy(items, key).at(-1);
const valuesOf = (results, name) => distinct(results.map((result) => result.factors.get(name)));

function groups(items, key) {
  const byKey = new Map();
  for (const item of items) {
    const name = key(item);
    if (!byKey.has(name)) byKey.set(name, []);
    byKey.get(name).push(item);
  }
  return [...byKey.values()];
}

/** Equal for two results just when they differ in nothing but the factors named. */
const keyWithout = (result, ignored) =>
  JSON.stringify([...result.factors].filter(([name]) => !ignored.includes(name)).sort());
const alikeBut = (results, ...ignored) => groups(results, (result) => keyWithout(result, ignored));

function varyingFactors(results) {
  const names = distinct(results.flatMap((result) => [...result.factors.keys()]));
  return names.filter((name) => valuesOf(results, name).length > 1);
}

const numericFactors = (results) =>
  varyingFactors(results).filter(
    (name) =>
      (name.startsWith("set.") || name === "batch_size" || name === "threads") &&
      valuesOf(results, name).filter((value) => isNumber(Number(value))).length > 1,
  );

/** The groups in which the numeric factor alone varies, each in its order. */
function seriesAlong(results, name) {
  const place = (result) => Number(result.factors.get(name));
  return alikeBut(results.filter((result) => isNumber(place(result))), name)
    .filter((series) => valuesOf(series, name).length > 1)
    .map((series) => sortedBy(series, place));
}

function factorText(name, value) {
  if (value === undefined) return "";
  if (name === "framework") return frameworkName(value);
  if (name === "batch_size") return `batch ${value}`;
  if (name === "ranks" || name === "threads") return counted(Number(value), name.slice(0, -1));
  if (["model", "task", "device", "precision", "hardware", "topology"].includes(name)) return value;
  return value === "on" ? factorName(name) : `${factorName(name)}=${value}`;
}

/** Gives a function that says what sets a result apart from these others. */
function labeller(results, ...ignored) {
  const varying = varyingFactors(results).filter((name) => !ignored.includes(name));
  const names = varying.filter((name) => !IMPLIED_FACTORS.includes(name));
  const label = (result, shown = names) =>
    shown.map((name) => factorText(name, result.factors.get(name))).filter(Boolean).join(", ");
  const labelCount = (shown) => distinct(results.map((result) => label(result, shown))).length;
  for (const name of IMPLIED_FACTORS.filter((name) => varying.includes(name))) {
    if (labelCount([...names, name]) > labelCount(names)) names.push(name);
  }
  return (result) => label(result) || result.model;
}

/** Gives [{result, label}] in the order of the labels. Repeats of one configuration get their file's name. */
function labelled(results) {
  const label = labeller(results);
  const withFile = (result) => `${label(result)} (${result.file.split("/").slice(-2).join("/")})`;
  return groups(results, label)
    .flatMap((same) => same.map((result) => ({ result, label: same.length > 1 ? withFile(result) : label(result) })))
    .sort((a, b) => inOrder(a.label, b.label));
}

/** The model, and what these results share that others of the model do not. */
function scopeOf(results) {
  const models = distinct(results.map((result) => result.model));
  if (models.length > 1) return models.join(", ");
  const label = labeller(RESULTS.filter((result) => result.ok && result.model === models[0]), "task", ...varyingFactors(results));
  return distinct([models[0], label(results[0])]).join(": ");
}

function dataTag(results) {
  const synthetic = results.filter((result) => result.config.data === "synthetic").length;
  return synthetic === 0 ? "" : synthetic === results.length ? "synthetic data" : "partly synthetic data";
}

/** The throughput of repeats of one configuration. Its interval covers all theirs, and is boundless if one has none. */
function pooled(repeats) {
  const rates = repeats.map((result) => result.throughput);
  return {
    result: repeats[0],
    value: sum(rates.map((rate) => rate.value)) / rates.length,
    low: Math.min(...rates.map((rate) => rate.low ?? 0)),
    high: Math.max(...rates.map((rate) => rate.high ?? Infinity)),
  };
}

/** Each of Tally's timings beside each other framework's timing of the same work. */
function frameworkPairs(results) {
  return alikeBut(results.filter(isTimed), "framework", ...ENGINE_FACTORS).flatMap((same) => {
    const own = same.filter(isOurs);
    const others = groups(same.filter((result) => !isOurs(result)), (result) => result.config.framework);
    return alikeBut(own).map(pooled).flatMap((ours) =>
      others.map((runs) => ({ ours, theirs: pooled(runs), framework: frameworkName(runs[0].config.framework) })),
    );
  });
}

/** A kernel's time at its roofline. NaN where the ceilings are unknown. */
const leastSeconds = (kernel) => (kernel.roofline ?? NaN) * kernel.seconds;
const kernelSeconds = (kernels) => sum(kernels.map((kernel) => kernel.seconds));
const stepSeconds = (result) => sum(Object.values(result.phases ?? {}));

/** DAWNBench's clock, over the runs that reached the target. Undefined if none did. */
function timeToTarget({ training }) {
  const { spread, runs, clocks, epochs } = training;
  if (spread?.reached > 0) return { ...spread, runs: runs?.length ?? spread.reached };
  if (!training.reached_target) return undefined;
  const time = clocks?.dawnbench ?? sum(epochs.map((epoch) => epoch.seconds));
  return { median: time, min: time, max: time, reached: 1, runs: 1 };
}
