// The labels, and each label's images.

import { call } from "./api.js";
import { button, count, html, load, muted } from "./dom.js";
import { openImage, thumbnail, tile } from "./images.js";

const PAGE = 60;

export const browseLink = (label) => `#browse?${new URLSearchParams({ label })}`;

export function browseView(status) {
  return (parameters) => {
    if (parameters.has("mine")) return images("My contributions", { mine: true });
    const label = parameters.get("label");
    return label === null ? labels(status) : images(label || "No label", { label });
  };
}

// `fetchPage` gives a page's tiles and, if there is another page, where that starts.
function paged(node, fetchPage) {
  load(node, async () => {
    const [grid, more] = [html("div", { class: "grid" }), html("div")];
    async function extend(from) {
      const { tiles, next, total } = await fetchPage(from);
      grid.append(...tiles);
      const onward = ({ target }) => {
        target.disabled = true;
        load(more, () => extend(next));
      };
      return html("div", { class: "actions" }, muted(total), next != null && button("Show more", onward));
    }
    more.append(await extend());
    return [grid, more];
  });
}

function labels({ role }) {
  const listing = html("div", { class: "stack" });
  const list = (contains) =>
    paged(listing, async (offset = 0) => {
      const page = await call("GET", "labels", { query: { contains, offset, limit: PAGE } });
      const next = offset + PAGE < page.total ? offset + PAGE : null;
      return { tiles: page.labels.map(cover), next, total: count(page.total, "label") };
    });
  list("");
  const oninput = ({ target }) => list(target.value);
  const tools = [
    html("input", { type: "search", placeholder: "Find a label", "aria-label": "Find a label", oninput }),
    html("a", { href: browseLink("") }, "Unlabelled"),
    role !== "read" && html("a", { href: "#browse?mine" }, "My contributions"),
  ];
  return [html("h1", {}, "Labels"), html("div", { class: "actions" }, tools), listing];
}

function cover({ label, images, thumbnail: path }) {
  const caption = [html("b", {}, label), html("small", {}, count(images, "image"))];
  return html("a", { class: "tile", href: browseLink(label) }, thumbnail(path, ""), caption);
}

function images(title, filter) {
  const listing = html("div", { class: "stack" });
  const list = () =>
    paged(listing, async (before) => {
      const page = await call("GET", "images", { query: { ...filter, before, limit: PAGE } });
      const options = { named: filter.mine };
      const tiles = page.images.map((image) => tile(image, () => openImage(image, list), options));
      return { tiles, next: page.next, total: count(page.total, "image") };
    });
  list();
  return [html("a", { href: "#browse" }, "← All labels"), html("h1", {}, title), listing];
}
