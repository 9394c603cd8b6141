// Numbers as text, and text as elements. No string is ever parsed as HTML.

const isNumber = Number.isFinite;
const sum = (values) => values.reduce((total, value) => total + (value ?? 0), 0);
const spaced = (name) => name.replaceAll("_", " ");
const counted = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
const abbreviated = (text, width) =>
  text.length <= width ? text : `${text.slice(0, width / 2)}…${text.slice(1 - width / 2)}`;

const THREE_DIGITS = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });
const WHOLE = new Intl.NumberFormat("en-US", { maximumFractionDigits: 0 });
const orDash = (format) => (value) => (isNumber(value) ? format(value) : "–");
const number = orDash((value) => (Math.abs(value) >= 100 ? WHOLE : THREE_DIGITS).format(value));
const percent = orDash((share) => `${(100 * share).toFixed(share < 0.1 ? 1 : 0)}%`);
const times = orDash((ratio) => `${ratio.toFixed(2)}×`);

// Each unit is [name, size, the least value that it is used for].
const BYTES = ["B", "KiB", "MiB", "GiB", "TiB"].map((name, power) => [name, 1024 ** power]);
const SECONDS = [["µs", 1e-6], ["ms", 1e-3], ["s", 1], ["min", 60, 120], ["h", 3600, 7200]];
const FLOPS = ["", "k", "M", "G", "T", "P"].map((prefix, power) => [`${prefix}FLOP/s`, 1000 ** power]);

function unitFor(units, values) {
  const largest = values.reduce((most, value) => (value > most ? value : most), 0);
  const [name, size] = units.findLast(([, size, least = size]) => largest >= least) ?? units[0];
  return { name, size };
}

const inUnits = (units) =>
  orDash((value) => {
    const unit = unitFor(units, [value]);
    return value === 0 ? "0" : `${number(value / unit.size)} ${unit.name}`;
  });
const bytes = inUnits(BYTES);
const seconds = inUnits(SECONDS);
const flops = inUnits(FLOPS);

/** Children may be nested lists. Strings become text nodes, and what is empty or false is left out. */
function element(tag, properties, ...children) {
  const node = Object.assign(document.createElement(tag), properties);
  node.append(...children.flat(Infinity).filter(Boolean));
  return node;
}

const note = (text) => text && element("p", { className: "note" }, text);
const tag = (text) => text && element("span", { className: "tag" }, text);
const heading = (title, ...more) => element("div", { className: "heading" }, element("h3", {}, title), more);

/** `onChoice` is given the index of the option. */
function chooser(label, options, onChoice, selectedIndex = 0) {
  const select = element("select", {}, options.map((option) => element("option", {}, option)));
  Object.assign(select, { selectedIndex, onchange: () => onChoice(select.selectedIndex) });
  return element("label", {}, `${label} `, select);
}
