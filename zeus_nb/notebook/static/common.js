// What every widget's script starts with. Data only ever becomes text nodes; a panel's HTML is escaped in Python.

const SILENCE_MS = 3000;
const SILENT = "The kernel is not answering. It is busy, or it was restarted: then run this cell again.";

function element(tag, className, attributes = {}, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

/** An input whose keys are its own, and not the notebook's shortcuts. */
function textInput(className, attributes) {
  const plain = { type: "text", autocomplete: "off", spellcheck: "false", "data-lm-suppress-shortcuts": "true" };
  return element("input", className, { ...plain, ...attributes });
}

/** A line that says so when the kernel is silent. A widget stays on the page after a restart, and looks alive. */
class KernelWatch {
  constructor(model) {
    this.model = model;
    this.line = element("div", "zn-widget-note", { role: "alert" });
    model.on("msg:custom", () => this.heard());
  }

  ping() {
    this.timer ??= setTimeout(() => (this.line.textContent = SILENT), SILENCE_MS);
    try {
      this.model.send({ kind: "ping" });
    } catch {
      this.line.textContent = SILENT;
    }
  }

  heard() {
    clearTimeout(this.timer);
    this.timer = null;
    this.line.textContent = "";
  }
}
