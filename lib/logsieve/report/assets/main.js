// Draws each section that the tables have something for, for one label and one segment.

const SECTIONS = {
  nights: nightsSection,
  differences: comparisonsSection,
  selection: selectionSection,
  features: featuresSection,
  redundancy: redundancySection,
  models: modelsSection,
  diversity: diversitySection,
  run: runSection,
};
// The others are unpacked only to be exported.
const DRAWN_TABLES = [
  "runs",
  "features",
  "feature_rates",
  "feature_pairs",
  "selection",
  "metrics",
  "comparisons",
  "curves",
  "calibration",
  "diversity",
  "diversity_pairs",
  "alerts",
  "daily",
];

// What a section sees. `memory` outlasts it.
function viewOf(tables, run, segment, memory) {
  const settings = JSON.parse(run.settings);
  const ofAllSegments = (name) => (tables.get(name) ?? []).filter((row) => row.label === run.label);
  const of = (name, wanted) => ofAllSegments(name).filter((row) => row.segment === wanted);
  return {
    run,
    settings,
    segment,
    memory,
    ofAllSegments,
    rows: (name) => of(name, segment),
    ofAllRows: (name) => of(name, null),
    within: segment === null ? "" : ` in ${segment}`,
    isWeighted: Boolean(settings.weight || settings.negative_rate),
  };
}

function drawPage(tables, view) {
  const redraw = (run, segment) => drawPage(tables, viewOf(tables, run, segment, view.memory));
  const sections = Object.entries(SECTIONS)
    .map(([id, sectionOf]) => ({ id, ...sectionOf(view) }))
    .filter((section) => section.title);
  const holder = document.getElementById("sections");
  // Charts get their height a moment later, and the page must not jump meanwhile.
  holder.style.minHeight = `${holder.offsetHeight}px`;
  setTimeout(() => (holder.style.minHeight = ""), 200);
  fill(
    holder,
    sections.map(({ id, title, intro, content }) =>
      html(
        "section",
        { id },
        html(
          "h2",
          {},
          title,
          ["differences", "features", "models", "diversity"].includes(id) && view.within,
        ),
        intro && html("p", { class: "intro" }, intro),
        content,
      ),
    ),
  );

  const segmented = ["features", "metrics", "diversity_pairs"].flatMap(view.ofAllSegments);
  const segments = distinct(segmented.map((row) => row.segment))
    .filter((name) => name !== null)
    .sort(inOrder);
  const links = [{ id: "decisions", title: "Decisions" }, ...sections];
  const nav = document.querySelector("nav");
  const focused = nav.contains(document.activeElement) && document.activeElement.ariaLabel;
  fill(
    nav,
    html(
      "div",
      { class: "links" },
      links.map(({ id, title }) => html("a", { href: `#${id}` }, title)),
    ),
    html(
      "div",
      { class: "tools" },
      choice(
        "Label",
        tables.get("runs").map((run) => [run, run.label]),
        view.run,
        (run) => redraw(run, null),
      ),
      choice(
        "Segment",
        [[null, "All rows"], ...segments.map((name) => [name, name])],
        view.segment,
        (segment) => redraw(view.run, segment),
      ),
    ),
  );
  if (focused) nav.querySelector(`[aria-label="${focused}"]`)?.focus({ preventScroll: true });
}

// Links are followed by hand, since in a notebook's frame they would lead to the notebook itself.
function followLink(event, tables, memory) {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  let target = link.getAttribute("href");
  if (link.dataset.rank) {
    const run = tables.get("runs")[link.closest("[data-label]").dataset.label];
    const view = viewOf(tables, run, null, memory);
    memory.feature = view
      .rows("features")
      .find((row) => row.rank === Number(link.dataset.rank))?.feature;
    drawPage(tables, view);
    const [table, detail] = document.querySelectorAll("#features .card");
    if (detail.offsetTop > table.offsetTop) target = "#features .card + .card";
  }
  setTimeout(() => document.querySelector(target).scrollIntoView({ behavior: "smooth" }), 50);
}

async function start() {
  const names = DRAWN_TABLES.filter((name) => PACKED.has(name));
  const tables = new Map(await Promise.all(names.map(async (name) => [name, await unpack(name)])));
  const memory = {};
  drawPage(tables, viewOf(tables, tables.get("runs")[0], null, memory));
  document.addEventListener("click", (event) => followLink(event, tables, memory));
  document.addEventListener("scroll", () => (document.getElementById("tip").hidden = true));
}

start().catch((error) => {
  fill(
    document.getElementById("sections"),
    note(`This browser could not draw the charts (${error}).`),
  );
  throw error;
});
