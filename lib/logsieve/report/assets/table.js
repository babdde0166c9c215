// A table that sorts, searches, pages and exports.
//
// A column is {key, title, hint, format, cell, order, prose}. One with a `format` holds numbers;
// `cell` and `order` take a row. `searched` are keys, or functions of a row.
// A column that is false is left out.
// Only a page of rows is in the document, however many there are.

// The hints of columns that several tables have.
const HINTS = {
  rank: "Its place, from the first down",
  feature: "The column of the log",
  model: "The model, named by its score",
  verdict: "The finding in a word",
  rows: "How many rows it rests on",
  ci_low: "The range that holds the true value 19 times in 20",
  why: "The finding in a sentence",
  step: "The order, from 1",
  segment: "The value of --segment-by",
  day: "The day, in UTC",
};

const intervalOf = (format) => (row) =>
  row.ci_low === null ? "–" : `${format(row.ci_low)} to ${format(row.ci_high)}`;
const intervalColumn = (format, cell = intervalOf(format)) => ({ key: "ci_low", title: "95% interval", format, cell });

class DataTable {
  constructor({ name, title, columns, rows, pageSize = 12, searched = [], tools, pick, footnote }) {
    Object.assign(this, { name, columns: columns.filter(Boolean), rows, pageSize, searched, pick });
    this.kept = remembered(`table ${name}`, { query: "", sort: null });
    Object.assign(this, { filter: () => true, picked: null }, this.kept);
    this.table = html("table", { "aria-label": title ?? name });
    this.pager = html("span", { class: "end" });
    this.status = html("span", { role: "status" });
    this.search =
      searched.length > 0 &&
      html("input", {
        type: "search",
        placeholder: "Search",
        value: this.query,
        "aria-label": `Search ${name}`,
        oninput: () => this.update({ query: this.search.value }),
      });
    this.node = card(
      title && html("h3", {}, title),
      html("div", { class: "tools" }, this.search, tools),
      html("div", { class: "scroll" }, this.table),
      note(footnote),
      html("div", { class: "tools foot" }, this.status, this.pager),
    );
    this.node.dataset.name = name;
    this.update({});
  }

  update(changes) {
    Object.assign(this, changes, { page: 0 });
    Object.assign(this.kept, { query: this.query, sort: this.sort });
    const words = this.query.toLowerCase().split(/\s+/).filter(Boolean);
    const texts = (row) =>
      this.searched.map((key) => ((key.call ? key(row) : row[key]) ?? "").toLowerCase());
    this.found = this.rows.filter((row) => {
      const text = words.length && texts(row).join(" ");
      return this.filter(row) && words.every((word) => text.includes(word));
    });
    // Of f1, f10 and f100, the one that was typed would else be the hardest to find.
    const isExact = (row) => texts(row).includes(words.join(" "));
    const column = this.sort && this.columns.find(({ key }) => key === this.sort.key);
    if (column) this.found.sort(rowOrder(column, this.sort.sign));
    else if (words.length) this.found.sort((a, b) => isExact(b) - isExact(a));
    this.draw();
  }

  // Marks a row as picked, and turns to its page.
  reveal(row) {
    this.picked = row;
    this.page = Math.floor(Math.max(this.found.indexOf(row), 0) / this.pageSize);
    this.draw();
  }

  draw() {
    keepingFocus(this.node, () => this.drawPage());
  }

  drawPage() {
    const first = this.page * this.pageSize;
    const shown = this.found.slice(first, first + this.pageSize);
    fill(
      this.table,
      html(
        "thead",
        {},
        html(
          "tr",
          {},
          this.columns.map((column) => this.heading(column)),
        ),
      ),
      html(
        "tbody",
        {},
        shown.map((row, at) => this.line(row, first + at)),
      ),
    );
    const paged = this.found.length > this.pageSize;
    const range = `${amount(first + 1)}–${amount(first + shown.length)} of ${amount(this.found.length)}`;
    fill(this.status, paged ? range : !shown.length && "Nothing matches.");
    const turn = (text, name, by, disabled) =>
      button(
        text,
        () => {
          this.page += by;
          this.draw();
        },
        { "aria-label": name, "data-key": name, disabled },
      );
    fill(
      this.pager,
      paged && turn("‹", "Previous page", -1, !first),
      paged && turn("›", "Next page", 1, first + shown.length >= this.found.length),
      button("CSV", () => saveCsv(this.name, this.found), { disabled: !shown.length }),
    );
  }

  heading(column) {
    const sign = this.sort?.key === column.key && this.sort.sign;
    const firstSign = column.format && !column.ascending ? -1 : 1;
    const sort = () => this.update({ sort: { key: column.key, sign: sign ? -sign : firstSign } });
    const hint = column.hint ?? HINTS[column.key];
    const onfocus = ({ target }) => {
      const { left, top } = target.getBoundingClientRect();
      if (hint && target.matches(":focus-visible")) showTip([column.title, hint], left, top);
    };
    const attributes = {
      "data-key": column.key,
      "aria-description": hint,
      onfocus,
      onblur: hideTip,
    };
    return html(
      "th",
      {
        class: column.format && "numeric",
        title: hint,
        scope: "col",
        "aria-sort": sign && (sign > 0 ? "ascending" : "descending"),
      },
      button(column.title, sort, attributes),
    );
  }

  line(row, at) {
    const cells = this.columns.map(({ key, format, cell, prose }) =>
      html(
        "td",
        {
          class: format ? "numeric" : prose && "prose",
          title: row.undefined?.[key]?.replaceAll("_", " "),
        },
        cell ? cell(row) : format ? format(row[key]) : prose ? row[key] : nameCell(row[key]),
      ),
    );
    if (!this.pick) return html("tr", {}, cells);
    const onclick = () => {
      this.reveal(row);
      this.pick(row);
    };
    const onkeydown = (event) => {
      if (!["Enter", " "].includes(event.key) || event.target !== event.currentTarget) return;
      event.preventDefault();
      onclick();
    };
    const state = { "aria-current": row === this.picked, "data-key": `row ${at}` };
    return html("tr", { tabindex: 0, onclick, onkeydown, ...state }, cells);
  }
}

// Null comes last either way.
function rowOrder(column, sign) {
  const valueOf = column.order ?? ((row) => row[column.key] ?? null);
  return (left, right) => {
    const [a, b] = [valueOf(left), valueOf(right)];
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "string" ? inOrder(a, b) : (a > b) - (a < b));
  };
}
