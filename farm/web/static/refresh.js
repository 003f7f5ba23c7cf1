// Keeps a page up to date by fetching it again, and changing only what differs,
// so that focus, selection and scrolling stay where they are.
"use strict";

async function fetchPage(url) {
  const response = await fetch(url, { headers: { Accept: "text/html" } }).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  document.getElementById("offline").hidden = text !== null;
  return text && new DOMParser().parseFromString(text, "text/html");
}

function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.nodeType !== Node.ELEMENT_NODE) {
    old.replaceWith(fresh);
    return;
  }
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && name !== "open") old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  const children = [...fresh.childNodes];
  while (old.childNodes.length > children.length) old.lastChild.remove();
  children.forEach((child, index) => {
    if (old.childNodes[index]) morph(old.childNodes[index], child);
    else old.append(child);
  });
}

let refreshTimer;

async function refresh() {
  clearTimeout(refreshTimer);
  const page = document.hidden ? null : await fetchPage(location.href);
  if (page) {
    morph(document.getElementById("main"), page.getElementById("main"));
    document.title = page.title;
  }
  scheduleRefresh();
}

function scheduleRefresh() {
  const seconds = Number(document.getElementById("main").dataset.refresh);
  clearTimeout(refreshTimer);
  if (seconds) refreshTimer = setTimeout(refresh, seconds * 1000);
}

scheduleRefresh();
