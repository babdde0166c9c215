// Draws each section that the tables have something for, for one label and one segment.

const SECTIONS = {
  nights: nightsSection,
  slices: slicesSection,
  discovered: discoverySection,
  lifts: ablationSection,
  differences: comparisonsSection,
  selection: selectionSection,
  features: featuresSection,
  redundancy: redundancySection,
  models: modelsSection,
  diversity: diversitySection,
  run: runSection,
};
// These are unpacked only to be exported.
const NOT_DRAWN = ["contingency", "moments", "feature_confusion"];

const BY_SEGMENT = ["differences", "selection", "features", "models", "diversity"];

// What a section sees: the rows of the label and the segment that the URL names.
function viewOf(tables) {
  const runs = tables.get("runs");
  const run = runs.find((one) => one.label === PLACE.label) ?? runs[0];
  const settings = JSON.parse(run.settings);
  const ofAllSegments = (name) => (tables.get(name) ?? []).filter((row) => row.label === run.label);
  const of = (name, wanted) => ofAllSegments(name).filter((row) => row.segment === wanted);
  const segmented = ["features", "metrics", "diversity_pairs", "alerts"].flatMap(ofAllSegments);
  const segments = distinct(segmented.map((row) => row.segment)).filter((name) => name !== null);
  const segment = segments.includes(PLACE.segment) ? PLACE.segment : null;
  const rates = groupBy(ofAllSegments("feature_rates"), (row) => row.segment);
  const weights = new Map(
    [...rates].map(([name, own]) => [name, sum(own.map((row) => row.count))]),
  );
  const nameSegment = (name) => `${settings.segment_by} = ${name}`;
  const view = {
    run,
    settings,
    segment,
    segments: segments.toSorted(inOrder),
    largestSegments: segments.toSorted((a, b) => (weights.get(b) ?? 0) - (weights.get(a) ?? 0)),
    decisions: NAMES.decisions.filter((one) => one.label === run.label),
    ofAllSegments,
    rows: (name) => of(name, segment),
    ofAllRows: (name) => of(name, null),
    nameSegment,
    within: segment === null ? "" : ` for ${nameSegment(segment)}`,
    // What the link names, and this run lacks.
    unknown: [
      PLACE.label !== null && PLACE.label !== run.label && `label “${PLACE.label}”`,
      PLACE.segment !== segment && `segment “${PLACE.segment}”`,
    ].filter(Boolean),
    isWeighted: Boolean(settings.weight || settings.negative_rate),
    openAlert: (alert) =>
      go(tables, {
        section: "nights",
        alert,
        feature: null,
        segment: alertsOf(view)[alert].segment,
      }),
  };
  return view;
}

function drawNavigation(tables, view, sections) {
  const links = [{ id: "decisions", title: "Decisions" }, ...sections];
  const redraw = (changes) => {
    moveTo({ ...changes, alert: null });
    drawPage(tables);
  };
  const labels = tables.get("runs").map((run) => run.label);
  const segments = [[null, "All rows"], ...view.segments];
  fill(
    document.querySelector("nav"),
    html(
      "div",
      { class: "links" },
      links.map(({ id, title }) => html("a", { href: `#${id}` }, title)),
    ),
    html(
      "div",
      { class: "tools" },
      choice("Label", labels, view.run.label, (label) => redraw({ label, segment: null })),
      choice(`Segment by ${view.settings.segment_by}`, segments, view.segment, (segment) =>
        redraw({ segment }),
      ),
    ),
  );
  const chosen = view.segment !== null && view.nameSegment(view.segment);
  fill(
    document.getElementById("scope"),
    view.unknown.map((what) => `This page has no ${what}. `),
    chosen && `That is all rows. The sections show ${chosen}.`,
  );
  fill(
    document.getElementById("decisions-scope"),
    chosen && `These decisions are for all rows, not for ${chosen}.`,
  );
}

function drawPage(tables) {
  const view = viewOf(tables);
  const sections = Object.entries(SECTIONS)
    .map(([id, sectionOf]) => ({ id, ...sectionOf(view) }))
    .filter((section) => section.title);
  const holder = document.getElementById("sections");
  // Charts get their height a moment later, and the page must not jump meanwhile.
  holder.style.minHeight = `${holder.offsetHeight}px`;
  setTimeout(() => (holder.style.minHeight = ""), 200);
  const nodes = sections.map(({ id, title, intro, content }) =>
    html(
      "section",
      { id },
      html("h2", {}, title, BY_SEGMENT.includes(id) && view.within),
      intro && html("p", { class: "intro" }, intro),
      content,
    ),
  );
  keepingFocus(document.body, () => {
    fill(holder, nodes);
    drawNavigation(tables, view, sections);
  });
}

// Scrolls to the place, and moves the focus there, once the charts have their height.
function showPlace(behavior) {
  let target = document.getElementById(PLACE.section);
  if (PLACE.section === "nights") target = document.getElementById("evidence") ?? target;
  if (PLACE.section === "features" && PLACE.feature !== null && target) {
    const [table, detail] = target.querySelectorAll(".cards > .card");
    if (detail.offsetTop > table.offsetTop) target = detail;
  }
  if (!target) return;
  target.tabIndex = -1;
  target.focus({ preventScroll: true });
  setTimeout(() => target.scrollIntoView({ behavior }), 50);
}

function go(tables, changes) {
  moveTo(changes);
  drawPage(tables);
  showPlace("smooth");
}

// Links are followed by hand, since in a notebook's frame they would lead to the notebook itself.
function followLink(event, tables) {
  const link = event.target.closest('a[href^="#"]');
  if (!link) return;
  event.preventDefault();
  const { rank, alert, comparison } = link.dataset;
  if (!rank && !alert && !comparison) {
    moveTo({ section: link.getAttribute("href").slice(1) });
    return showPlace("smooth");
  }
  const runs = tables.get("runs");
  PLACE.label = runs.length > 1 ? runs[link.closest("[data-label]").dataset.label].label : null;
  const view = viewOf(tables);
  clearFilters();
  if (alert) return view.openAlert(Number(alert));
  if (comparison) {
    const row = view.ofAllRows("comparisons")[comparison];
    Object.assign(remembered("comparisons", {}), { model: row.model, title: metricTitle(row) });
    return go(tables, { section: "differences", feature: null, segment: null, alert: null });
  }
  const feature = view.ofAllRows("features").find((row) => row.rank === Number(rank))?.feature;
  go(tables, { section: "features", feature: feature ?? null, segment: null, alert: null });
}

async function start() {
  const names = [...PACKED.keys()].filter((name) => !NOT_DRAWN.includes(name));
  const tables = new Map(await Promise.all(names.map(async (name) => [name, await unpack(name)])));
  if (NAMES.chart) return drawLoneChart(tables, NAMES.chart);
  const arrive = () => {
    readPlace();
    if (PLACE.feature !== null || PLACE.alert !== null) clearFilters();
    drawPage(tables);
    showPlace("instant");
  };
  arrive();
  addEventListener("popstate", arrive);
  document.addEventListener("click", (event) => followLink(event, tables));
  document.addEventListener("scroll", hideTip);
  document.addEventListener("pointerdown", hideTip, { capture: true });
}

start().catch((error) => {
  fill(
    document.getElementById("sections"),
    note(`This browser could not draw the charts (${error}).`),
  );
  throw error;
});
