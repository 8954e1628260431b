// Stored images: as a tile, and in full with the means to change them.

import { call, relabel, remove } from "./api.js";
import { button, field, form, html, load, notice, show } from "./dom.js";

const FACTS = {
  contributor: "Contributor",
  license: "Licence",
  genus: "Genus",
  family: "Family",
  kind: "Kind",
  date: "Date",
  plant: "Plant",
  latitude: "Latitude",
  longitude: "Longitude",
  source: "Source",
  owner: "Key",
  external_id: "External id",
  id: "Id",
};

export const labelOf = (image) => image.label ?? "No label";

export const heldNotice = ({ held }) =>
  notice("doubt", `Held for review: ${held}. Its label counts once a curator confirms it.`);

export const thumbnail = (path, alt) => html("img", { src: `.${path}`, alt, loading: "lazy" });

export function tile(image, onclick, { named = false } = {}) {
  return html(
    "button",
    { type: "button", class: "tile", onclick },
    thumbnail(image.thumbnail, named ? "" : labelOf(image)),
    named && html("b", {}, labelOf(image)),
    image.held && html("small", {}, "Held for review"),
    image.contributor && html("small", {}, image.contributor),
    html("small", {}, image.license ?? "No licence given"),
  );
}

// Suggests the labels that exist, so that one plant does not end up under two spellings.
export function labelField(value = "") {
  const list = html("datalist", { id: `labels-${Math.random()}` });
  const oninput = ({ target }) =>
    load(list, async () => {
      const query = { contains: target.value, limit: 20 };
      const { labels } = await call("GET", "labels", { query });
      return labels.map(({ label }) => html("option", { value: label }));
    });
  const input = { name: "label", value, list: list.id, maxlength: 500, autocomplete: "off" };
  return [field("Label", html("input", { ...input, oninput })), list];
}

export function openImage(image, onchange = () => {}) {
  const dialog = html("dialog", {
    "aria-label": "Image",
    onclose: () => dialog.remove(),
    onclick: ({ target }) => target === dialog && dialog.close(),
  });
  const outcome = html("div");

  const save = ({ label }) =>
    load(outcome, async () => {
      draw(await relabel(image, label.trim() || null));
      onchange();
      return notice("good", "Saved.");
    });

  const discard = () =>
    load(outcome, async () => {
      if (!(await remove(image))) return;
      dialog.close();
      onchange();
    });

  function draw(record) {
    const facts = [
      ...Object.entries(FACTS).map(([key, name]) => [name, record[key]]),
      ...Object.entries(record.extra),
    ].filter(([, value]) => value != null);
    const title = [html("h2", {}, labelOf(record)), button("Close", () => dialog.close(), "quiet")];
    const editor = form(
      { class: "inline" },
      save,
      labelField(record.label),
      html("button", { class: "primary" }, "Save"),
      button("Remove", discard, "danger"),
    );
    const content = [
      html("div", { class: "title" }, title),
      thumbnail(record.thumbnail, labelOf(record)),
      record.conflict?.length && notice("doubt", `Sources disagree: ${record.conflict.join(", ")}`),
      record.held && heldNotice(record),
      record.editable && editor,
      outcome,
      html("dl", {}, facts.map(([name, value]) => [html("dt", {}, name), html("dd", {}, `${value}`)])),
    ];
    show(dialog, html("div", { class: "stack" }, content));
  }

  draw(image);
  document.body.append(dialog);
  dialog.showModal();
}
