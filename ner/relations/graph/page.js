// The layout compares every two nodes, so only the surest edges are drawn. The lists reach all the others.
const MOST_DRAWN = 600;
const UNCROWDED = 100; // edges and nodes. With more, an edge shows its label only when it is pointed at or zoomed in on.
const PAGE = 100; // of a list
const COLOURS = ["#0b62a4", "#a54a00", "#2b7a3d", "#8a3fa0", "#a3203c", "#00707a", "#6b6b00", "#555555"];

const find = (selector) => document.querySelector(selector);
const graph = JSON.parse(find("#data").textContent);
const nodes = new Map(graph.nodes.map((node) => [node.id, node]));
const types = [...new Set(graph.nodes.map((node) => node.type))].sort();
const edges = graph.edges.toSorted((a, b) => b.confidence - a.confidence);
const linked = new Set(edges.flatMap((edge) => [edge.source, edge.target]));

const articles = new Map(graph.articles);
const spellingsOf = (node) => [...new Set([node.name, ...node.mentions.map((mention) => mention.text)])];
const searchable = new Map(graph.nodes.map((node) => [node.id, spellingsOf(node).join("\n").toLowerCase()]));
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

function wholeView() {
  if (!places.size) return { x: 0, y: 0, scale: 1 };
  const box = boxAround([...places.values()]);
  const { width, height } = find("svg").getBoundingClientRect();
  const scale = Math.min(1.2, width / (box.width + 220), height / (box.height + 80));
  return { x: box.x + box.width / 2, y: box.y + box.height / 2, scale };
}

