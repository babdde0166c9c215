// A table that sorts, searches, pages and exports.
//
// A column is {key, title, hint, format, cell, order, prose}. One with a `format` holds numbers;
// `cell` and `order` take a row. Only a page of rows is in the document, however many there are.

class DataTable {
  constructor({ name, title, columns, rows, pageSize = 12, searched = [], tools, pick, footnote }) {
    Object.assign(this, { name, columns, rows, pageSize, searched, pick });
    Object.assign(this, { query: "", filter: () => true, sort: null, picked: null });
    this.table = html("table", { "aria-label": title ?? name });
    this.pager = html("span", { class: "end" });
    this.status = html("span", { role: "status" });
    this.search =
      searched.length > 0 &&
      html("input", {
        type: "search",
        placeholder: "Search",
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
    const words = this.query.toLowerCase().split(/\s+/).filter(Boolean);
    this.found = this.rows.filter((row) => {
      const text =
        words.length &&
        this.searched
          .map((key) => row[key] ?? "")
          .join(" ")
          .toLowerCase();
      return this.filter(row) && words.every((word) => text.includes(word));
    });
    // Of f1, f10 and f100, the one that was typed would else be the hardest to find.
    const isExact = (row) =>
      this.searched.some((key) => row[key]?.toLowerCase() === words.join(" "));
    if (this.sort) this.found.sort(rowOrder(this.sort));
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
    const focused =
      this.node.contains(document.activeElement) && document.activeElement.dataset.key;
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
    if (focused) this.node.querySelector(`[data-key="${CSS.escape(focused)}"]`)?.focus();
  }

  heading(column) {
    const sign = this.sort?.column === column && this.sort.sign;
    const firstSign = column.format && !column.ascending ? -1 : 1;
    const sort = () => this.update({ sort: { column, sign: sign ? -sign : firstSign } });
    return html(
      "th",
      {
        class: column.format && "numeric",
        title: column.hint,
        "aria-sort": sign && (sign > 0 ? "ascending" : "descending"),
      },
      column.key ? button(column.title, sort, { "data-key": column.key }) : column.title,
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
    const onkeydown = (event) => event.key === "Enter" && onclick();
    const state = { "aria-current": row === this.picked, "data-key": `row ${at}` };
    return html("tr", { tabindex: 0, onclick, onkeydown, ...state }, cells);
  }
}

// Null comes last either way.
function rowOrder({ column, sign }) {
  const valueOf = column.order ?? ((row) => row[column.key] ?? null);
  return (left, right) => {
    const [a, b] = [valueOf(left), valueOf(right)];
    if (a === null || b === null) return (a === null) - (b === null);
    return sign * (typeof a === "string" ? inOrder(a, b) : (a > b) - (a < b));
  };
}
