// Alerts, and each day's own figures over time.

const DAY = 86_400_000;
const dayOf = (date) => Date.parse(date) / DAY;
const dateOf = (day) => new Date(day * DAY).toISOString().slice(0, 10);
const subjectOf = (row) => row.feature ?? row.model;
// Which chart a row of `daily` or `alerts` belongs in.
const scopeOf = (row) => (row.feature !== null ? "feature" : row.model !== null ? "model" : "day");
// A column or a day that comes or goes has no measure of its own.
const measureOf = (alert) => alert.measure ?? (scopeOf(alert) === "day" ? "rows" : "coverage");
const FIRST_TRENDS = ["rows", "label_mean", "gain", ...HEADLINES];
const TREND_LINES = 5;
const TREND_TITLES = new Map([
  ["gain", "Gain, from the earlier day’s rates"],
  ["psi", "Shift from the earlier day (PSI)"],
  ["unseen_share", "Share of rows with a level that the earlier day lacked"],
  ["unlabelled_share", "Share of rows without a label"],
  ["magnitude", "Typical size of a number (geometric mean)"],
  ["coverage", "Share of rows that have a value"],
  ["calibration", "Calibration (1 is ideal)"],
]);

function trendFormats(measure, run) {
  if (measure === "label_mean") return labelFormats(run);
  const isShare = /gain|coverage|share/.test(measure);
  return isShare ? [percent, percentTick] : [number, measure === "rows" ? compact : tick];
}

const trendTitle = (measure, run) =>
  measure === "label_mean" ? labelTitle(run) : (TREND_TITLES.get(measure) ?? titled(measure));

// A day with no figure is a gap in the line, never a zero.
function trendPoints(own, alerts, days, format) {
  const values = new Map(own.map((row) => [row.date, row.value]));
  const raised = groupBy(
    alerts.filter((a) => subjectOf(a) === subjectOf(own[0]) && a.segment === own[0].segment),
    (alert) => alert.date,
  );
  return days.map((x) => {
    const date = dateOf(x);
    const y = Number.isFinite(values.get(date)) ? values.get(date) : null;
    const why = (raised.get(date) ?? []).map((alert) => alert.why);
    return {
      x,
      y,
      ring: why.length > 0,
      tip: () => [subjectOf(own[0]), `${date}: ${format(y)}`, ...why],
    };
  });
}

function trendFigure(
  view,
  { scope, daily, alerts, days, measures, subjects },
  { measure, subject },
  update,
) {
  const [format, tickFormat] = trendFormats(measure, view.run);
  const bySubject = groupBy(
    daily.filter((row) => row.measure === measure),
    subjectOf,
  );
  const shown = subjects
    .filter((name) => bySubject.has(name) && (subject === null || name === subject))
    .slice(0, scope === "model" ? COLOURS.length : TREND_LINES);
  const raised = alerts.filter((alert) => measureOf(alert) === measure);
  const series = shown.map((name, at) => ({
    name: name ?? undefined,
    colour: scope === "model" ? modelColour(view, shown, name) : COLOURS[at],
    points: trendPoints(bySubject.get(name), raised, days, format),
  }));
  const draw = (sheet) => {
    sheet.heading(
      trendTitle(measure, view.run) + view.within,
      { day: "By day", feature: "By day and feature", model: "By day and model" }[scope],
    );
    linePlot(sheet, {
      series,
      x: { ticks: days, format: (day) => dateOf(day).slice(5), inset: 10 },
      y: { format: tickFormat, including: measure === "rows" ? [0] : [] },
      ring: { name: "Alert", colour: BAD },
      height: 160,
    });
  };
  const first = scope === "feature" ? "Alerted, then strongest" : "All";
  return figure({
    name: `trend-${scope}-${measure}`,
    draw,
    rows: shown.flatMap((name) => bySubject.get(name)),
    columns: [
      { key: "date", title: "Date", hint: HINTS.day },
      scope !== "day" && { key: scope, title: capitalised(scope) },
      { key: "value", title: titled(measure), format, hint: trendTitle(measure, view.run) },
    ],
    tools: [
      choice(
        "Measure",
        measures.map((one) => [one, titled(one)]),
        measure,
        (one) => update({ measure: one }),
      ),
      subjects.length > 1 &&
        choice(capitalised(scope), [[null, first], ...subjects], subject, (one) => update({ subject: one })),
    ],
  });
}

