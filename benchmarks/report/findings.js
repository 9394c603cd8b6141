// Each finder gives candidates {title, text, results, weight}; the weight ranks those of one finder.
// Two results are compared only if they differ in one factor, and a difference counts only past the intervals.

const MOST_FINDINGS = 6;
const WORTHWHILE = 0.1;
/** The factors that change how the work is done, and not the work. */
const METHOD_FACTORS = ["precision", "threads", "wire", "bucket_bytes", "shard_optimizer", "deterministic", ...ENGINE_FACTORS];

const choiceText = (result, name) => factorText(name, result.factors.get(name)) || `no ${factorName(name)}`;

function frameworkFindings(results) {
  return groups(frameworkPairs(results), (pair) => pair.framework).map((pairs) => {
    const { framework } = pairs[0];
    const faster = pairs.filter(({ ours, theirs }) => ours.low > theirs.high).length;
    const slower = pairs.filter(({ ours, theirs }) => ours.high < theirs.low).length;
    const unclear = pairs.length - faster - slower;
    const ratios = pairs.map(({ ours, theirs }) => ours.value / theirs.value);
    const range = distinct([Math.min(...ratios), Math.max(...ratios)].map(times)).join(" to ");
    const verdicts = [faster && `faster in ${faster}`, slower && `slower in ${slower}`, unclear && `too close to call in ${unclear}`]
      .filter(Boolean);
    let title = `Tally and ${framework} each win some cases`;
    if (!faster && !slower) title = `Tally and ${framework} cannot be told apart`;
    else if (!faster || !slower) {
      title = `Tally is ${faster ? "faster" : "slower"} than ${framework}${unclear ? ` in ${faster + slower} of ${pairs.length} cases` : ""}`;
    }
    return {
      title,
      text: `Its throughput is ${range} that of ${framework} over ${counted(pairs.length, "matched case")}` +
        (verdicts.length > 1 ? `: ${verdicts.join(", ")}.` : "."),
      results: pairs.flatMap(({ ours, theirs }) => [ours.result, theirs.result]),
      weight: pairs.length,
    };
  });
}

function batchFindings(results) {
  return seriesAlong(results.filter(isTimed), "batch_size").flatMap((series) => {
    const points = alikeBut(series).map(pooled);
    const batch = (point) => point.result.config.batch_size;
    const [before, last] = points.slice(-2);
    const isKnee = (point, index) => points.slice(index + 1).every((later) => later.high < (1 + WORTHWHILE) * point.low);
    const knee = points.slice(0, -1).find(isKnee);
    const rate = (point) => `${number(point.value)} ${point.result.throughput.unit}`;
    if (knee) {
      const growth = last.result.memory?.peak_bytes / knee.result.memory?.peak_bytes;
      return {
        title: `Throughput stops paying past batch ${batch(knee)}`,
        text: `No larger batch gains ${percent(WORTHWHILE)} on its ${rate(knee)}. Batch ${batch(last)} gives ${rate(last)}` +
          (growth > 1 ? ` for ${times(growth)} the memory.` : "."),
        results: series,
        weight: 100 + points.length,
      };
    }
    if (last.low <= (1 + WORTHWHILE) * before.high) return [];
    return {
      title: `Throughput is still rising at batch ${batch(last)}`,
      text: `It gives ${rate(last)}, ${times(last.value / before.value)} that of batch ${batch(before)}.`,
      results: series,
      weight: points.length,
    };
  });
}

function loaderFindings(results) {
  return results.flatMap((result) => {
    const share = result.phases?.data / stepSeconds(result);
    if (!(share > WORTHWHILE)) return [];
    const text = `A step waits ${seconds(result.phases.data)} for its batch, ${percent(share)} of its time.`;
    return { title: "A run is starved by its loader", text, results: [result], weight: share };
  });
}

