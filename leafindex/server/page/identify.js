// Which plant is this?

import { call, upload } from "./api.js";
import { browseLink } from "./browse.js";
import { button, html, load, muted, notice, percent } from "./dom.js";
import { tile } from "./images.js";
import { picker } from "./picker.js";
import { why } from "./why.js";

const WELCOME =
  "One whole leaf on plain paper works best. Several leaves of one plant give one better answer.";

// `offer` hands files and a label to the contribution form; a reader has none.
export function identifyView(offer) {
  const results = html("section", { class: "stack results", "aria-live": "polite" });
  const leaves = picker("Drop up to five leaves of one plant here.", (files) =>
    load(results, () => (files.length ? answer(files, offer) : html("p", { class: "welcome" }, WELCOME))),
  );
  leaves.set([]);
  const question = html("section", { class: "stack" }, html("h1", {}, "Which plant is this?"), leaves.node);
  const node = html("div", { class: "columns" }, question, results);
  return () => node;
}

async function answer(files, offer) {
  const found = await call("POST", "identify", { body: upload(files) });
  if (!found.predictions.length) {
    return notice("doubt", "The index has no labelled image that this can be compared with.");
  }
  const id = found.predictions.flatMap(({ examples }) => examples);
  const { images } = await call("GET", "images", { query: { id } });
  const byId = new Map(images.map((image) => [image.id, image]));
  const cards = found.predictions.map((prediction, rank) => {
    const examples = prediction.examples.map((id) => byId.get(id)).filter(Boolean);
    const score = found.calibrated ? prediction.score : null;
    return card({ ...prediction, score }, examples, files, rank === 0, offer);
  });
  return [
    verdict(found),
    found.missing.length && notice("doubt", `A partial answer, without ${found.missing.join(", ")}.`),
    html("ol", { class: "stack" }, cards),
    muted(`Evidence: ${found.channels.join(", ")}.`),
  ];
}

function verdict({ calibrated, confident, taxon, predictions }) {
  if (!calibrated) {
    return notice("doubt", "Not calibrated: these are the closest labels, but this index cannot say how likely they are.");
  }
  if (confident) return notice("good", "Confident: this is ", html("b", {}, predictions[0].label), ".");
  const doubt = "Not sure: a close call, or a plant that the index lacks.";
  const rest = taxon && [` The ${taxon.rank} is `, html("b", {}, taxon.name), ` (${percent(taxon.score)}).`];
  return notice("doubt", doubt, rest);
}

function card({ label, score }, examples, files, open, offer) {
  const reason = html("div");
  const tiles = examples.map((example, at) => tile(example, () => compare(at)));
  function compare(at) {
    tiles.forEach((one, i) => one.setAttribute("aria-pressed", i === at));
    load(reason, () => why(files, examples[at]));
  }
  if (open && examples.length) compare(0);
  const name = html("h2", {}, html("a", { href: browseLink(label) }, label));
  return html(
    "li",
    { class: "card stack prediction" },
    html("div", { class: "title" }, name, score !== null && html("span", { class: "score" }, percent(score))),
    score !== null && html("progress", { value: score, "aria-label": "Probability" }),
    html("div", { class: "evidence" }, html("div", { class: "examples" }, tiles), reason),
    html(
      "div",
      { class: "actions" },
      muted("Pick an example to see why."),
      offer && button("Contribute as this", () => offer(files, label), "quiet"),
    ),
  );
}
