// The layout compares every two nodes, so only the surest edges are drawn. Filtering reaches the others.
const MOST_DRAWN = 120;
const COLOURS = ["#0b62a4", "#a54a00", "#2b7a3d", "#8a3fa0", "#a3203c", "#00707a", "#6b6b00", "#555555"];

const find = (selector) => document.querySelector(selector);
const graph = JSON.parse(find("#data").textContent);
const nodes = new Map(graph.nodes.map((node) => [node.id, node]));
const types = [...new Set(graph.nodes.map((node) => node.type))].sort();
const edges = graph.edges.toSorted((a, b) => b.confidence - a.confidence);
const linked = new Set(edges.flatMap((edge) => [edge.source, edge.target]));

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

function quote({ document: source, sentence, sentence_index, start, head, tail, confidence }) {
  const characters = Array.from(sentence); // offsets count code points, and JavaScript's strings do not
  const text = element("blockquote", "");
  text.dir = "auto";
  let position = 0;
  for (const mention of [head, tail].sort((a, b) => a.start - b.start)) {
    text.append(characters.slice(position, mention.start - start).join(""), element("mark", "", mention.text));
    position = mention.end - start;
  }
  text.append(characters.slice(position).join(""));
  return [text, element("div", "kinds", `${source}, sentence ${sentence_index + 1}, confidence ${confidence.toFixed(2)}`)];
}

function show(heading, body, drawn) {
  find("#chosen").replaceChildren(element("h2", "", ...heading), ...body);
  find("svg .chosen")?.classList.remove("chosen");
  drawn?.classList.add("chosen");
  find("aside").scrollTop = 0;
}

function choice(parts, action) {
  const button = element("button", "", ...parts);
  button.addEventListener("click", action);
  return button;
}

let drawings = new Map();
const showEdge = (edge) => show(statement(edge), edge.evidence.flatMap(quote), drawings.get(edge));
const edgeChoice = (edge) => choice(statement(edge), () => showEdge(edge));

function showNode(node) {
  const own = edges.filter((edge) => edge.source === node.id || edge.target === node.id);
  const spellings = [...new Set(node.mentions.map((mention) => mention.text))].join(", ");
  const sources = [...new Set(node.mentions.map((mention) => mention.document))].join(", ");
  const about = element("p", "kinds", `${node.mentions.length} × ${spellings}; in ${sources}`);
  show([`${node.name} (${node.type})`], [about, ...own.map(edgeChoice)], drawings.get(node));
}

// Parts that no edge joins are laid out apart, and set in rows, the largest first.
function layOut(shown) {
  let parts = [];
  for (const edge of shown) {
    const touches = (part) => part.some((other) => [other.source, other.target].some((id) => id === edge.source || id === edge.target));
    parts = [...parts.filter((part) => !touches(part)), [...parts.filter(touches).flat(), edge]];
  }
  const places = new Map();
  const room = 260 * Math.sqrt(shown.length);
  let [left, top, bottom] = [0, 0, 0];
  for (const part of parts.sort((a, b) => b.length - a.length).map(untangle)) {
    const [xs, ys] = ["x", "y"].map((axis) => [...part.values()].map((place) => place[axis]));
    const [width, height] = [xs, ys].map((values) => Math.max(...values) - Math.min(...values));
    if (left && left + width > room) [left, top] = [0, bottom];
    for (const [id, { x, y }] of part) places.set(id, { x: left + x - Math.min(...xs), y: top + y - Math.min(...ys) });
    [left, bottom] = [left + width + 170, Math.max(bottom, top + height + 70)];
  }
  return places;
}

// A tangle stretches its edges, so of several starts the one with the shortest edges is kept.
function untangle(part) {
  const stretch = (places) =>
    part.reduce((sum, { source, target }) => sum + Math.hypot(...["x", "y"].map((axis) => places.get(source)[axis] - places.get(target)[axis])) ** 2, 0);
  return [2.4, 0.9, 1.5, 0.5].map((turn) => relax(part, turn)).sort((a, b) => stretch(a) - stretch(b))[0];
}

