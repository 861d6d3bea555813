// The sortable table of clusters, and the facts of the chosen one.
"use strict";

const TABLE_COLUMNS = 6;

class ClusterTable {
  constructor(onChoose) {
    this.table = byId("clusters");
    this.columns = DATA.clusters.columns.slice(0, TABLE_COLUMNS);
    this.onChoose = onChoose;
    this.row = null;
  }

  start() {
    this.headings = this.columns.map((column) => {
      const button = element("button", {}, column.heading);
      const heading = element("th", { className: column.name, scope: "col" }, button);
      const downFirst = !["cluster_id", "stability", "dominant_class"].includes(column.name);
      heading.addEventListener("click", () => this.sort(column, column === this.sorted ? !this.descending : downFirst));
      return heading;
    });
    this.table.tHead.rows[0].replaceChildren(...this.headings);
    fillSwitch(byId("lists"), DATA.clusters.lists.map((list) => list.name), (chosen) => this.list(chosen));
    this.list(0);
  }

  list(number) {
    this.rows = DATA.clusters.lists[number].rows;
    this.sort(this.columns.find((column) => column.name === (number ? "stability" : "points")), !number);
  }

  sort(column, descending) {
    Object.assign(this, { sorted: column, descending });
    this.headings.forEach((heading, n) => {
      heading.ariaSort = this.columns[n] !== column ? null : descending ? "descending" : "ascending";
    });
    const { values } = column;
    // Empty cells come last either way.
    const order = (a, b) => (values[a] === null) - (values[b] === null) || (descending ? -1 : 1) * (values[a] - values[b]);
    this.lines = new Map([...this.rows].sort(order).map((row) => [row, this.line(row)]));
    this.table.tBodies[0].replaceChildren(...this.lines.values());
    this.table.parentElement.scrollTop = 0;
  }

  line(row) {
    const cells = this.columns.map(({ name, texts, swatches }) =>
      element("td", { className: name }, ...(swatches?.[row] ? [swatch([swatches[row]])] : []), texts[row]),
    );
    const line = element("tr", { tabIndex: 0, className: row === this.row ? "chosen" : "" }, ...cells);
    const choose = () => this.onChoose(row === this.row ? null : row);
    line.addEventListener("click", choose);
    line.addEventListener("keydown", (event) => event.key === "Enter" && choose());
    return line;
  }

  mark(row) {
    this.row = row;
    this.lines.forEach((line, own) => line.classList.toggle("chosen", own === row));
    const facts = DATA.clusters.columns
      .filter(({ texts }) => texts[row])
      .map(({ heading, texts }) => element("div", {}, element("dt", {}, heading), element("dd", {}, texts[row])));
    byId("chosen").replaceChildren(...facts);
    byId("chosen").hidden = byId("show-all").hidden = row === null;
  }
}
