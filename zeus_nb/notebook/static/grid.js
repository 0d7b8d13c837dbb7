// The browser's half of the grid. It only sets traits and draws the page that the kernel sends.

const TYPING_MS = 250;
const FILTER_HELP = "Text: words, =exact or !without. Numbers and dates: 10, >10, 10..20 or 2024-03. Also: empty, !empty";

const figure = (number) => number.toLocaleString("en-US");

class GridView {
  constructor(model, host) {
    this.model = model;
    this.watch = new KernelWatch(model);
    this.columns = model.get("_columns");
    this.search = textInput("zn-input zn-grid-search", { placeholder: "Search", "aria-label": "Search all columns" });
    this.filters = this.columns.map(({ name }) =>
      textInput("zn-input", { placeholder: "filter", title: FILTER_HELP, "aria-label": `Filter ${name}`, size: 6 }),
    );
    this.headings = this.columns.map((column) => this.heading(column));
    this.body = element("tbody", "");
    const filters = element("tr", "", {}, ...this.filters.map((input) => element("td", "", {}, input)));
    const table = element("table", "", {}, element("thead", "", {}, element("tr", "", {}, ...this.headings), filters));
    table.append(this.body);
    this.scroller = element("div", "zn-grid-rows", { tabindex: 0 }, table);
    this.place = element("span", "zn-grid-place", { role: "status" });
    this.note = element("span", "zn-widget-note");
    this.turns = [
      this.turn("«", "First page", () => 0),
      this.turn("‹", "Previous page", () => model.get("page") - 1),
      this.turn("›", "Next page", () => model.get("page") + 1),
      this.turn("»", "Last page", () => this.lastPage),
    ];
    const bar = element("div", "zn-grid-bar", {}, this.search, this.note, this.place, ...this.turns);
    host.append(element("div", "zn-widget zn-grid", {}, bar, this.scroller, this.watch.line));
    for (const input of [this.search, ...this.filters]) input.addEventListener("input", () => this.typed());
  }

  heading({ name, numeric }) {
    const button = element("button", "", { title: "Sort" }, name);
    button.addEventListener("click", () => {
      // Ascending, descending, and then as it was.
      const sorted = this.model.get("sort") === name;
      const descending = this.model.get("descending");
      this.change({ sort: sorted && descending ? null : name, descending: sorted && !descending, page: 0 });
    });
    return element("th", numeric ? "zn-number" : "", { scope: "col" }, button);
  }

  turn(sign, label, page) {
    const button = element("button", "zn-button", { "aria-label": label, title: label }, sign);
    button.addEventListener("click", () => this.change({ page: Math.max(0, Math.min(page(), this.lastPage)) }));
    return button;
  }

  get lastPage() {
    const { total, size } = this.model.get("_view");
    return total == null ? Infinity : Math.max(0, Math.ceil(total / size) - 1);
  }

  typed() {
    clearTimeout(this.timer);
    this.timer = setTimeout(() => {
      const typed = this.columns.map(({ name }, index) => [name, this.filters[index].value]);
      this.change({ search: this.search.value, filters: Object.fromEntries(typed.filter(([, text]) => text)), page: 0 });
    }, TYPING_MS);
  }

  change(traits) {
    this.watch.ping();
    for (const [name, value] of Object.entries(traits)) this.model.set(name, value);
    this.model.save_changes();
  }

  /** The traits may also be set in Python. What is being typed is left alone. */
  showFilters() {
    const show = (input, text) => input.matches(":focus") || (input.value = text);
    const filters = new Map(Object.entries(this.model.get("filters")));
    show(this.search, this.model.get("search"));
    this.columns.forEach(({ name }, index) => show(this.filters[index], filters.get(name) ?? ""));
  }

  showSort() {
    this.columns.forEach(({ name }, index) => {
      const order = this.model.get("descending") ? "descending" : "ascending";
      this.headings[index].setAttribute("aria-sort", this.model.get("sort") === name ? order : "none");
    });
  }

  showPage() {
    const { rows = [], start = 0, total, note = "", error, waiting = false } = this.model.get("_view");
    this.scroller.setAttribute("aria-busy", waiting);
    if (waiting) return;
    const cell = (text, index) => element("td", this.columns[index].numeric ? "zn-number" : "", { title: text }, text);
    this.body.replaceChildren(...rows.map((row) => element("tr", "", {}, ...row.map(cell))));
    this.scroller.scrollTop = 0;
    const range = `${figure(start + 1)}–${figure(start + rows.length)} of ${total == null ? "…" : figure(total)}`;
    this.place.textContent = error ? "" : rows.length ? range : "No rows";
    this.note.textContent = error ?? note;
    this.note.classList.toggle("zn-widget-error", Boolean(error));
    const atEnd = !rows.length || start + rows.length === total;
    [!start, !start, atEnd, atEnd || total == null].forEach((off, index) => (this.turns[index].disabled = off));
  }
}

function render({ model, el }) {
  const grid = new GridView(model, el);
  for (const trait of ["search", "filters"]) model.on(`change:${trait}`, () => grid.showFilters());
  for (const trait of ["sort", "descending"]) model.on(`change:${trait}`, () => grid.showSort());
  model.on("change:_view", () => grid.showPage());
  grid.showFilters();
  grid.showSort();
  grid.showPage();
}

export default { render };