// Springs along the edges, and repulsion between nodes. A pull to the middle row leaves room for the names.
function relax(shown, turn) {
  const places = new Map();
  for (const id of shown.flatMap((edge) => [edge.source, edge.target])) {
    const [radius, angle] = [60 * Math.sqrt(places.size + 1), turn * places.size];
    if (!places.has(id)) places.set(id, { x: radius * Math.cos(angle), y: radius * Math.sin(angle) });
  }
  const push = (a, b, force) => {
    const [x, y] = [a.x - b.x, a.y - b.y];
    const distance = Math.hypot(x, y) || 1;
    const scale = force(distance) / distance;
    [a.dx, a.dy, b.dx, b.dy] = [a.dx + x * scale, a.dy + y * scale, b.dx - x * scale, b.dy - y * scale];
  };
  const all = [...places.values()];
  for (let heat = 60; heat > 0.3; heat *= 0.985) {
    for (const place of all) [place.dx, place.dy] = [-0.01 * place.x, -0.05 * place.y];
    all.forEach((a, at) => all.slice(at + 1).forEach((b) => push(a, b, (distance) => 250000 / distance ** 2)));
    for (const edge of shown) push(places.get(edge.source), places.get(edge.target), (distance) => (130 - distance) / 2);
    for (const place of all) {
      const scale = Math.min(1, heat / Math.hypot(place.dx, place.dy));
      [place.x, place.y] = [place.x + place.dx * scale, place.y + place.dy * scale];
    }
  }
  return places;
}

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
  const query = find("[name=find]").value.toLowerCase();
  const fits = (...texts) => texts.some((text) => text.toLowerCase().includes(query));
  const chosen = edges.filter(
    ({ source, target, label, confidence }) =>
      confidence >= Number(find("[name=least]").value) && fits(nodes.get(source).name, nodes.get(target).name, label),
  );
  const alone = graph.nodes.filter((node) => !linked.has(node.id) && fits(node.name, node.type));
  const shown = chosen.slice(0, MOST_DRAWN);
  const places = layOut(shown);
  const parallel = new Map();
  drawings = new Map();
  for (const edge of shown) {
    const [key, reverse] = [`${edge.source} ${edge.target}`, `${edge.target} ${edge.source}`];
    parallel.set(key, (parallel.get(key) ?? (parallel.has(reverse) ? 0 : -1)) + 1);
    drawings.set(edge, drawEdge(edge, places.get(edge.source), places.get(edge.target), 22 * parallel.get(key)));
  }
  for (const [id, place] of places) drawings.set(nodes.get(id), drawNode(nodes.get(id), place));
  const marker = { id: "arrow", viewBox: "0 0 10 10", refX: 18, refY: 5, markerWidth: 7, markerHeight: 7, orient: "auto" };
  find("svg").replaceChildren(shape("marker", marker, shape("path", { d: "M0,0L10,5L0,10z" })), ...drawings.values());
  const box = find("svg").getBBox();
  const [width, height] = [Math.max(box.width + 40, 600), Math.max(box.height + 40, 400)];
  find("svg").setAttribute("viewBox", [box.x + (box.width - width) / 2, box.y + (box.height - height) / 2, width, height].join(" "));

  const more = (all) => (all.length > MOST_DRAWN ? [element("p", "kinds", `and ${all.length - MOST_DRAWN} more; search to reach them`)] : []);
  const nodeChoice = (node) => choice([`${node.name} (${node.type})`], () => showNode(node));
  find("#edges").replaceChildren(...shown.map(edgeChoice), ...more(chosen));
  find("#alone").replaceChildren(...alone.slice(0, MOST_DRAWN).map(nodeChoice), ...more(alone));
  find("output").value = `${shown.length} of ${edges.length} edges drawn${chosen.length > shown.length ? ", the surest first" : ""}`;
}

document.addEventListener("input", draw);
draw();
