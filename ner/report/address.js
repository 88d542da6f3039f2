// Keeps a page's state in its address, so that Back, Forward, reloading and bookmarks work.
// The state is the values of the named fields in the page's forms. It goes after the #, which no server is sent.

const drawers = new Map(); // by form, the function that draws what its fields select
const defaults = new Map(); // by field
const focusedAt = new Map(); // by address, what had the keyboard's focus when the user moved on
let typingIn = null; // the field whose further keystrokes join the latest step of the history

const fieldsOf = (form) => [...form.querySelectorAll("[name]")];
const keyOf = (field) => (field.form.dataset.prefix ?? "") + field.name;
const valueOf = (field) => (field.type === "checkbox" ? String(field.checked) : field.value);
const addressed = () => new URLSearchParams(location.hash.slice(1));

// A value that the field cannot hold, as from a damaged address, gives way to the default.
function setValue(field, value) {
  if (field.type === "checkbox") field.checked = value === "true";
  else field.value = value;
  if (valueOf(field) !== value) setValue(field, defaults.get(field));
}

// Fills a form from the address, and says whether that changed it.
function readAddress(form) {
  const [fields, state] = [fieldsOf(form), addressed()];
  const before = fields.map(valueOf);
  for (const field of fields) setValue(field, state.get(keyOf(field)) ?? defaults.get(field));
  return fields.some((field, index) => valueOf(field) !== before[index]);
}

// Writes the fields that differ from their defaults. `at` is the id of the element that the user jumped to.
function writeAddress({ isNewStep, at }) {
  const changed = [...defaults.keys()].filter((field) => valueOf(field) !== defaults.get(field));
  const state = new URLSearchParams(changed.map((field) => [keyOf(field), valueOf(field)]));
  if (at) state.set("at", at);
  if (String(state) === String(addressed())) return;
  if (isNewStep) focusedAt.set(location.hash, document.activeElement);
  history[isNewStep ? "pushState" : "replaceState"]("visited", "", `#${state}`);
}

function moveTo(target) {
  target.focus({ preventScroll: true });
  target.scrollIntoView();
}

// Moves the view and the keyboard's focus to `target` as one step of the history, and sets a form's fields on the way.
function jump(target, form, values = {}) {
  typingIn = null;
  for (const [name, value] of Object.entries(values)) setValue(form.elements[name], value);
  writeAddress({ isNewStep: true, at: target.id }); // first, so that the step before keeps its scroll position
  drawers.get(form)?.();
  moveTo(target);
}

// Calls `draw` now, and whenever the user or the history changes the form.
function keepInAddress(form, draw) {
  drawers.set(form, draw);
  for (const field of fieldsOf(form)) defaults.set(field, valueOf(field));
  form.addEventListener("submit", (event) => event.preventDefault());
  form.addEventListener("change", () => (typingIn = null));
  form.addEventListener("input", ({ target }) => {
    writeAddress({ isNewStep: target !== typingIn });
    typingIn = target;
    draw();
  });
  readAddress(form);
  draw();
}

// The browser restores the scroll position itself, except at an address that the user has just opened.
function restorePlace() {
  const target = document.getElementById(addressed().get("at"));
  const focused = focusedAt.get(location.hash);
  if (target && !history.state) moveTo(target);
  (focused?.isConnected ? focused : target)?.focus({ preventScroll: true });
  history.replaceState("visited", "");
}

addEventListener("DOMContentLoaded", restorePlace);
addEventListener("popstate", () => {
  typingIn = null;
  for (const [form, draw] of drawers) if (readAddress(form)) draw();
  restorePlace();
});
for (const link of document.querySelectorAll("nav a")) {
  link.addEventListener("click", (event) => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault(); // following the link would drop the filters from the address
    jump(document.querySelector(link.hash));
  });
}
