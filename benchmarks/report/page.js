// The tabs, the filters and the order of the sections. The address's fragment names the model that is shown.

const RESULTS = JSON.parse(document.getElementById("results").textContent).map(prepared);
const MODELS = distinct(RESULTS.map((result) => result.model)).sort(inOrder);

const OVERVIEW_SECTIONS = [["Findings", findingCards], ["Models", modelCards], ["Frameworks side by side", frameworkCards]];
const MODEL_SECTIONS = [
  ["Findings", findingCards],
  ["The run", (results) => results.length === 1 && detailCards(results)],
  ["Speed", speedCards],
  ["Frameworks side by side", frameworkCards],
  ["Memory", memoryCards],
  ["Where the time goes", timeCards],
  ["Scaling", scalingCards],
  ["Time to accuracy", trainingCards],
  ["Inference", inferenceCards],
  ["One case in detail", (results) => results.length > 1 && detailCards(results)],
  ["All results", (results) => results.length > 1 && resultsTable(results)],
];

/** Null if `makeCards` has nothing to show. A damaged result costs its section, and not the page. */
function cardGrid(makeCards, subject) {
  let cards;
  try {
    cards = [makeCards(subject)].flat(Infinity).filter(Boolean);
  } catch (error) {
    cards = [element("div", { className: "card wide problem" }, `This could not be drawn, since a result has a value of the wrong kind: ${error.message}`)];
  }
  // A card that would be alone in its row takes all of it.
  let alone = null;
  for (const card of [...cards, null]) {
    const startsRow = !card || card.classList.contains("wide");
    if (startsRow) alone?.classList.add("wide");
    alone = startsRow || alone ? null : card;
  }
  return cards.length > 0 ? element("div", { className: "cards" }, cards) : null;
}

function section(title, makeCards, results) {
  const cards = cardGrid(makeCards, results);
  return cards && element("section", {}, element("h2", {}, title), cards);
}

function showModel(view, results, failures) {
  const body = element("div", {});
  const chosen = new Map();
  const sections = () => {
    const kept = results.filter((result) => [...chosen].every(([name, value]) => result.factors.get(name) === value));
    return [
      kept.length === 0 && results.length > 0 && note("No result has all of these values."),
      MODEL_SECTIONS.map(([title, makeCards]) => section(title, makeCards, kept)),
      failures,
    ];
  };
  const filter = (name) => {
    const values = valuesOf(results, name).sort(inOrder);
    return chooser(axisName(name), ["all", ...values.map((value) => value ?? "(none)")], (index) => {
      if (index === 0) chosen.delete(name);
      else chosen.set(name, values[index - 1]);
      replaceContent(body, sections());
    });
  };
  replaceContent(view, results.length > 2 && element("div", { className: "filters" }, varyingFactors(results).map(filter)), body);
  replaceContent(body, sections());
}

function show() {
  const model = MODELS.length === 1 ? MODELS[0] : new URLSearchParams(location.hash.slice(1)).get("model");
  const isModel = MODELS.includes(model);
  const tab = (text, name) => element("a", {
    href: name === null ? "#overview" : `#${new URLSearchParams({ model: name })}`,
    ariaCurrent: name === (isModel ? model : null) ? "page" : null,
  }, text);
  replaceContent(document.getElementById("tabs"), MODELS.length > 1 && tab("Overview", null), MODELS.map((name) => tab(name, name)));

  const all = RESULTS.filter((result) => !isModel || result.model === model);
  const results = all.filter((result) => result.ok);
  const failures = section("Failed", failuresTable, all.filter((result) => !result.ok));
  const view = document.getElementById("view");
  if (isModel) showModel(view, results, failures);
  else replaceContent(view, OVERVIEW_SECTIONS.map(([title, makeCards]) => section(title, makeCards, results)), failures);
  scrollTo(0, 0);
}

function summary() {
  const failed = RESULTS.filter((result) => !result.ok).length;
  const some = (name) => abbreviated(valuesOf(RESULTS, name).filter(Boolean).join(", "), 120);
  const parts = [
    `${counted(RESULTS.length, "result")} of ${counted(MODELS.length, "model")}`,
    failed > 0 && `${failed} failed`,
    some("hardware"),
    some("commit") && `Tally ${some("commit")}`,
    dataTag(RESULTS),
  ];
  return parts.filter(Boolean).join(" · ");
}

document.getElementById("summary").textContent = summary();
addEventListener("hashchange", show);
show();
