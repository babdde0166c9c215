// Where the reader is. The URL holds it, as in #features?segment=app&feature=age.

const PLACE = {};
// What each control was set to. This outlasts a redraw, but is not part of a link.
const MEMORY = new Map();

function remembered(key, initial) {
  if (!MEMORY.has(key)) MEMORY.set(key, initial);
  return MEMORY.get(key);
}

// A link leads to its row, whatever the reader had searched for.
function clearFilters() {
  for (const kept of MEMORY.values()) {
    if (kept.query) kept.query = "";
    if (kept.verdict) kept.verdict = null;
  }
}

function readPlace() {
  const [section, ...query] = location.hash.slice(1).split("?");
  const given = new URLSearchParams(query.join("?"));
  PLACE.section = section;
  for (const name of ["label", "segment", "feature", "alert"]) PLACE[name] = given.get(name);
}

function moveTo(changes) {
  const { section, ...rest } = Object.assign(PLACE, changes);
  const query = String(new URLSearchParams(Object.entries(rest).filter(([, v]) => v !== null)));
  const hash = `#${section}${query && `?${query}`}`;
  // A notebook's frame has no URL of its own.
  if (location.protocol !== "about:" && hash !== location.hash) history.pushState(null, "", hash);
}