// All of the graph if it can be read at that size, and otherwise the surroundings of its busiest node.
function firstView(shown, isWanted) {
  const whole = wholeView();
  if (whole.scale >= 0.85) return whole;
  const ends = Map.groupBy(shown.flatMap((edge) => [edge.source, edge.target]), (id) => id);
  const [[busiest]] = [...ends].sort((a, b) => isWanted(b[0]) - isWanted(a[0]) || b[1].length - a[1].length);
  return { ...places.get(busiest), scale: 1 };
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

// Shows the evidence from one article within its text, or else only the sentences.
function quote(source, evidence) {
  const whole = articles.get(source);
  const parts = whole === undefined ? evidence.map(({ sentence, start }) => [sentence, start]) : [[whole, 0]];
  const mentions = evidence.flatMap(({ head, tail }) => [head, tail]);
  const blocks = parts.map(([text, offset]) => {
    const characters = Array.from(text); // offsets count code points, and JavaScript's strings do not
    const edgesOfMarks = [...evidence, ...mentions].flatMap(({ start, end }) => [start - offset, end - offset]);
    const cuts = [...new Set([0, characters.length, ...edgesOfMarks])].filter((cut) => cut >= 0 && cut <= characters.length).sort((a, b) => a - b);
    const block = element("blockquote", "article");
    block.dir = "auto";
    block.tabIndex = 0;
    cuts.slice(1).forEach((end, at) => {
      const covers = (range) => range.start <= cuts[at] + offset && end + offset <= range.end;
      const piece = characters.slice(cuts[at], end).join("");
      block.append(element(mentions.some(covers) ? "mark" : "span", evidence.some(covers) ? "evidence" : "", piece));
    });
    return block;
  });
  const opening = whole ? ` (${Array.from(whole.trim().split("\n")[0]).slice(0, 60).join("")}…)` : "";
  const numbers = [...new Set(evidence.map((each) => each.sentence_index + 1))].join(" and ");
  const surest = Math.max(...evidence.map((each) => each.confidence)).toFixed(2);
  return [element("p", "kinds", `Article ${source}${opening}, sentence ${numbers}, confidence ${surest}`), ...blocks];
}

function show(heading, body, item, ids) {
  find("#chosen").replaceChildren(element("h2", "", ...heading), ...body);
  for (const [drawn, drawing] of drawings) {
    drawing.classList.toggle("chosen", drawn === item);
    drawing.classList.toggle("near", drawn.source === item.id || drawn.target === item.id);
  }
  if (ids.every((id) => places.has(id))) {
    const box = boxAround(ids.map((id) => places.get(id)));
    look({ x: box.x + box.width / 2, y: box.y + box.height / 2, scale: Math.max(view.scale, 0.85) });
  }
  find("#chosen").focus();
  find("aside").scrollTop = 0;
  for (const block of document.querySelectorAll(".article")) block.scrollTop = block.querySelector(".evidence").offsetTop - 24;
}

function choice(parts, action) {
  const button = element("button", "", ...parts);
  button.addEventListener("click", action);
  return button;
}

// Lists a page of items at a time.
function listOf(items, toChoice) {
  const list = element("div", "");
  const more = choice(["Show more"], showMore);
  function showMore() {
    const page = items.slice(list.children.length, list.children.length + PAGE).map(toChoice);
    list.append(...page);
    if (document.activeElement === more) page[0].focus();
    if (list.children.length === items.length) more.remove();
  }
  const whole = element("div", "", list, more);
  showMore();
  return whole;
}

const edgeChoice = (edge) => choice(statement(edge), () => showEdge(edge));
const nodeChoice = (node) => choice([`${node.name} (${node.type})`], () => showNode(node));

function showEdge(edge) {
  const quotes = [...Map.groupBy(edge.evidence, (each) => each.document)].flatMap((entry) => quote(...entry));
  const ids = [edge.source, edge.target];
  show(statement(edge), [...quotes, ...ids.map((id) => nodeChoice(nodes.get(id)))], edge, ids);
}

function showNode(node) {
  const own = edges.filter((edge) => edge.source === node.id || edge.target === node.id);
  const sources = [...new Set(node.mentions.map((mention) => mention.document))].join(", ");
  const about = element("p", "kinds", `${node.mentions.length} × ${spellingsOf(node).join(", ")}; in ${sources}`);
  show([`${node.name} (${node.type})`], [about, listOf(own, edgeChoice)], node, [node.id]);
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
  group.addEventListener("click", () => showEdge(edge));
  return group;
}

function drawNode(node, { x, y }) {
  const fill = COLOURS[types.indexOf(node.type) % COLOURS.length];
  const characters = Array.from(node.name);
  const name = characters.length > 32 ? `${characters.slice(0, 30).join("")}…` : node.name;
  const labels = [shape("text", { x, y: y - 12, class: "name" }, name), shape("text", { x, y: y + 19 }, node.type)];
  const group = shape("g", { class: "node" }, shape("circle", { cx: x, cy: y, r: 7 }), ...labels);
  group.firstChild.style.fill = fill;
  group.addEventListener("click", () => showNode(node));
  return group;
}

function draw() {
  const query = find("[name=find]").value.trim().toLowerCase();
  const relation = find("[name=relation]").value;
  const isWanted = (id) => searchable.get(id).includes(query);
  const chosen = edges.filter(
    ({ source, target, label, confidence }) =>
      confidence >= Number(find("[name=least]").value) &&
      (!relation || label === relation) &&
      (isWanted(source) || isWanted(target)),
  );
  const shown = chosen.slice(0, MOST_DRAWN);
  places = layOut(shown);
  drawings = new Map();
  for (const between of Map.groupBy(shown, (edge) => [edge.source, edge.target].sort().join()).values()) {
    between.forEach((edge, rank) => {
      const bend = 18 * (rank - (between.length - 1) / 2) * (edge.source < edge.target ? 1 : -1);
      drawings.set(edge, drawEdge(edge, places.get(edge.source), places.get(edge.target), bend));
    });
  }
  for (const [id, place] of places) drawings.set(nodes.get(id), drawNode(nodes.get(id), place));
  const marker = { id: "arrow", viewBox: "0 0 10 10", refX: 18, refY: 5, markerWidth: 7, markerHeight: 7, orient: "auto" };
  find("svg").replaceChildren(shape("marker", marker, shape("path", { d: "M0,0L10,5L0,10z" })), ...drawings.values());
  look(firstView(shown, isWanted));

  const ends = new Set(chosen.flatMap((edge) => [edge.source, edge.target]));
  const byName = graph.nodes.filter((node) => isWanted(node.id)).sort((a, b) => a.name.localeCompare(b.name));
  find("#edges").replaceChildren(listOf(chosen, edgeChoice));
  find("#nodes").replaceChildren(listOf(byName.filter((node) => ends.has(node.id)), nodeChoice));
  find("#alone").replaceChildren(listOf(byName.filter((node) => !linked.has(node.id)), nodeChoice));
  find("output").value = `${shown.length} of ${edges.length} edges drawn${chosen.length > shown.length ? ", the surest first" : ""}`;
}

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
find("#fit").addEventListener("click", () => look(wholeView()));
find("form").addEventListener("submit", (event) => event.preventDefault());
find("form").addEventListener("input", draw);
for (const [label, some] of [...Map.groupBy(edges, (edge) => edge.label)].sort(([a], [b]) => a.localeCompare(b))) {
  find("[name=relation]").append(new Option(`${label} (${some.length})`, label));
}
draw();
