// Add images of one plant.

import { call, upload } from "./api.js";
import { field, form, html, load, notice, percent } from "./dom.js";
import { heldNotice, labelField, labelOf, openImage, tile } from "./images.js";
import { picker } from "./picker.js";

const LICENCES = ["CC0-1.0", "CC-BY-4.0", "CC-BY-SA-4.0", "CC-BY-NC-4.0"];
const REMEMBERED = ["contributor", "license"];

export function contributeView() {
  const receipts = html("section", { class: "stack", "aria-live": "polite" });
  const leaves = picker("Drop up to five leaves of one plant here.");
  const send = html("button", { class: "primary" }, "Add to the index");
  const remembered = (name, more) =>
    html("input", { name, maxlength: 500, value: localStorage.getItem(`leafindex ${name}`), ...more });

  const submit = (fields) =>
    load(receipts, async () => {
      const files = leaves.current();
      if (!files.length) throw new Error("Choose or take a picture first.");
      for (const name of REMEMBERED) localStorage.setItem(`leafindex ${name}`, fields[name]);
      // Images of one plant share one vote.
      if (files.length > 1) fields.plant = crypto.getRandomValues(new Uint32Array(3)).join("-");
      send.disabled = true;
      const [cards, failed] = [[], []];
      for (const file of files) {
        try {
          cards.push(receipt(await call("POST", "images", { body: upload([file], fields) })));
        } catch (error) {
          cards.push(notice("bad", error.message));
          failed.push(file);
        }
      }
      send.disabled = false;
      leaves.set(failed);
      return cards;
    }).then(() => receipts.scrollIntoView({ block: "nearest" }));

  const details = form(
    { class: "stack" },
    submit,
    html("h1", {}, "Contribute leaves"),
    leaves.node,
    labelField(),
    field("Contributor", remembered("contributor", { autocomplete: "name" })),
    field("Licence", remembered("license", { list: "licences" })),
    html("datalist", { id: "licences" }, LICENCES.map((value) => html("option", { value }))),
    field("Date", html("input", { name: "date", type: "date" })),
    send,
  );
  const node = html("div", { class: "columns" }, details, receipts);

  function offer(files, label) {
    leaves.set(files);
    details.elements.label.value = label;
    location.hash = "contribute";
  }
  return { view: () => node, offer };
}

function receipt(image) {
  const { status, check, duplicates } = image;
  const named = (one, refresh) => tile(one, () => openImage(one, refresh), { named: true });
  const own = html("div");
  const refresh = () => load(own, async () => named(await call("GET", `images/${image.id}`), refresh));
  own.append(named(image, refresh));
  const remarks = [
    status === 201
      ? notice("good", "Added. The next search will find it.")
      : notice("doubt", "The index already has this image, as ", html("b", {}, labelOf(image)), "."),
    image.held && heldNotice(image),
    !image.held &&
      (check?.verdict === "disagrees" || check?.alternative_confident) &&
      notice(
        "doubt",
        "Check the label: this looks like ",
        html("b", {}, check.alternative),
        check.calibrated ? ` (${percent(check.alternative_score)}).` : ".",
      ),
    check?.verdict === "no reference" && notice("plain", "The index had nothing to check this label against."),
    duplicates?.length && [
      notice("doubt", "This seems to be a leaf that the index already has:"),
      html("div", { class: "examples" }, duplicates.map((copy) => named(copy))),
    ],
  ];
  return html("article", { class: "card beside" }, own, html("div", { class: "stack" }, remarks));
}
