// What was run, and every result table as CSV.

function runSection({ run, settings }) {
  // Some stored runs have only their settings, and no command.
  const given = Object.entries(settings).filter(([, value]) => isShown(value) && String(value));
  const record = [
    run.command_line
      ? ["Command", copyable("Copy the command", run.command_line)]
      : ["Settings", given.map(([name, value]) => `${name}: ${value}`).join("; ")],
    ["Input", run.input],
    ["Rows", `${amount(run.rows_used)} used of ${amount(run.rows_read)} read`],
    ["Took", `${amount(run.seconds)} s, with ${counted(run.scans, "scan")}`],
    ["Run", run.run_id],
    [
      "Version",
      `logsieve ${run.logsieve_version}${run.spark_version ? `, Spark ${run.spark_version}` : ""}`,
    ],
    ...run.warnings.map((warning) => ["Warning", warning]),
  ].filter(Boolean);
  const tables = [...PACKED]
    .filter(([, node]) => node.dataset.rows > 0)
    .map(([name, node]) => {
      const [rows, kept] = [Number(node.dataset.rows), Number(node.dataset.kept)];
      const save = async () => saveCsv(kept < rows ? `${name}-part` : name, await unpack(name));
      const size = html(
        "span",
        { class: "note" },
        kept < rows && `${amount(kept)} of `,
        counted(rows, "row"),
      );
      return button([name, " ", size], save, {
        "aria-label": `Save ${name} as CSV`,
        disabled: !kept,
      });
    });
  return {
    title: "The run",
    content: cards(
      "two",
      card(
        html(
          "dl",
          { class: "record" },
          record.map(([name, text]) => [html("dt", {}, name), html("dd", {}, text)]),
        ),
      ),
      card(html("h3", {}, "Save a result table as CSV"), html("div", { class: "tools" }, tables)),
    ),
  };
}
