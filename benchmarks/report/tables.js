// Sortable tables. A column is [title, value of a row] for text, and [title, value, format] for numbers.

function table({ title, notes, results = [], rows, columns, className = "" }) {
  if (rows.length === 0) return null;
  const isKnown = (value) => value !== undefined && value !== null && value !== "" && !Number.isNaN(value);
  columns = columns.filter(([, value]) => rows.some((row) => isKnown(value(row))));
  const body = element("tbody", {});
  const cell = ([, value, format], row) =>
    element("td", { className: format ? "number" : "" }, format ? format(value(row), row) : String(value(row) ?? ""));
  const fill = (ordered) =>
    body.replaceChildren(...ordered.map((row) => element("tr", {}, columns.map((column) => cell(column, row)))));

  const headers = columns.map(([name, value, format]) => {
    const onclick = () => {
      const ascending = header.ariaSort ? header.ariaSort === "descending" : !format;
      headers.forEach((other) => other.removeAttribute("aria-sort"));
      header.ariaSort = ascending ? "ascending" : "descending";
      const compare = format ? (a, b) => a - b : inOrder;
      const known = rows.filter((row) => isKnown(value(row)));
      known.sort((a, b) => (ascending ? 1 : -1) * compare(value(a), value(b)));
      fill([...known, ...rows.filter((row) => !isKnown(value(row)))]);
    };
    const header = element("th", { className: format ? "number" : "" }, element("button", { onclick }, name));
    return header;
  });
  fill(rows);
  const whole = element("table", {}, element("thead", {}, element("tr", {}, headers)), body);
  return element("div", { className: `card wide ${className}` },
    heading(title, tag(dataTag(results))), note(notes), element("div", { className: "scroll" }, whole));
}

function intervalText({ low, high }) {
  return isNumber(low) && isNumber(high) ? `${number(low)} to ${number(high)}` : "";
}

const throughputText = ({ throughput }) => `${number(throughput.value)} ${throughput.unit}`;

const FIGURE_COLUMNS = [
  ["Throughput", (row) => row.result.throughput?.value, (value, row) => (value ? throughputText(row.result) : "–")],
  ["95% interval", (row) => row.result.throughput?.low, (_, row) => intervalText(row.result.throughput ?? {})],
  ["Step", (row) => row.result.step_seconds?.median, seconds],
  ["Of peak FLOP/s", (row) => row.result.utilization?.flops, percent],
  ["Peak memory", (row) => row.result.memory?.peak_bytes, bytes],
];

function resultsTable(results) {
  return table({
    title: counted(results.length, "result"),
    results,
    rows: labelled(results),
    columns: [
      ["Case", (row) => row.label],
      ...FIGURE_COLUMNS,
      ["Warnings", (row) => row.result.warnings?.length || undefined, number],
      ["File", (row) => row.result.file],
    ],
  });
}

function failuresTable(failures) {
  // An early failure has only the options that it was given, so a missing factor is no difference.
  const description = (failure) => {
    const others = RESULTS.filter((result) => result.model === failure.model);
    const tells = (name) => ["model", "batch_size"].includes(name) || valuesOf(others, name).filter(Boolean).length > 1;
    return [...failure.factors].filter(([name]) => name !== "task" && tells(name)).map((pair) => factorText(...pair)).join(", ");
  };
  const descriptions = new Map(failures.map((failure) => [failure, description(failure)]));
  return table({
    title: counted(failures.length, "failed case"),
    className: "problem",
    rows: failures,
    columns: [
      ["Case", (result) => descriptions.get(result)],
      ["Status", (result) => spaced(result.status)],
      ["Why", (result) => result.message],
      ["File", (result) => result.file],
    ],
  });
}