function methodFindings(results) {
  const timed = results.filter(isTimed);
  return varyingFactors(timed).filter((name) => METHOD_FACTORS.includes(name)).flatMap((name) =>
    alikeBut(timed, name).flatMap((same) => {
      const points = sortedBy(alikeBut(same).map(pooled), (point) => point.value);
      const [slow, fast] = [points[0], points.at(-1)];
      if (fast.low <= slow.high) return [];
      return {
        title: `${choiceText(fast.result, name)} gives ${times(fast.value / slow.value)} the throughput of ${choiceText(slow.result, name)}`,
        text: `${number(fast.value)} against ${number(slow.value)} ${fast.result.throughput.unit}, and the intervals do not overlap.`,
        results: same,
        weight: fast.value / slow.value,
      };
    }),
  );
}

function communicationFindings(results) {
  return results.flatMap((result) => {
    const { exposed_seconds, scaling_efficiency } = result.communication ?? {};
    const share = exposed_seconds / result.step_seconds?.mean;
    if (!(share > WORTHWHILE)) return [];
    return {
      title: `Communication holds up ${counted(result.ranks, "rank")}`,
      text: `${seconds(exposed_seconds)} of each step, or ${percent(share)}, is communication that nothing hides.` +
        (isNumber(scaling_efficiency) ? ` Scaling efficiency is ${percent(scaling_efficiency)}.` : ""),
      results: [result],
      weight: share,
    };
  });
}

function targetFindings(results) {
  const reached = results.filter((result) => result.training && timeToTarget(result));
  return groups(reached, targetText).flatMap((rivals) =>
    varyingFactors(rivals).filter((name) => !["model", "seed", "data"].includes(name)).flatMap((name) =>
      alikeBut(rivals, name).flatMap((same) => {
        const [first, second] = sortedBy(same, (result) => timeToTarget(result).median);
        if (!second || valuesOf(same, name).length < same.length) return [];
        const [best, next] = [first, second].map(timeToTarget);
        const overlaps = same.some((other) => other !== first && timeToTarget(other).min <= best.max);
        if (overlaps || best.reached < Math.max(2, best.runs) || next.reached < 2) return [];
        return {
          title: `${choiceText(first, name)} reaches ${targetText(first)} soonest`,
          text: `Its median is ${seconds(best.median)} against ${seconds(next.median)} for ${choiceText(second, name)}, and each of its ${best.runs} runs was sooner.`,
          results: same,
          weight: next.median / best.median,
        };
      }),
    ),
  );
}

function kernelFindings(results) {
  return results.flatMap((result) =>
    groups((result.kernels ?? []).filter((kernel) => kernel.variant !== "collective"), (kernel) => kernel.op).flatMap((kernels) => {
      const share = kernelSeconds(kernels) / kernelSeconds(result.kernels);
      const reached = sum(kernels.map(leastSeconds)) / kernelSeconds(kernels);
      if (!(share > WORTHWHILE && reached < 0.5)) return [];
      return {
        title: `${kernels[0].op} is long and far from its roofline`,
        text: `It takes ${percent(share)} of the kernels' time, at ${percent(reached)} of what the machine's ceilings allow.`,
        results: [result],
        weight: kernelSeconds(kernels) * (1 - reached),
      };
    }),
  );
}

function memoryFindings(results) {
  return results.filter((result) => result.memory?.at_peak && result.memory.peak_bytes > 0).map((result) => {
    const { at_peak, peak_bytes } = result.memory;
    const [category, size] = greatest(Object.entries(at_peak), ([, size]) => size);
    return {
      title: `The largest share of memory goes to ${spaced(category)}`,
      text: `${bytes(size)} of a peak of ${bytes(peak_bytes)}, or ${percent(size / peak_bytes)}.`,
      results: [result],
      weight: peak_bytes,
    };
  });
}

const FINDERS = [loaderFindings, frameworkFindings, batchFindings, targetFindings, communicationFindings, methodFindings,
  kernelFindings, memoryFindings];

function findingCards(results) {
  const strongest = (finder) => sortedBy(finder(results), (finding) => -finding.weight).slice(0, finder === frameworkFindings ? 2 : 1);
  return FINDERS.flatMap(strongest).slice(0, MOST_FINDINGS).map((finding) =>
    element("article", { className: "card finding" },
      heading(finding.title, tag(dataTag(finding.results))), element("p", {}, finding.text), note(scopeOf(finding.results))),
  );
}
