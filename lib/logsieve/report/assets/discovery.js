// The features that `discover` found: the lift as they are added, and each one's rates.

const DISCOVERED_COLUMNS = [
  { key: "rank", title: "Rank", format: amount, ascending: true },
  { key: "feature", title: "Feature", hint: "The column that transform adds" },
  { key: "lift", title: "Adds", format: signedPercent, hint: "To the features above it" },
  { key: "total_lift", title: "So far", format: signedPercent, hint: "With those above it" },
];

function liftPathFigure(rows) {
  const line = (key, name, colour) => ({
    name,
    colour,
    points: [
      { x: 0, y: 0, tip: () => ["The current model"] },
      ...rows.map((row) => ({
        x: row.rank,
        y: row[key],
        tip: () => [
          `${row.rank}. ${row.feature}`,
          `${signedPercent(row.total_lift)} so far (${percentInterval(row)})`,
        ],
      })),
    ],
  });
  const draw = (sheet) => {
    sheet.heading("Lift", "Share of the current model’s loss that the features so far remove");
    linePlot(sheet, {
      series: [
        line("total_lift", "Lift", COLOURS[0]),
        line("ci_low", "Interval", GREY),
        line("ci_high", undefined, GREY),
      ],
      x: { ticks: roundTicks([0, rows.length], 10, 1), format: tick, title: "Features added", inset: 8 },
      y: { format: percentTick },
      dots: false,
      height: 260,
    });
  };
  const columns = [...DISCOVERED_COLUMNS, PERCENT_INTERVAL];
  return figure({ name: "lift-path", draw, rows, columns });
}

function discoveredDetail(view, row) {
  const rates = view.ofAllRows("feature_rates").filter((one) => one.feature === row.feature);
  const meaning = html("p", { class: "why" }, row.meaning);
  if (!rates.length) return [html("h3", {}, row.feature), meaning, note("A category has no chart.")];
  const [feature, series] = [{ ...row, type: "float" }, rateSeries(rates, view, false)];
  const chart = figure({
    name: `feature-${row.feature}`,
    draw: (sheet) => drawFeature(sheet, view, feature, rates, series),
    ...bucketTable(view, feature, rates, series),
  });
  return [chart, meaning];
}

function discoverySection(view) {
  const rows = view.ofAllRows("discovered");
  if (!rows.length) return null;
  const detail = liveCard(remembered("discovered", { rank: 1 }), ({ rank }) =>
    discoveredDetail(view, rows.find((row) => row.rank === rank) ?? rows[0]),
  );
  const table = new DataTable({
    name: "discovered",
    rows,
    columns: DISCOVERED_COLUMNS,
    pageSize: 15,
    searched: ["feature", "family", "meaning"],
    pick: (row) => detail.update({ rank: row.rank }),
  });
  const configuration = html("pre", {}, view.run.transforms);
  return {
    title: "Discovered",
    intro:
      `The lift is measured on ${counted(view.run.test_rows, "row")} that took no part in the ` +
      "choice. Pick a feature to see what it means, and its chart.",
    content: [
      cards("split", table.node, detail),
      cards(
        "two",
        card(liftPathFigure(rows)),
        card(html("h3", {}, "transforms.yaml"), html("div", { class: "scroll" }, configuration)),
      ),
    ],
  };
}
