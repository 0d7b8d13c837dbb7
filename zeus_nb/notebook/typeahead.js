// The browser's half of the typeahead. Data only ever becomes text nodes; the panel's HTML is escaped in Python.

const DEBOUNCE_MS = 280;
const SLOW_MS = 600;
const MIN_CHARACTERS = 2;
const WORD = /[\p{L}\p{M}\p{N}]+/gu;

function element(tag, className, attributes = {}, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const folded = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();

/** How much of `word` was typed, whatever the case and accents. */
function typedLength(word, typedWords) {
  for (let length = word.length; length > 0; length--) {
    if (typedWords.includes(folded(word.slice(0, length)))) return length;
  }
  return 0;
}

/** `text` as nodes, with the typed beginning of each word marked. */
function highlighted(text, typed) {
  const typedWords = folded(typed).match(WORD) ?? [];
  const nodes = [];
  let done = 0;
  for (const { 0: word, index } of text.matchAll(WORD)) {
    const length = typedLength(word, typedWords);
    if (!length) continue;
    nodes.push(text.slice(done, index), element("mark", "", {}, word.slice(0, length)));
    done = index + length;
  }
  return [...nodes, text.slice(done)];
}

class SearchBox {
  constructor(model, host) {
    this.model = model;
    this.id = `zn-${Math.random().toString(36).slice(2)}`;
    this.searches = 0;
    this.input = element("input", "zn-search-input", {
      type: "text",
      role: "combobox",
      autocomplete: "off",
      spellcheck: "false",
      "aria-label": "Search, or ask a question",
      "aria-autocomplete": "list",
      "aria-controls": this.id,
      "data-lm-suppress-shortcuts": "true",
    });
    this.list = element("div", "zn-search-list", { id: this.id, role: "listbox", "aria-label": "Suggestions" });
    this.status = element("div", "zn-search-status", { role: "status" });
    this.panel = element("div", "zn-search-panel", { "aria-live": "polite" });
    host.append(element("div", "zn-search", {}, this.input, this.list, this.status, this.panel));

    this.input.addEventListener("input", () => this.typed());
    this.input.addEventListener("keydown", (event) => this.pressed(event));
    this.input.addEventListener("blur", () => this.dismiss());
    // A click on the list must not take the focus, or the list would close before the click lands.
    this.list.addEventListener("mousedown", (event) => event.preventDefault());
    this.dismiss();
  }

  get text() {
    return this.input.value.trim();
  }

  typed() {
    if ([...this.text].length < MIN_CHARACTERS) return this.dismiss();
    this.forgetSearch();
    this.activate(-1);
    this.timer = setTimeout(() => this.search(), DEBOUNCE_MS);
  }

  search() {
    this.awaited = `${this.id}-${++this.searches}`;
    this.model.send({ kind: "suggest", request: this.awaited, text: this.text });
    this.timer = setTimeout(() => this.say("Searching…"), SLOW_MS);
  }

  received({ request, hits, error }) {
    if (request !== this.awaited) return;
    this.forgetSearch();
    this.offer(hits);
    this.say(error ?? (hits.length ? "" : "No match. Press Enter to ask it as a question."), Boolean(error));
  }

  pressed(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") this.move(1);
    else if (event.key === "ArrowUp") this.move(-1);
    else if (event.key === "Escape") this.dismiss();
    else if (event.key === "Enter" && this.active >= 0) this.pick(this.hits[this.active]);
    else if (event.key === "Enter") this.ask();
    else return;
    event.preventDefault();
    event.stopPropagation();
  }

  /** The way round the list passes through the box itself, where nothing is highlighted. */
  move(step) {
    if (!this.hits.length) return this.typed();
    const places = this.hits.length + 1;
    this.activate(((this.active + 1 + step + places) % places) - 1);
  }

  pick(hit) {
    this.input.value = hit.name;
    this.dismiss();
    this.model.send({ kind: "pick", hit });
  }

  ask() {
    this.dismiss();
    if (this.text) this.model.send({ kind: "ask", text: this.text });
  }

  dismiss() {
    this.forgetSearch();
    this.offer([]);
    this.say("");
  }

  forgetSearch() {
    clearTimeout(this.timer);
    this.awaited = null;
  }

  offer(hits) {
    this.hits = hits;
    this.list.replaceChildren(...hits.map((hit, index) => this.option(hit, index)));
    this.list.hidden = !hits.length;
    this.input.setAttribute("aria-expanded", hits.length > 0);
    this.activate(-1);
  }

  option(hit, index) {
    const option = element(
      "div",
      "zn-search-option",
      { id: `${this.id}-option-${index}`, role: "option" },
      element("span", "zn-search-name", {}, ...highlighted(hit.name, this.text)),
      element("span", "zn-search-subtitle", {}, ...highlighted(hit.subtitle, this.text)),
      element("span", "zn-search-type", {}, hit.entity_type),
    );
    option.addEventListener("click", () => this.pick(hit));
    return option;
  }

  activate(index) {
    this.active = index;
    const options = [...this.list.children];
    options.forEach((option, place) => option.setAttribute("aria-selected", place === index));
    if (index < 0) return this.input.removeAttribute("aria-activedescendant");
    this.input.setAttribute("aria-activedescendant", options[index].id);
    options[index].scrollIntoView({ block: "nearest" });
  }

  say(message, failed = false) {
    this.status.textContent = message;
    this.status.classList.toggle("zn-search-error", failed);
  }
}

function render({ model, el }) {
  const box = new SearchBox(model, el);
  const showPlaceholder = () => (box.input.placeholder = model.get("placeholder"));
  const showPanel = () => (box.panel.innerHTML = model.get("_panel"));
  model.on("msg:custom", (reply) => box.received(reply));
  model.on("change:placeholder", showPlaceholder);
  model.on("change:_panel", showPanel);
  showPlaceholder();
  showPanel();
  return () => box.forgetSearch();
}

export default { render };
