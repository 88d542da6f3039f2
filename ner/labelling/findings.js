// The audit's page: the sentences, the most suspect first, and the names that are labelled in several ways.
const form = document.querySelector("#sentences");
const { sentences, names } = JSON.parse(form.querySelector("script").textContent);
const spanKey = ({ start, end, label }) => JSON.stringify([start, end, label]);
const isDisputed = ({ gold, suggested }) => gold.map(spanKey).join() !== suggested.map(spanKey).join();
let chosenUses = null; // by sentence, the uses that pass the name filter, if it is set

function drawPlace({ file, line, word }) {
  return element("span", "place", `${file}${line ? `:${line}` : ""} `, element("bdi", "", element("u", "", word?.text ?? "")));
}

// Under the name filter, the places are those of the name. Otherwise the finding's own is shown.
function drawFinding(finding) {
  const { sentence, text, gold, suggested, suspicion } = finding;
  const places = chosenUses?.get(sentence) ?? [finding];
  const heading = element("div", "kinds", ...places.flatMap((place) => [drawPlace(place), ", "]));
  heading.append(`${chosenUses ? "the sentence's " : ""}suspicion ${suspicion.toFixed(1)}`);
  const item = element("li", "", heading);
  const words = places.map(({ word }) => word).filter(Boolean);
  for (const [side, own, other, underlined] of [["gold", gold, suggested, words], ["suggested", suggested, gold, []]]) {
    const shared = new Set(other.map(spanKey));
    const spans = own.map((entity) => ({ ...entity, kind: shared.has(spanKey(entity)) ? "correct" : `only_${side}` }));
    item.append(...layers(spans).map((layer) => drawLine(side, Array.from(text), layer, underlined)));
  }
  return item;
}

function makeFilter() {
  const [name, label] = [form.elements.name.value, form.elements.label.value];
  const ofName = names.filter(({ text }) => !name || text === name).flatMap(({ uses }) => uses);
  const uses = ofName.filter((use) => !label || use.label === label);
  chosenUses = name || label ? Map.groupBy(uses, (use) => use.sentence) : null;
  form.querySelector("#clear").disabled = !chosenUses;
  return (finding) => (form.elements.all.checked || isDisputed(finding)) && (!chosenUses || chosenUses.has(finding.sentence));
}

for (const name of names) {
  const item = element("li", "", element("bdi", "", name.text), ":");
  for (const [label, number] of Object.entries(name.labels)) {
    const count = element("button", "count", `${label} ${number}`);
    count.addEventListener("click", () => jump(form, form, { name: name.text, label, all: "true", pages: "1" }));
    item.append(" ", count);
  }
  document.querySelector("#names ul").append(item);
}
form.querySelector("#clear").addEventListener("click", () => jump(form, form, { name: "", label: "", pages: "1" }));
listSentences(form, sentences, makeFilter, drawFinding);
