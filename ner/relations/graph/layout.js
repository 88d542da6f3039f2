// Places the nodes of a graph. Parts that no edge joins are laid out apart, and set in rows, the largest first.
const EDGE_LENGTH = 150;

function connectedParts(edges) {
  const parent = new Map();
  function root(id) {
    while (parent.has(id)) id = parent.get(id);
    return id;
  }
  for (const { source, target } of edges) {
    const [first, second] = [root(source), root(target)];
    if (first !== second) parent.set(second, first);
  }
  return [...Map.groupBy(edges, (edge) => root(edge.source)).values()].sort((a, b) => b.length - a.length);
}

function layOut(edges) {
  const places = new Map();
  const rowWidth = 240 * Math.sqrt(edges.length);
  let [left, top, bottom] = [0, 0, 0];
  for (const part of connectedParts(edges).map(relax)) {
    const box = boxAround([...part.values()]);
    if (left && left + box.width > rowWidth) [left, top] = [0, bottom];
    for (const [id, { x, y }] of part) places.set(id, { x: left + x - box.x, y: top + y - box.y });
    left += box.width + 190;
    bottom = Math.max(bottom, top + box.height + 80);
  }
  return places;
}

function boxAround(places) {
  const [xs, ys] = [places.map(({ x }) => x), places.map(({ y }) => y)];
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return { x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
}

// Nodes start on a spiral, in the order of a walk from the busiest, so that neighbours start near each other.
function startingPlaces(neighbours) {
  const [[busiest]] = [...neighbours].sort((a, b) => b[1].size - a[1].size);
  const order = new Set([busiest]);
  for (const id of order) neighbours.get(id).forEach((next) => order.add(next));
  const onSpiral = (rank) => ({ x: 70 * Math.sqrt(rank) * Math.cos(2.4 * rank), y: 70 * Math.sqrt(rank) * Math.sin(2.4 * rank) });
  return new Map([...order].map((id, rank) => [id, { ...onSpiral(rank), dx: 0, dy: 0 }]));
}

// Springs along the edges, and repulsion between all nodes. Names are wide, so nodes repel further sideways.
function relax(edges) {
  const neighbours = new Map(edges.flatMap(({ source, target }) => [[source, new Set()], [target, new Set()]]));
  for (const { source, target } of edges) {
    neighbours.get(source).add(target);
    neighbours.get(target).add(source);
  }
  const places = startingPlaces(neighbours);
  const all = [...places.values()];
  for (let heat = 40 * Math.sqrt(all.length); heat > 0.5; heat *= 0.98) {
    for (const [id, place] of places) {
      place.dx = -0.01 * place.x;
      place.dy = -0.02 * place.y;
      for (const other of all) {
        const [x, y] = [(place.x - other.x) / 1.5, place.y - other.y];
        const squared = x * x + y * y + 1;
        const push = 300000 / (squared * Math.sqrt(squared));
        place.dx += 1.5 * x * push;
        place.dy += y * push;
      }
      for (const next of neighbours.get(id)) {
        const [x, y] = [places.get(next).x - place.x, places.get(next).y - place.y];
        const distance = Math.hypot(x, y) || 1;
        // A busy node's edges are slack, which gives its neighbours room.
        const pull = (distance - EDGE_LENGTH) / distance / (2 * Math.min(neighbours.get(id).size, neighbours.get(next).size));
        place.dx += x * pull;
        place.dy += y * pull;
      }
    }
    for (const place of all) {
      const scale = Math.min(1, heat / (Math.hypot(place.dx, place.dy) || 1));
      place.x += place.dx * scale;
      place.y += place.dy * scale;
    }
  }
  return places;
}
