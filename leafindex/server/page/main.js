// Find out who is here, and show the section that the address names.

import { call, hasKey, keepKey } from "./api.js";
import { browseView } from "./browse.js";
import { contributeView } from "./contribute.js";
import { button, count, field, form, html, muted, notice, show } from "./dom.js";
import { identifyView } from "./identify.js";
import { reviewView } from "./review.js";

const RETRY_MILLISECONDS = 1000;
const [main, nav, corner] = ["main", "nav", "#status"].map((one) => document.querySelector(one));

async function start() {
  try {
    open(await call("GET", "status"));
  } catch (error) {
    if (error.status === 401) return askForKey(hasKey());
    show(main, notice(error.status === 503 ? "plain" : "bad", error.message));
    if (error.status !== 403) setTimeout(start, RETRY_MILLISECONDS);
  }
}

function useKey(key) {
  keepKey(key);
  location.reload();
}

function askForKey(refused) {
  keepKey(null);
  const secret = { name: "key", type: "password", required: true, pattern: "\\s*[!-~]+\\s*" };
  const content = [
    html("h1", {}, "Sign in"),
    refused && notice("bad", "That key is not valid."),
    muted("This index needs a key. Whoever runs it can make you one."),
    field("Key", html("input", secret)),
    html("button", { class: "primary" }, "Sign in"),
  ];
  show(main, form({ class: "card stack narrow" }, ({ key }) => useKey(key.trim()), content));
}

function showStatus({ images, labels, name }) {
  const size = muted(`${count(images, "image")}, ${count(labels, "label")}`);
  show(corner, size, name && button(`Sign out ${name}`, () => useKey(null), "quiet"));
}

function open(status) {
  const contribute = status.role === "read" ? null : contributeView();
  const sections = [
    ["identify", "Identify", identifyView(contribute?.offer)],
    ["contribute", "Contribute", contribute?.view],
    ["browse", "Browse", browseView(status)],
    ["review", "Review", status.role === "curate" && reviewView],
  ].filter(([, , view]) => view);

  function route() {
    const [wanted, query] = location.hash.slice(1).split("?");
    const [current, , view] = sections.find(([name]) => name === wanted) ?? sections[0];
    const link = ([name, text]) =>
      html("a", { href: `#${name}`, "aria-current": name === current && "page" }, text);
    show(nav, sections.map(link));
    show(main, view(new URLSearchParams(query)));
    scrollTo(0, 0);
  }
  addEventListener("hashchange", route);
  addEventListener("indexchange", () => call("GET", "status").then(showStatus));
  showStatus(status);
  route();
}

start();
