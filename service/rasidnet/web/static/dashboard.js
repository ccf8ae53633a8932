// Reloads the current URL periodically and patches <main> in place, which keeps scroll position, focus,
// typed text, ticked boxes and open <details>. Every page also works without this script.
"use strict";

const RETRY_INTERVAL_SECONDS = 3;
const SEARCH_DELAY_SECONDS = 0.25;
let timer;
let latestRequest = 0;

function patchAttributes(current, next) {
  if (current.tagName === "DETAILS") return;
  for (const name of current.getAttributeNames()) {
    if (!next.hasAttribute(name)) current.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (current.getAttribute(name) !== value) current.setAttribute(name, value);
  }
}

function patchChildren(current, next) {
  // Elements with an ID are matched by it, and other nodes by position.
  const nextIds = new Set([...next.children].map((child) => child.id));
  for (const child of [...current.children]) {
    if (child.id && !nextIds.has(child.id)) child.remove();
  }
  let node = current.firstChild;
  for (const nextNode of [...next.childNodes]) {
    const candidate = nextNode.id ? [...current.children].find((child) => child.id === nextNode.id) : node;
    if (candidate?.nodeName !== nextNode.nodeName || candidate.id !== nextNode.id) {
      current.insertBefore(nextNode, node);
      continue;
    }
    // Drop what lies between rather than move the match: moving an element takes its focus away.
    while (node !== candidate) {
      const skipped = node;
      node = node.nextSibling;
      skipped.remove();
    }
    patchNode(node, nextNode);
    node = node.nextSibling;
  }
  while (node) {
    const surplus = node;
    node = node.nextSibling;
    surplus.remove();
  }
}

function patchNode(current, next) {
  if (current.isEqualNode(next)) return;
  if (current.nodeType !== Node.ELEMENT_NODE) {
    current.nodeValue = next.nodeValue;
    return;
  }
  patchAttributes(current, next);
  // A section that is being computed again keeps its content, and with it the scroll position and the focus.
  if (!next.hasAttribute("aria-busy")) patchChildren(current, next);
}

function scheduleRefresh(seconds = Number(document.querySelector("main").dataset.refreshInterval)) {
  clearTimeout(timer);
  if (seconds > 0 && !document.hidden) timer = setTimeout(refreshPage, seconds * 1000);
}

async function refreshPage() {
  const request = ++latestRequest;
  const banner = document.getElementById("connection");
  let page, response;
  try {
    response = await fetch(location.href, { signal: AbortSignal.timeout(30000) });
    if (response.status >= 500) throw new Error(response.statusText);
    page = new DOMParser().parseFromString(await response.text(), "text/html");
  } catch {
    const component = response?.status === 503 ? "database" : "dashboard's server";
    banner.textContent = `The ${component} is not answering. This page will update when it does.`;
    scheduleRefresh(RETRY_INTERVAL_SECONDS);
    return;
  }
  if (request !== latestRequest) return;
  banner.textContent = "";
  document.title = page.title;
  const pager = document.activeElement.closest("#pager");
  patchNode(document.querySelector("main"), page.querySelector("main"));
  // The first and the last page lack the link that had the focus.
  if (pager && !pager.contains(document.activeElement)) pager.querySelector("a")?.focus();
  scheduleRefresh();
}

document.addEventListener("visibilitychange", () => scheduleRefresh());

document.addEventListener("input", ({ target }) => {
  if (target.type !== "search") return;
  history.replaceState(null, "", `?${new URLSearchParams(new FormData(target.form))}`);
  scheduleRefresh(SEARCH_DELAY_SECONDS);
});

// Sorting and paging change the URL and the table without a jump to the top of the page.
document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-in-place]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.pushState(null, "", link.href);
  refreshPage();
});
window.addEventListener("popstate", refreshPage);

scheduleRefresh();
