// A curator's lists: held contributions, likely mislabels, and images of one and the same leaf.

import { call, relabel, remove } from "./api.js";
import { browseLink } from "./browse.js";
import { button, count, html, load, muted, notice, percent } from "./dom.js";
import { openImage, tile } from "./images.js";

const POLL_MILLISECONDS = 1000;

export function reviewView() {
  const node = html("div", { class: "stack" });
  let timer;

  function refresh(method = "GET") {
    clearTimeout(timer);
    load(node, async () => {
      const review = await call(method, "review");
      if (review.state === "running") return running(review);
      return finished(review, refresh);
    });
  }

  function running({ progress }) {
    timer = setTimeout(() => node.isConnected && refresh(), POLL_MILLISECONDS);
    return [
      muted("Going through every image. You can leave this page and come back."),
      html("progress", { value: progress, "aria-label": "Progress" }),
    ];
  }

  refresh();
  return [html("h1", {}, "Review"), node];
}

function finished({ state, held, mislabels, duplicates, more }, refresh) {
  const start = (text) => html("div", { class: "actions" }, button(text, () => refresh("POST"), "primary"));
  const shown = (image) => tile(image, () => openImage(image, refresh), { named: true });
  const outcome = html("div");
  const action = (text, work, look) =>
    button(text, () => load(outcome, () => work().then(() => refresh())), look);

  const waiting = (image) =>
    html(
      "article",
      { class: "card stack spread held" },
      html("p", {}, "Sent as ", html("b", {}, image.label), ` by ${image.owner}. Held because ${image.held}.`),
      html("div", { class: "strip" }, tile(image, () => openImage(image, refresh))),
      html(
        "div",
        { class: "actions" },
        button("Relabel", () => openImage(image, refresh), "primary"),
        action("Confirm label", () => relabel(image, image.label)),
        action("Remove", () => remove(image), "danger"),
      ),
    );

  const suspect = ({ images, score, alternative, alternative_score, calibrated }) => {
    const { label } = images[0];
    const named = (text) => html("a", { href: browseLink(text) }, text);
    const chance = (value) => (calibrated ? ` (${percent(value)})` : "");
    const finding = [
      ["Labelled ", named(label), `${chance(score)}, but looks like `],
      [named(alternative), `${chance(alternative_score)}.`],
    ];
    const settle = (text) => async () => {
      const several = images.length > 1 && text !== label;
      if (several && !confirm(`Relabel all ${images.length} images as ${text}?`)) return;
      for (const image of images) await relabel(image, text);
    };
    const choices = [
      action(`Relabel ${count(images.length, "image")}`, settle(alternative), "primary"),
      action("Keep label", settle(label)),
    ];
    const tiles = images.map((image) => tile(image, () => openImage(image, refresh)));
    return html(
      "article",
      { class: "card stack spread suspect" },
      html("p", {}, finding),
      html("div", { class: "strip" }, tiles),
      html("div", { class: "actions" }, choices),
    );
  };

  const pair = ({ earlier, later }) => {
    const side = (image, text) =>
      html("div", { class: "stack spread" }, shown(image), action(text, () => remove(image), "danger"));
    return html("article", { class: "card pair" }, side(earlier, "Remove earlier"), side(later, "Remove later"));
  };

  const section = (title, cards) => [
    html("h2", {}, `${title} (${cards.length})`),
    cards.length ? html("div", { class: "findings" }, cards) : muted("None to review."),
  ];
  const contributions = held.length > 0 && section("Held contributions", held.map(waiting));
  if (state === "not started") {
    const invitation = muted("Look through the index for likely mislabels and duplicates.");
    return [invitation, start("Start a review"), outcome, contributions];
  }
  return [
    state === "failed" && notice("bad", "The review stopped early. The server's log says why."),
    more && notice("plain", "More will appear as you deal with these."),
    start("Review again"),
    outcome,
    contributions,
    section("Duplicates", duplicates.map(pair)),
    section("Likely mislabels", mislabels.map(suspect)),
  ];
}
