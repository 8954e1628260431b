// Up to five images: dropped, pasted, chosen or photographed.

import { button, html, muted, notice, show } from "./dom.js";

const MOST = 5;

export function picker(hint, onchange = () => {}) {
  let chosen = [];
  const previews = html("ul", { class: "previews" });
  const warning = html("div");

  function set(files) {
    for (const { url } of chosen) URL.revokeObjectURL(url);
    chosen = files.slice(0, MOST).map((file) => ({ file, url: URL.createObjectURL(file) }));
    show(warning, files.length > MOST && notice("doubt", `Only the first ${MOST} are used.`));
    show(previews, chosen.map(preview));
    onchange(current());
  }
  const current = () => chosen.map(({ file }) => file);
  const add = (files) => files.length && set([...current(), ...files]);

  function preview({ file, url }) {
    const drop = button("×", () => set(current().filter((other) => other !== file)));
    drop.setAttribute("aria-label", `Leave out ${file.name}`);
    return html("li", {}, html("img", { src: url, alt: file.name }), drop);
  }

  function source(text, look, attributes) {
    const onchange = ({ target }) => {
      add([...target.files]);
      target.value = "";
    };
    const input = html("input", { type: "file", hidden: true, onchange, ...attributes });
    return [button(text, () => input.click(), look), input];
  }

  const node = html(
    "div",
    { class: "picker" },
    previews,
    muted(hint),
    html(
      "div",
      { class: "actions" },
      source("Take a photo", "primary camera", { accept: "image/*", capture: "environment" }),
      source("Choose images", "choose", { accept: "image/*,.heic,.heif", multiple: true }),
      button("Clear", () => set([]), "quiet clear"),
    ),
    warning,
  );
  // A drop anywhere counts: otherwise a near miss makes the browser leave the page.
  const listen = (type, handle) =>
    addEventListener(type, (event) => node.isConnected && handle(event));
  listen("dragover", (event) => {
    event.preventDefault();
    node.classList.add("over");
  });
  listen("dragleave", () => node.classList.remove("over"));
  listen("drop", (event) => {
    event.preventDefault();
    node.classList.remove("over");
    add([...event.dataTransfer.files]);
  });
  listen("paste", (event) => add([...event.clipboardData.files]));
  return { node, set, current };
}
