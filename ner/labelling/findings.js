const { sentences, names } = JSON.parse(document.querySelector('script[type="application/json"]').textContent);
const find = (selector) => document.querySelector(`#sentences ${selector}`);
const keyOf = ({ start, end, label }) => JSON.stringify([start, end, label]);
const isDisputed = ({ gold, suggested }) => gold.map(keyOf).join() !== suggested.map(keyOf).join();
let chosen = [];

function drawFinding({ text, gold, suggested, suspicion, file, line }) {
  const characters = Array.from(text);
  const item = element("li", "", element("div", "kinds", `${file}${line ? `:${line}` : ""}, suspicion ${suspicion.toFixed(1)}`));
  for (const [side, own, other] of [["gold", gold, suggested], ["suggested", suggested, gold]]) {
    const shared = new Set(other.map(keyOf));
    const spans = own.map((entity) => ({ ...entity, kind: shared.has(keyOf(entity)) ? "correct" : `only_${side}` }));
    item.append(...layers(spans).map((layer) => drawLine(side, characters, layer)));
  }
  return item;
}

function showMore() {
  const shown = find("ol").children.length;
  find("ol").append(...chosen.slice(shown, shown + PAGE).map(drawFinding));
  find("button").hidden = shown + PAGE >= chosen.length;
}

function show(some, reason = "") {
  chosen = some;
  find("output").value = `${some.length.toLocaleString("en")} of ${sentences.length.toLocaleString("en")} sentences${reason}`;
  find("ol").replaceChildren();
  showMore();
}

function filter() {
  const query = find("[name=text]").value.toLowerCase();
  const all = find("[name=all]").checked;
  show(sentences.filter((sentence) => (all || isDisputed(sentence)) && sentence.text.toLowerCase().includes(query)));
}

for (const name of names) {
  const item = element("li", "", element("bdi", "", name.text), ":");
  for (const [label, numbers] of Object.entries(name.sentences)) {
    const count = element("button", "count", `${label} ${numbers.length}`);
    count.addEventListener("click", () => {
      const wanted = new Set(numbers);
      find("[name=text]").value = "";
      show(sentences.filter(({ sentence }) => wanted.has(sentence)), `, with ${name.text} as ${label}`);
      document.querySelector("#sentences").scrollIntoView();
    });
    item.append(" ", count);
  }
  document.querySelector("#names ul").append(item);
}
document.querySelector("#sentences").addEventListener("input", filter);
find("button").addEventListener("click", showMore);
filter();
