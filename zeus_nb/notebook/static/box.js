// The browser's half of the search box and of the ask box.

const DEBOUNCE_MS = 280;
const COMPLETING_MS = 80;
const SLOW_MS = 600;
const MIN_CHARACTERS = 2;
const WORD = /[\p{L}\p{M}\p{N}]+/gu;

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
    this.completes = model.get("_completes");
    this.watch = new KernelWatch(model);
    this.input = textInput("zn-input zn-search-input", {
      role: "combobox",
      "aria-label": this.completes ? "Ask a question" : "Search, or ask a question",
      "aria-autocomplete": "list",
      "aria-controls": this.id,
    });
    this.list = element("div", "zn-search-list", { id: this.id, role: "listbox", "aria-label": "Suggestions" });
    this.status = element("div", "zn-widget-note", { role: "status" });
    this.panel = element("div", "zn-search-panel jp-RenderedHTMLCommon", { "aria-live": "polite" });
    this.offers = element("div", "zn-search-offers", { role: "group", "aria-label": "Questions to ask" });
    const parts = [this.input, this.list, this.status, this.watch.line, this.panel, this.offers];
    host.append(element("div", "zn-widget zn-search", {}, ...parts));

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
    // A completion holds the whole question as it was, so an old one would undo what has been typed since.
    if (this.completes) this.offer([]);
    this.timer = setTimeout(() => this.search(), this.completes ? COMPLETING_MS : DEBOUNCE_MS);
  }

  search() {
    this.awaited = `${this.id}-${++this.searches}`;
    this.send({ kind: "suggest", request: this.awaited, text: this.completes ? this.input.value : this.text });
    if (!this.completes) this.timer = setTimeout(() => this.say("Searching…"), SLOW_MS);
  }

  send(message) {
    this.watch.ping();
    this.model.send(message);
  }

  received({ request, hits, error }) {
    if (!request || request !== this.awaited) return;
    this.forgetSearch();
    // A row that was highlighted while this reply was on its way stays, so that Enter picks what the user chose.
    const chosen = this.hits[this.active];
    const kept = chosen && !hits.some((hit) => hit.id === chosen.id) ? [chosen, ...hits] : hits;
    this.offer(kept);
    this.activate(chosen ? kept.findIndex((hit) => hit.id === chosen.id) : -1);
    this.say(error ?? (kept.length || this.completes ? "" : "No match. Press Enter to ask it as a question."), Boolean(error));
  }

  pressed(event) {
    if (event.isComposing) return;
    if (event.key === "ArrowDown") this.move(1);
    else if (event.key === "ArrowUp") this.move(-1);
    else if (event.key === "Escape") this.dismiss();
    else if (event.key === "Enter" && this.active >= 0) this.pick(this.hits[this.active]);
    else if (event.key === "Enter") this.ask();
    else if (event.key === "Tab" && this.completes && this.hits.length) this.pick(this.hits[Math.max(this.active, 0)]);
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
    this.input.value = this.completes ? `${hit.id} ` : hit.name;
    this.dismiss();
    if (!this.completes) this.send({ kind: "pick", hit });
  }

  ask() {
    this.dismiss();
    if (this.text) this.send({ kind: "ask", text: this.text });
  }

  showOffers(questions) {
    const buttons = questions.map((question) => {
      const button = element("button", "zn-button", {}, question);
      button.addEventListener("mousedown", (event) => event.preventDefault());
      button.addEventListener("click", () => {
        this.input.value = question;
        this.ask();
      });
      return button;
    });
    this.offers.replaceChildren(...buttons);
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
    this.status.classList.toggle("zn-widget-error", failed);
  }
}

function render({ model, el }) {
  const box = new SearchBox(model, el);
  const showPlaceholder = () => (box.input.placeholder = model.get("placeholder"));
  const showPanel = () => (box.panel.innerHTML = model.get("_panel"));
  const showOffers = () => box.showOffers(model.get("_offers") || []);
  model.on("change:_offers", showOffers);
  model.on("msg:custom", (reply) => box.received(reply));
  model.on("change:placeholder", showPlaceholder);
  model.on("change:_panel", showPanel);
  showPlaceholder();
  showPanel();
  showOffers();
  return () => box.forgetSearch();
}

export default { render };