// A card for the features, one for the models, and one for each figure of the whole day.
function trendCards(view, alerts, days) {
  const daily = view.rows("daily").filter((row) => row.value !== null);
  const groups = groupBy(daily, (row) => (scopeOf(row) === "day" ? row.measure : scopeOf(row)));
  const place = (measure) => FIRST_TRENDS.indexOf(measure) + 1 || Infinity;
  const ranked = [...alerts, ...view.ofAllRows("features")].map(subjectOf);
  return [...groups]
    .map(([group, own]) => {
      const scope = scopeOf(own[0]);
      const measures = distinct(own.map((row) => row.measure)).sort(
        (a, b) => place(a) - place(b) || 0,
      );
      const present = new Set(own.map(subjectOf));
      const subjects = distinct([...ranked, ...present]).filter((name) => present.has(name));
      const shows = (alert) =>
        scopeOf(alert) === scope &&
        alert.segment === view.segment &&
        measures.includes(measureOf(alert)) &&
        present.has(subjectOf(alert));
      const trend = { scope, daily: own, alerts: alerts.filter(shows), days, measures, subjects };
      const measure = trend.alerts.find((alert) => alert.measure)?.measure ?? measures[0];
      const kept = remembered(`trend ${group}`, { measure, subject: null });
      if (!measures.includes(kept.measure)) kept.measure = measure;
      if (!present.has(kept.subject)) kept.subject = null;
      const node = liveCard(kept, (...state) => trendFigure(view, trend, ...state));
      return { node, shows, order: ["day", "feature", "model"].indexOf(scope) };
    })
    .sort((a, b) => a.order - b.order);
}

// The newest first. A link names an alert by its place among these.
const alertsOf = (view) => view.ofAllSegments("alerts").toSorted((a, b) => inOrder(b.date, a.date));

function nightsSection(view) {
  if (!PACKED.has("alerts")) return null;
  const alerts = alertsOf(view);
  const [first, last] = extent(NAMES.nights.map(dayOf));
  const days = Array.from({ length: last - first + 1 }, (_, at) => first + at);
  const trends = NAMES.nights.length > 1 ? trendCards(view, alerts, days) : [];
  const figureOf = (key) => (alert) => trendFormats(alert.measure ?? "", view.run)[0](alert[key]);
  const table =
    alerts.length > 0 &&
    new DataTable({
      name: "alerts",
      title: "Alerts",
      rows: alerts,
      pageSize: 8,
      searched: ["date", "feature", "model", "alert", "why"],
      pick: (alert) => view.openAlert(alerts.indexOf(alert)),
      columns: [
        hasAny(alerts, "date") && { key: "date", title: "Date", hint: "The night that raised it" },
        {
          key: "alert",
          title: "Alert",
          hint: "Its kind, as --fail-on names it",
          cell: (row) => html("span", { class: "chip bad" }, spelled(row.alert)),
        },
        { key: "why", title: "Why", prose: true },
        {
          key: "feature",
          title: "Of",
          hint: "The feature or the model",
          cell: (row) => nameCell(subjectOf(row) ?? "the day"),
          order: subjectOf,
        },
        hasAny(alerts, "segment") && { key: "segment", title: "In", hint: "The segment" },
        {
          key: "value",
          title: "Value",
          format: number,
          cell: figureOf("value"),
          hint: "On that day",
        },
        {
          key: "expected",
          title: "Expected",
          format: number,
          cell: figureOf("expected"),
          hint: "The median of the like days before",
        },
      ],
    });
  // An alert on something that came or went has no figure, so its row is all the evidence.
  const picked = PLACE.alert !== null && alerts[PLACE.alert];
  const evidence = picked?.measure && trends.find(({ shows }) => shows(picked))?.node;
  if (picked) table.reveal(picked);
  if (evidence) evidence.update({ measure: picked.measure, subject: subjectOf(picked) });
  if (picked) (evidence || table.node).id = "evidence";
  const span = trends.length
    ? `${counted(NAMES.nights.length, "night")} from ${dateOf(first)} to ${dateOf(last)}, with ${counted(alerts.length, "alert")}.`
    : `${counted(alerts.length, "alert")} in this run. Trends need the report of a folder with two nights or more.`;
  const hint = trends.length > 0 && alerts.length > 0 && "Pick an alert to see its trend.";
  return {
    title: "Nights",
    intro: [span, hint, cutNote("daily", "alerts")].filter(Boolean).join(" "),
    content: [
      table && cards("", table.node),
      trends.length > 0 &&
        cards(
          "two",
          trends.map(({ node }) => node),
        ),
    ],
  };
}
