// What each feature is worth to a retrained model, and which features can go together.

const signedPercent = formatter(
  (share) => (share > 0 ? "+" : "") + percent(share).replace("−", "-"),
);
const percentInterval = intervalOf(signedPercent);
const PERCENT_INTERVAL = intervalColumn(signedPercent);

// The lift, read in the direction of the change that was tried.
function effectOf({ change, verdict, lift }) {
  if (verdict !== "helps" && verdict !== "hurts") return verdict;
  const [tried, gain] = change === "add" ? ["adding", lift] : ["dropping", -lift];
  return `${tried} it ${gain > 0 ? "gains" : "costs"} ${percent(Math.abs(gain))}`;
}

const LIFT_COLUMNS = [
  { key: "feature", title: "Feature" },
  { key: "lift", title: "Lift", format: signedPercent, hint: "Positive means that it helps" },
  PERCENT_INTERVAL,
];

function liftsFigure(rows) {
  const shown = rows.slice(0, MOST_DIFFERENCES).map((row) => ({ ...row, difference: row.lift }));
  const draw = (sheet) => {
    sheet.heading("Lift", "Share of the held-out loss that a feature removes, with 95% intervals");
    drawDifferences(
      sheet,
      shown,
      (row) => (row.change === "add" ? `+ ${row.feature}` : row.feature),
      {
        words: ["helps", "hurts", "no effect or cannot tell"],
        format: percentTick,
        text: (row) => `${signedPercent(row.lift)} (${percentInterval(row)})`,
      },
    );
  };
  const cut = rows.length > shown.length ? ` The first ${shown.length} are drawn.` : "";
  return figure({ name: "lifts", draw, rows, columns: LIFT_COLUMNS, footnote: `+ marks a candidate.${cut}` });
}

function ablationSection(view) {
  const [rows, pruning] = [view.ofAllRows("ablation"), view.ofAllRows("pruning")];
  if (!rows.length) return null;
  const about = (row) => view.decisions.filter((one) => one.subjects.includes(row.feature));
  const decided = (tag) => rows.filter((row) => about(row).some((one) => one.tag === tag));
  const lifts = new DataTable({
    name: "ablation",
    rows: rows.map((row) => ({ ...row, advice: about(row)[0]?.tag.toLowerCase() })),
    searched: ["feature", "advice", "verdict"],
    columns: [
      LIFT_COLUMNS[0],
      {
        key: "advice",
        title: "Advice",
        hint: "What to do with it, and why",
        cell: (row) => [chip(row.advice), html("span", { class: "unseen" }, ":"), ` ${effectOf(row)}`],
      },
      ...LIFT_COLUMNS.slice(1),
      { key: "gain", title: "Screen", format: percent, hint: "Its gain alone, without a model" },
      hasAny(rows, "rows_needed") && {
        key: "rows_needed",
        title: "Rows needed",
        format: compact,
        hint: "About how many would give a verdict",
      },
    ],
  });
  const steps = new DataTable({
    name: "pruning",
    title: "Dropping one after another",
    rows: pruning,
    footnote:
      "Each loss includes all the drops above it. Features can go while it stays within the " +
      `tolerance of ${percent(view.settings.tolerance)}.`,
    columns: [
      { key: "step", title: "Step", format: amount, ascending: true },
      { key: "feature", title: "Feature" },
      {
        key: "drop",
        title: "Can go",
        cell: (row) => (row.drop ? "yes" : "no"),
        hint: "Within the tolerance",
      },
      {
        key: "loss_added",
        title: "Loss added so far",
        format: signedPercent,
        hint: "By all drops so far",
      },
      PERCENT_INTERVAL,
    ],
  });
  // A group of --together is copied as its columns.
  const offer = (table, what, own) => {
    const names = own.flatMap((row) => row.columns).join(",");
    if (names) table.node.append(html("h3", {}, capitalised(what)), copyable(`Copy ${what}`, names));
  };
  offer(lifts, "the features to add", decided("Add"));
  offer(steps, "the features that can go", decided("Prune"));
  return {
    title: "Lifts",
    intro: `${rows[0].model} was retrained on ${counted(rows[0].rows, "row")}, with and without each feature.`,
    content: [cards("", lifts.node), cards("two", card(liftsFigure(rows)), steps.node)],
  };
}
