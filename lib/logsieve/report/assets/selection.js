// The path of each selection method: what its first features remove together.

function selectionSection(view) {
  const rows = view.rows("selection").toSorted((a, b) => a.step - b.step);
  if (!rows.length) return null;
  const methods = [...groupBy(rows, (row) => row.method)];
  const series = methods.map(([name, own], at) => ({
    name,
    colour: COLOURS[at % COLOURS.length],
    points: [
      { x: 0, y: 0, tip: () => ["No features"] },
      ...own.map((row) => ({
        x: row.step,
        y: row.gain,
        ring: row === own.findLast((one) => one.helps),
        tip: () => [`${row.step}. ${row.feature}`, `${name}: ${percent(row.gain)} so far`],
      })),
    ],
  }));
  const draw = (sheet) => {
    sheet.heading(
      "Selection path",
      "Share of the error on held-out rows that the features so far remove",
    );
    linePlot(sheet, {
      series,
      x: {
        ticks: roundTicks([0, rows.at(-1).step], 10, 1),
        format: tick,
        title: "Features chosen",
        inset: 8,
      },
      y: { format: percentTick },
      ring: { name: "Last step that helps", colour: INK },
      height: 280,
    });
  };
  const table = new DataTable({
    name: "selection",
    rows: methods.flatMap(([, own]) => own),
    pageSize: 10,
    searched: ["method", "feature"],
    columns: [
      methods.length > 1 && { key: "method", title: "Method", hint: "The method that chose it" },
      { key: "step", title: "Step", format: amount, ascending: true },
      { key: "feature", title: "Feature" },
      {
        key: "gain",
        title: "So far",
        format: percent,
        hint: "Share of the held-out error removed up to this step",
      },
      {
        key: "helps",
        title: "Helps",
        hint: "Whether the steps still help here",
        cell: (row) => (row.helps ? "yes" : "no"),
      },
      {
        key: "score",
        title: "Score",
        format: metricValue,
        hint: `The method’s own figure: ${distinct(rows.map((row) => row.score_name)).join(", ")}`,
      },
    ],
  });
  const models = distinct(rows.map((row) => row.gain_model));
  const footnote = [
    !rows[0].exact && `From a sample of ${counted(rows[0].rows, "row")}.`,
    models.length > 1 &&
      `Measured with different models: ${methods.map(([name, own]) => `${name} (${own[0].gain_model})`).join(", ")}.`,
  ]
    .filter(Boolean)
    .join(" ");
  return {
    title: "Selection",
    intro:
      "Features in the order in which they were chosen. Where a line levels off, more do not help.",
    content: cards(
      "two",
      card(figure({ name: "selection-path", draw, rows, columns: table.columns, footnote })),
      table.node,
    ),
  };
}
