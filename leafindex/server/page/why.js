// Two leaves side by side, with their outlines and the local matches between them.

import { call, upload } from "./api.js";
import { count, html, muted, svg } from "./dom.js";

const GAP = 0.04;
const MOST_LINES = 40; // more would hide the leaves

export async function why(files, example) {
  const query = { example: example.id };
  const explain = (file) => call("POST", "explain", { query, body: upload([file]) });
  const answers = await Promise.all(files.map(explain));
  const best = answers.reduce((a, b) => (b.query.points.length > a.query.points.length ? b : a));
  return html("figure", { class: "why" }, drawing(best), muted(caption(best.query)));
}

function drawing({ query, example }) {
  const height = Math.max(query.size[1], example.size[1]);
  const placed = (figure, left) => {
    const top = (height - figure.size[1]) / 2;
    const move = (points) => points.map(([x, y]) => [x + left, y + top]);
    const [width, tall] = figure.size;
    const picture = svg("image", { href: figure.picture, x: left, y: top, width, height: tall });
    const outline = svg("polygon", { points: move(figure.outline).join(" ") });
    return { shapes: [picture, outline], points: move(figure.points) };
  };
  const here = placed(query, 0);
  const there = placed(example, query.size[0] + GAP);
  const step = Math.ceil(here.points.length / MOST_LINES);
  const links = here.points.map(([x1, y1], i) => {
    const [x2, y2] = there.points[i];
    const dot = (cx, cy) => svg("circle", { cx, cy, r: 0.006 });
    return [i % step === 0 && svg("line", { x1, y1, x2, y2 }), dot(x1, y1), dot(x2, y2)];
  });
  const viewBox = `0 0 ${query.size[0] + GAP + example.size[0]} ${height}`;
  const label = "Your leaf on the left, the example on the right";
  return svg("svg", { viewBox, role: "img", "aria-label": label }, here.shapes, there.shapes, links);
}

function caption({ points, outline }) {
  const agreeing = points.length
    ? `${count(points.length, "local feature")} of your leaf (left) fit the example (right).`
    : "No local features of your leaf (left) fit the example (right).";
  return outline.length ? agreeing : `${agreeing} No outline of yours could be trusted.`;
}
