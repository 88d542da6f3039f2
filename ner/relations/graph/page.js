// The graph's page: a drawing, filters, lists of the edges and nodes, and a panel for the chosen one.
const MOST_DRAWN = 600; // edges, since the layout compares every two nodes. The lists reach all the others.
const BEST_MATCHES = 5; // of a search, shown in the panel
const UNCROWDED = 100; // edges and nodes. With more, an edge shows its label only when it is pointed at or zoomed in on.
const READABLE = 0.85; // the least zoom at which names are easy to read
const PAGE = 100; // of a list
const COLOURS = ["#0b62a4", "#a54a00", "#2b7a3d", "#8a3fa0", "#a3203c", "#00707a", "#6b6b00", "#555555"];

const find = (selector) => document.querySelector(selector);
const form = find("form");
const graph = JSON.parse(find("#data").textContent);
const nodes = new Map(graph.nodes.map((node) => [node.id, node]));
const types = [...new Set(graph.nodes.map((node) => node.type))].sort();
const edges = graph.edges.toSorted((a, b) => b.confidence - a.confidence);
const endsOf = (edge) => [edge.source, edge.target];
const linked = new Set(edges.flatMap(endsOf));

const articles = new Map(graph.articles);

const idOf = (item) => item.id ?? [item.source, item.target, item.label].join(" "); // of a node or an edge, for the address
const items = new Map([...graph.nodes, ...edges].map((item) => [idOf(item), item]));
const spellingsOf = (node) => [...new Set([node.name, ...node.mentions.map((mention) => mention.text)])];
const searchable = new Map(graph.nodes.map((node) => [node, spellingsOf(node).map(folded)]));
// Past the fixed colours, hues are a golden angle apart, so that no two types share one.
const colourOf = (type) => COLOURS[types.indexOf(type)] ?? `hsl(${137.5 * types.indexOf(type)} 70% 55%)`;

let found = null; // what the filters let through; see `search`
let drawings = new Map(); // by edge or node
let places = new Map(); // by a node's id

