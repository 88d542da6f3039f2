// The score report: filters each data set's sentences by their errors.
const NO_ENTITY = "(none)";

function drawSentence({ number, text, matches, relations }) {
  const characters = Array.from(text);
  const item = element("li", "");
  item.value = number;
  for (const [side, at] of [["gold", 1], ["predicted", 2]]) {
    const present = matches.filter((match) => match[at]);
    const spans = present.map((match) => ({ start: match[at][0], end: match[at][1], label: match[at][2], kind: match[0] }));
    item.append(...layers(spans).map((line) => drawLine(side, characters, line)));
  }
  const kinds = new Set(matches.map(([kind]) => kind.replaceAll("_", " ")).filter((kind) => kind !== "correct"));
  item.append(element("div", "kinds", [...kinds].join(", ")));
  for (const [kind, , statement] of relations) {
    const mark = element("mark", kind === "correct" ? "" : "wrong", statement, element("small", "", kind));
    item.append(element("div", "line", element("span", "side", "relation"), element("span", "", mark)));
  }
  return item;
}

function makeFilter(form) {
  const [type, kind, goldType, predictedType] = ["type", "kind", "gold", "predicted"].map((name) => form.elements[name].value);
  const has = (span, wanted) => !wanted || (span?.[2] ?? NO_ENTITY) === wanted;
  const fits = ([own, gold, predicted]) =>
    has(gold, goldType) &&
    has(predicted, predictedType) &&
    (!type || gold?.[2] === type || predicted?.[2] === type) &&
    (!kind || own === kind || (kind === "errors" && own !== "correct"));
  if (goldType || predictedType) return ({ matches }) => matches.some(fits); // only entities have these two sides
  return ({ findable }) => (!type && !kind) || findable.some(fits);
}

for (const form of document.forms) {
  const sentences = JSON.parse(form.querySelector("script").textContent).map(([text, matches, relations], at) => {
    // To the filters, a relation is one more match, with its label as its type.
    const findable = [...matches, ...relations.map(([kind, label]) => [kind, [0, 0, label]])];
    return { number: at + 1, text, matches, relations, findable };
  });
  listSentences(form, sentences, () => makeFilter(form), drawSentence);

  // The confusion table has the types in the order of the two menus, after a heading where they have "any".
  for (const count of form.closest("section").querySelectorAll("td button")) {
    count.addEventListener("click", () => {
      const gold = form.elements.gold.options[count.closest("tr").rowIndex].value;
      const predicted = form.elements.predicted.options[count.closest("td").cellIndex].value;
      jump(form, form, { type: "", kind: "", text: "", pages: "1", gold, predicted });
    });
  }
}
