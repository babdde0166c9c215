// Numbers for people. Null is a dash.

const formatter = (format) => (value) =>
  value === null || value === undefined ? "–" : format(value).replace(/^-/, "−");

const NUMBER_FORMATS = new Map();

function localised(value, options) {
  const key = JSON.stringify(options);
  if (!NUMBER_FORMATS.has(key)) NUMBER_FORMATS.set(key, new Intl.NumberFormat("en-US", options));
  return NUMBER_FORMATS.get(key).format(value + 0);
}

function digits(value, count) {
  const size = Math.abs(value);
  if (size && Number.isFinite(size) && (size < 1e-5 || size >= 1e15)) {
    return Number(value.toPrecision(count)).toExponential();
  }
  const whole = size >= 10 ** count;
  return localised(
    value,
    whole ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: count },
  );
}

// As `percent` in errors.py.
const percent = formatter((share) => {
  const size = Math.abs(share);
  if (size < 0.00001) return share > 1e-15 ? "<0.001%" : "0%";
  if (share >= 0.9995 && share < 1 - 1e-12) return ">99.9%";
  return `${digits(share * 100, size >= 0.01 ? 3 : 2)}%`;
});
const number = formatter((value) => digits(value, 4));
const fixed = (places) => formatter((value) => value.toFixed(places).replace(/^-(?=[0.]+$)/, ""));
const amount = formatter((value) => digits(value, 3));
const compact = formatter((value) =>
  localised(value, { notation: "compact", maximumSignificantDigits: 4 }),
);
// Four digits that line up in a column. Counts stay whole.
const metricValue = formatter((value) => {
  const size = Math.abs(value);
  return size >= 0.01 && size < 1000 && !(Number.isInteger(size) && size > 1)
    ? value.toPrecision(4)
    : digits(value, 4);
});
const tick = formatter((value) => digits(value, 10));
const percentTick = formatter((value) => `${digits(value * 100, 10)}%`);
const counted = (count, noun) => `${amount(count)} ${noun}${count === 1 ? "" : "s"}`;

// What the label's mean is called, and its formats in text and on an axis.
const labelTitle = ({ task, label, positive }) =>
  task === "binary" ? `Rate of ${label} = ${positive}` : `Mean of ${label}`;
const labelFormats = (run) => (run.task === "continuous" ? [number, tick] : [percent, percentTick]);

// Seconds since 1970, in UTC. `length` cuts it to the date or the minute.
function moment(seconds, length) {
  const date = new Date(seconds * 1000);
  if (Number.isNaN(date.getTime())) return number(seconds);
  return date.toISOString().slice(0, length).replace("T", " ");
}

const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

// A metric's or measure's declared title, or any other name in words.
const spelled = (name) =>
  NAMES.declared[name]?.title ?? name.replaceAll("_", " ").replace("psi", "PSI");
const titled = (name) => capitalised(spelled(name));
