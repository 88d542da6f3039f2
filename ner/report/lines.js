// Lists sentences with their entities marked. They are added a page at a time, so a large corpus stays quick.
const PAGE = 100;
const MOST_PAGES_RESTORED = 20; // so that no address can freeze the page

// Spans that overlap cannot share a line, so each goes on the first line that has room.
function layers(spans) {
  const lines = [[]];
  for (const span of spans.sort((a, b) => a.start - b.start)) {
    const line = lines.find((each) => !each.length || each.at(-1).end <= span.start);
    if (line) line.push(span);
    else lines.push([span]);
  }
  return lines;
}

// Draws a sentence with a box around each span, and a line under each of the `underlined` ranges.
function drawLine(side, characters, spans, underlined = []) {
  const part = (start, end) =>
    pieces(characters, start, end, underlined).map(({ text, isIn }) => (underlined.some(isIn) ? element("u", "", text) : text));
  const text = element("span", "");
  text.dir = "auto";
  let position = 0;
  for (const { start, end, label, kind } of spans) {
    const right = kind === "correct";
    const tag = element("small", "", `${label} ${right ? "✓" : "✗"}`);
    tag.dir = "ltr";
    const mark = element("mark", right ? "" : "wrong", ...part(start, end), tag);
    mark.title = kind.replaceAll("_", " ");
    text.append(...part(position, start), mark);
    position = end;
  }
  text.append(...part(position, characters.length));
  return element("div", "line", element("span", "side", side), text);
}

// Lists the sentences that pass the filters in `form`. `makeFilter` returns the test for all filters but the text.
function listSentences(form, sentences, makeFilter, drawSentence) {
  const [list, more] = [form.querySelector("ol"), form.querySelector(".more")];
  const { text, pages } = form.elements;
  const searchable = new Map(sentences.map((sentence) => [sentence, folded(sentence.text)]));
  let chosen = [];

  function showPages(count) {
    const added = chosen.slice(list.children.length, count * PAGE).map(drawSentence);
    list.append(...added);
    more.hidden = list.children.length === chosen.length;
    return added;
  }

  function draw() {
    const [passes, query] = [makeFilter(), folded(text.value)];
    chosen = sentences.filter((sentence) => passes(sentence) && searchable.get(sentence).includes(query));
    form.querySelector("output").value = `${chosen.length.toLocaleString("en")} of ${sentences.length.toLocaleString("en")} sentences`;
    list.replaceChildren();
    showPages(Math.min(Math.max(parseInt(pages.value) || 1, 1), MOST_PAGES_RESTORED));
  }

  more.addEventListener("click", () => {
    pages.value = list.children.length / PAGE + 1;
    writeAddress({ isNewStep: false });
    const [first] = showPages(pages.value);
    first.tabIndex = -1;
    first.focus();
  });
  form.addEventListener("input", () => (pages.value = 1)); // before the address is written
  keepInAddress(form, draw);
}

