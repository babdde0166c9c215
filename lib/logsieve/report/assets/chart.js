// One chart by itself, for `result.plot`.

const MOST_RANKED = 18;

function rankingFigure(view) {
  const rows = view.rows("features");
  const isAdded = hasAny(rows, "gain_over_baseline");
  const key = isAdded ? "gain_over_baseline" : "gain";
  const shown = rows.slice(0, MOST_RANKED).map((row) => ({
    ...row,
    difference: row[key] ?? 0,
    ci_low: null,
    // A leak's gain would leave no room for the others, so it has no place on the scale.
    instead: row.verdict === "suspect" && `suspect, with ${percent(row[key])}`,
  }));
  const draw = (sheet) => {
    const error = isAdded ? "the baseline’s error" : "the error";
    sheet.heading(`Gain${view.within}`, `Share of ${error} that each feature removes by itself`);
    const words = NAMES.verdicts.filter((word) => shown.some((row) => row.verdict === word));
    const others = words.filter((word) => !isGood(word) && word !== "suspect");
    drawDifferences(sheet, shown, (row) => row.feature, {
      words: [...words.filter(isGood), others.join(", ")].filter(Boolean),
      format: percentTick,
      text: (row) => percent(row[key]),
    });
  };
  const columns = featureColumns(rows, (row) => row.verdict, NAMES.verdicts).few;
  const footnote = rows.length > shown.length && `The first ${shown.length} of ${amount(rows.length)}.`;
  return figure({ name: "ranking", draw, rows, columns, footnote });
}

// For each chart of chart.py: the section that holds it, and how its figure's name starts.
const CHARTS = {
  selection: [selectionSection, "selection-path"],
  discovered: [discoverySection, "lift-path"],
  lifts: [ablationSection, "lifts"],
  slices: [slicesSection, "excess"],
  ranking: [(view) => ({ content: card(rankingFigure(view)) }), "ranking"],
  rates: [(view) => featuresSection(view) ?? discoverySection(view), "feature-"],
  redundancy: [redundancySection, "redundancy"],
  differences: [comparisonsSection, "differences"],
  roc: [modelsSection, "roc"],
  "precision-recall": [modelsSection, "precision-recall"],
  calibration: [modelsSection, "calibration"],
  diversity: [diversitySection, "diversity"],
};

function drawLoneChart(tables, { name, segment }) {
  Object.assign(PLACE, { label: null, feature: null, alert: null, segment });
  const [sectionOf, start] = CHARTS[name];
  const section = html("div", {}, sectionOf(viewOf(tables))?.content);
  const found = section.querySelector(`figure[data-name^="${start}"]`)?.closest(".card");
  fill(document.getElementById("sections"), found ?? note("This result has nothing to draw here."));
}
