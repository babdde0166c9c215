// The slices in which a model does badly.

function slicesSection(view) {
  const rows = view.ofAllRows("slices");
  if (!rows.length) return null;
  const nameOf = (row) => (row.slice === "true" ? "all rows" : row.slice);
  const [whole] = view.ofAllRows("diagnosis");
  const loss = view.run.task === "continuous" ? "squared error" : "log loss";
  const against = {
    reference: `that in the reference rows (${view.settings.reference})`,
    baseline: `that of ${view.settings.baseline}`,
    calibration: "what it would be if calibrated",
  }[whole.against];
  const meaning = `The slice’s rows × (their mean ${loss} less ${against})`;
  const draw = (sheet) => {
    sheet.heading(`Excess ${loss}`, `${meaning}, with 95% intervals`);
    const bars = rows.map((row) => ({ ...row, difference: row.excess, verdict: "worse" }));
    drawDifferences(sheet, bars, nameOf, { words: [] });
  };
  const excess = [
    { key: "excess", title: `Excess ${loss}, summed`, format: amount, hint: meaning },
    intervalColumn(amount),
  ];
  const columns = [{ key: "slice", title: "Slice", hint: "Its rows", cell: nameOf }, ...excess];
  const table = new DataTable({
    name: "slices",
    rows,
    columns: [
      { key: "rank", title: "#", format: amount, ascending: true },
      {
        key: "slice",
        title: "Slice",
        hint: "A condition that --where takes",
        prose: true,
        cell: (row) => copyable(`Copy slice ${row.rank}`, row.slice),
      },
      { key: "rows", title: "Rows", format: amount },
      ...excess,
      hasAny(rows, "share") && {
        key: "share",
        title: "Share",
        format: percent,
        hint: "What it adds to the slices above it, of all rows’ excess",
      },
      { key: "why", title: "Why", prose: true },
    ],
  });
  return {
    title: "Slices",
    intro: "The rows in which the model does worst. Each slice adds to those above it.",
    content: cards("", table.node, card(figure({ name: "excess", draw, rows, columns }))),
  };
}
