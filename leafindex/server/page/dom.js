// The page builds every element here. Text only ever becomes a text node, never markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value === true) node.setAttribute(name, "");
    else if (value !== false && value != null) node.setAttribute(name, value);
  }
  return show(node, children);
}

export function show(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (text, onclick, look) =>
  html("button", { type: "button", class: look, onclick }, text);

export const field = (name, input) => html("label", {}, html("span", {}, name), input);

export const muted = (text) => html("p", { class: "muted" }, text);

export const notice = (tone, ...content) =>
  html("div", { class: `notice ${tone}`, role: tone === "bad" ? "alert" : "status" }, content);

export function form(attributes, submit, ...children) {
  const onsubmit = (event) => {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  };
  return html("form", { ...attributes, onsubmit }, children);
}

// Show in `node` what `work` returns, or why it failed. A later call outdates an earlier one.
const turns = new WeakMap();
export async function load(node, work) {
  const turn = Symbol();
  turns.set(node, turn);
  node.setAttribute("aria-busy", "true");
  let content;
  try {
    content = await work();
  } catch (error) {
    content = notice("bad", error.message);
  }
  if (turns.get(node) === turn) show(node, content).removeAttribute("aria-busy");
}

export const count = (number, noun) =>
  `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

export function percent(probability) {
  if (probability < 0.01) return "<1%";
  return probability > 0.99 ? ">99%" : `${Math.round(probability * 100)}%`;
}