function shape(tag, attributes, ...children) {
  const node = document.createElementNS(find("svg").namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function statement({ source, target, label, symmetric, confidence }) {
  const [head, tail] = [source, target].map((id) => element("bdi", "", nodes.get(id).name));
  const arrow = symmetric ? "—" : "→";
  return [head, ` ${arrow} ${label} ${arrow} `, tail, ` (${confidence.toFixed(2)})`];
}

// The filters

// Ranks a node for a search, from 0 for the name as it was typed. A node that does not match gets -1.
function rankOf(node, typed, query) {
  const spellings = searchable.get(node);
  const hasSpelling = (test) => spellings.some((spelling) => test(` ${spelling} `));
  return [
    !query || node.name === typed,
    spellings.includes(query),
    hasSpelling((padded) => padded.includes(` ${query} `)),
    hasSpelling((padded) => padded.includes(` ${query}`)),
    hasSpelling((padded) => padded.includes(query)),
  ].indexOf(true);
}

// Finds the nodes and the edges that pass the filters, the best matches first. Among equals, surer edges come first.
function search(typed, relation, least) {
  const query = folded(typed);
  const ranks = new Map(graph.nodes.map((node) => [node.id, rankOf(node, typed, query)]).filter(([, rank]) => rank >= 0));
  const edgeRank = (edge) => Math.min(...endsOf(edge).map((id) => ranks.get(id) ?? Infinity));
  const passes = (edge) => edge.confidence >= least && (!relation || edge.label === relation) && edgeRank(edge) < Infinity;
  const passing = edges.filter(passes).sort((a, b) => edgeRank(a) - edgeRank(b));
  const ends = new Set(passing.flatMap(endsOf));
  const listed = graph.nodes.filter(({ id }) => ranks.has(id) && (ends.has(id) || !linked.has(id)));
  listed.sort((a, b) => ranks.get(a.id) - ranks.get(b.id) || a.name.localeCompare(b.name));
  return { query, edges: passing, nodes: listed };
}

// The view

const view = { x: 0, y: 0, scale: 1 }; // the point of the layout that is in the middle, and the zoom

function look(change = {}) {
  Object.assign(view, change);
  view.scale = Math.min(Math.max(view.scale, 0.02), 4);
  const { width, height } = find("svg").getBoundingClientRect();
  const [across, down] = [width / view.scale, height / view.scale];
  find("svg").setAttribute("viewBox", [view.x - across / 2, view.y - down / 2, across, down].join(" "));
  // Text that is too small to read is only clutter.
  find("svg").classList.toggle("far", view.scale < (drawings.size > UNCROWDED ? 1.6 : 0.7));
  find("svg").classList.toggle("farther", view.scale < 0.4);
}

function viewAround(ids) {
  if (!ids.length) return { x: 0, y: 0, scale: 1 };
  const box = boxAround(ids.map((id) => places.get(id)));
  const { width, height } = find("svg").getBoundingClientRect();
  const scale = Math.min(1.2, width / (box.width + 220), height / (box.height + 80));
  return { x: box.x + box.width / 2, y: box.y + box.height / 2, scale };
}

// All of the graph if it can be read at that size, and otherwise the surroundings of the best match or the busiest node.
function firstView() {
  const whole = viewAround([...places.keys()]);
  if (whole.scale >= READABLE) return whole;
  const ends = Map.groupBy(found.edges.slice(0, MOST_DRAWN).flatMap(endsOf), (id) => id);
  const candidates = found.nodes.filter(({ id }) => ends.has(id));
  if (!found.query) candidates.sort((a, b) => ends.get(b.id).length - ends.get(a.id).length);
  return { ...places.get(candidates[0].id), scale: 1 };
}

function zoom(factor, { clientX, clientY } = {}) {
  const box = find("svg").getBoundingClientRect();
  const [x, y] = clientX === undefined ? [0, 0] : [clientX - box.x - box.width / 2, clientY - box.y - box.height / 2];
  const before = view.scale;
  look({ scale: before * factor });
  pan(x * (view.scale / before - 1), y * (view.scale / before - 1)); // the point under the pointer stays there
}

const pan = (x, y) => look({ x: view.x + x / view.scale, y: view.y + y / view.scale });

// The panel

// Quotes a text that starts at `offset` in its article, with the evidence shaded and its mentions marked.
function quote(text, offset, evidence) {
  const shifted = ({ start, end }) => ({ start: start - offset, end: end - offset });
  const sentences = evidence.map(shifted);
  const mentions = evidence.flatMap(({ head, tail }) => [head, tail]).map(shifted);
  const characters = Array.from(text);
  const block = element("blockquote", "");
  block.dir = "auto";
  for (const piece of pieces(characters, 0, characters.length, [...sentences, ...mentions])) {
    block.append(element(mentions.some(piece.isIn) ? "mark" : "span", sentences.some(piece.isIn) ? "evidence" : "", piece.text));
  }
  return block;
}

// Shows one article's evidence. The text around it is folded away, so that it cannot push a sentence out of sight.
function evidenceFrom([source, evidence]) {
  const inOrder = evidence.toSorted((a, b) => a.start - b.start);
  const sentences = [...Map.groupBy(inOrder, ({ start, end }) => `${start} ${end}`).values()].map(([first]) => first);
  const numbers = [...new Set(sentences.map((each) => each.sentence_index + 1))];
  const where = `${numbers.length > 1 ? "sentences" : "sentence"} ${new Intl.ListFormat("en").format(numbers.map(String))}`;
  const surest = Math.max(...evidence.map((each) => each.confidence)).toFixed(2);
  const caption = element("p", "kinds", `Article ${source}, ${where}, confidence ${surest}`);
  const block = element("div", "", caption, ...sentences.map(({ sentence, start }) => quote(sentence, start, evidence)));
  if (articles.has(source)) {
    const whole = articles.get(source);
    const opening = Array.from(whole.trimStart().slice(0, 80).split("\n")[0]).slice(0, 36).join("");
    const article = element("details", "article", element("summary", "kinds", "Whole article: ", element("bdi", "", `${opening}…`)));
    article.addEventListener("toggle", () => article.append(quote(whole, 0, evidence)), { once: true });
    block.append(article);
  }
  return block;
}

function choice(parts, action) {
  const button = element("button", "", ...parts);
  button.addEventListener("click", action);
  return button;
}

// Lists a page of items at a time.
function listOf(all, toElement) {
  const list = element("div", "");
  const more = choice(["Show more"], showMore);
  function showMore() {
    const page = all.slice(list.children.length, list.children.length + PAGE).map(toElement);
    list.append(...page);
    if (document.activeElement === more) {
      if (page[0].tabIndex < 0) page[0].tabIndex = -1; // which lets a block of evidence take the focus
      page[0].focus();
    }
    if (list.children.length === all.length) more.remove();
  }
  const whole = element("div", "", list, more);
  showMore();
  return whole;
}

const choose = (item, filters = {}) => jump(find("#chosen"), form, { ...filters, chosen: idOf(item) });
const titleOf = (node) => [element("bdi", "", node.name), ` (${node.type})`];
const edgeChoice = (edge) => choice(statement(edge), () => choose(edge));
const nodeChoice = (node) => choice(titleOf(node), () => choose(node));
const touches = (edge, node) => endsOf(edge).includes(node.id);

function edgePanel(edge) {
  const byArticle = [...Map.groupBy(edge.evidence, (each) => each.document)];
  const count = byArticle.length > 1 ? [element("p", "kinds", `Stated in ${byArticle.length} articles`)] : [];
  const ends = endsOf(edge).map((id) => nodeChoice(nodes.get(id)));
  return [element("h2", "", ...statement(edge)), ...count, listOf(byArticle, evidenceFrom), ...ends];
}

function nodePanel(node, passing) {
  const about = element("p", "kinds", `${node.mentions.length} × ${spellingsOf(node).join(", ")}`);
  const panel = [element("h2", "", ...titleOf(node)), about, listOf(passing, edgeChoice)];
  const hidden = edges.filter((edge) => touches(edge, node)).length - passing.length;
  if (hidden) {
    const clear = choice([`Clear the filters to see ${hidden} more`], () => choose(node, { find: "", relation: "", least: "0" }));
    clear.className = "count";
    panel.push(clear);
  }
  const sources = new Set(node.mentions.map((mention) => mention.document));
  return [...panel, element("p", "kinds", `Mentioned in ${[...sources].join(", ")}`)];
}

function searchPanel() {
  if (!found.query) return [element("p", "", "Choose an edge to read its evidence, or a node for its edges. Drag to move, and scroll to zoom.")];
  if (!found.nodes.length) return [element("p", "", "No node passes the filters.")];
  return [element("h2", "", "Best matches"), ...found.nodes.slice(0, BEST_MATCHES).map(nodeChoice)];
}

// The drawing

function drawEdge(edge, from, to, bend) {
  const [x, y] = [to.x - from.x, to.y - from.y];
  const length = Math.hypot(x, y) || 1;
  const middle = (lift) => [from.x + x / 2 - (lift * y) / length, from.y + y / 2 + (lift * x) / length];
  const d = `M${from.x},${from.y}Q${middle(2 * bend)} ${to.x},${to.y}`;
  const [left, top] = middle(bend);
  const line = shape("path", { d, "marker-end": edge.symmetric ? "none" : "url(#arrow)" });
  const group = shape("g", { class: "edge" }, shape("path", { d, class: "grip" }), line, shape("text", { x: left, y: top + 4 }, edge.label));
  group.addEventListener("click", () => choose(edge));
  return group;
}

function drawNode(node, { x, y }) {
  const characters = Array.from(node.name);
  const name = characters.length > 32 ? `${characters.slice(0, 30).join("")}…` : node.name;
  const labels = [shape("text", { x, y: y - 12, class: "name" }, name), shape("text", { x, y: y + 19 }, node.type)];
  const group = shape("g", { class: "node" }, shape("circle", { cx: x, cy: y, r: 7 }), ...labels);
  group.firstChild.style.fill = colourOf(node.type);
  group.addEventListener("click", () => choose(node));
  return group;
}

// Draws the edges that are `needed`, and as many others as fit. A `node` is drawn even if none of them touches it.
function drawGraph(needed, node) {
  const kept = new Set([...new Set([...needed, ...found.edges])].slice(0, MOST_DRAWN));
  const shown = found.edges.filter((edge) => kept.has(edge));
  places = layOut(shown);
  if (node && !places.has(node.id)) places.set(node.id, { x: 0, y: -EDGE_LENGTH }); // above all the others
  drawings = new Map();
  for (const between of Map.groupBy(shown, (edge) => endsOf(edge).sort().join()).values()) {
    between.forEach((edge, rank) => {
      const bend = 18 * (rank - (between.length - 1) / 2) * (edge.source < edge.target ? 1 : -1);
      drawings.set(edge, drawEdge(edge, places.get(edge.source), places.get(edge.target), bend));
    });
  }
  for (const [id, place] of places) drawings.set(nodes.get(id), drawNode(nodes.get(id), place));
  const marker = { id: "arrow", viewBox: "0 0 10 10", refX: 18, refY: 5, markerWidth: 7, markerHeight: 7, orient: "auto" };
  find("svg").replaceChildren(shape("marker", marker, shape("path", { d: "M0,0L10,5L0,10z" })), ...drawings.values());
  const order = found.query ? ", the best matches first" : ", the surest first";
  find("output").value = `${shown.length} of ${edges.length} edges drawn${found.edges.length > shown.length ? order : ""}`;
}

// Runs the search and fills the lists, unless the filters are as they were. Says whether they have changed.
function applyFilters() {
  const filters = [form.elements.find.value.trim(), form.elements.relation.value, Number(form.elements.least.value)];
  if (found?.filters.every((value, index) => value === filters[index])) return false;
  found = { filters, ...search(...filters) };
  find("#edges").replaceChildren(listOf(found.edges, edgeChoice));
  find("#nodes").replaceChildren(listOf(found.nodes.filter(({ id }) => linked.has(id)), nodeChoice));
  find("#alone").replaceChildren(listOf(found.nodes.filter(({ id }) => !linked.has(id)), nodeChoice));
  return true;
}

function draw() {
  const hasNewFilters = applyFilters();
  const item = items.get(form.elements.chosen.value);
  const node = nodes.get(item?.id);
  const edge = found.edges.find((each) => each === item); // an edge that fails the filters is no longer chosen
  const own = found.edges.filter((each) => (node ? touches(each, node) : each === edge));

  // A new layout moves every node, so it is made only if something is missing from the drawing.
  const needed = node ? [node, ...own.slice(0, MOST_DRAWN)] : edge ? own : found.edges.slice(0, MOST_DRAWN);
  if (hasNewFilters || !needed.every((each) => drawings.has(each))) drawGraph(own, node);
  for (const [drawn, drawing] of drawings) {
    drawing.classList.toggle("chosen", drawn === item);
    drawing.classList.toggle("near", Boolean(node) && touches(drawn, node));
  }

  if (edge) find(".node").before(drawings.get(edge)); // above the other edges, which would cross out its label

  if (edge) look(viewAround(endsOf(edge)));
  else if (node) look({ ...places.get(node.id), scale: Math.max(view.scale, READABLE) });
  else look(firstView());
  find("#chosen").replaceChildren(...(edge ? edgePanel(edge) : node ? nodePanel(node, own) : searchPanel()));
  find("aside").scrollTop = 0;
}

// The controls

const KEYS = {
  ArrowLeft: () => pan(-80, 0),
  ArrowRight: () => pan(80, 0),
  ArrowUp: () => pan(0, -80),
  ArrowDown: () => pan(0, 80),
  "+": () => zoom(1.3),
  "-": () => zoom(1 / 1.3),
};
find("svg").addEventListener("keydown", (event) => {
  if (!KEYS[event.key] || event.ctrlKey || event.metaKey || event.altKey) return;
  event.preventDefault();
  KEYS[event.key]();
});
find("svg").addEventListener("wheel", (event) => {
  event.preventDefault();
  zoom(Math.exp(-event.deltaY / 500), event);
});
let pointer = null; // where a drag last was
find("svg").addEventListener("pointerdown", (event) => (pointer = event));
find("svg").addEventListener("pointermove", (event) => {
  if (!pointer || !event.buttons || Math.hypot(event.clientX - pointer.clientX, event.clientY - pointer.clientY) < 3) return;
  find("svg").setPointerCapture(event.pointerId); // which also keeps the end of a drag from being a click on an edge
  pan(pointer.clientX - event.clientX, pointer.clientY - event.clientY);
  pointer = event;
});
addEventListener("pointerup", () => (pointer = null));
addEventListener("resize", () => look());
find("#in").addEventListener("click", KEYS["+"]);
find("#out").addEventListener("click", KEYS["-"]);
find("#fit").addEventListener("click", () => look(viewAround([...places.keys()])));
form.elements.find.addEventListener("input", () => (form.elements.chosen.value = "")); // a new search ends the last choice
for (const [label, some] of [...Map.groupBy(edges, (edge) => edge.label)].sort(([a], [b]) => a.localeCompare(b))) {
  form.elements.relation.append(new Option(`${label} (${some.length})`, label));
}
for (const type of types) {
  const dot = element("span", "dot");
  dot.style.background = colourOf(type);
  find("#legend").append(element("span", "", dot, element("bdi", "", type)), " ");
}
find("#legend").append(element("span", "", element("span", "stroke"), "the chosen edge, or the chosen node's edges"));
keepInAddress(form, draw);
