// Follows a log as it grows, and links to its lines.
"use strict";
const log = document.getElementById("log");
const MOST_LINES = 5000;

async function follow() {
  let page = await fetchPage(`?from=${log.dataset.resume}`);
  if (!page) return setTimeout(follow, 3000);
  const atEnd = log.scrollHeight - log.scrollTop - log.clientHeight < 40;
  if (atEnd && "more" in page.getElementById("log").dataset) {
    // It grows faster than anyone reads: go to its end.
    page = (await fetchPage(location.pathname)) ?? page;
    log.replaceChildren();
  }
  const fresh = page.getElementById("log");
  const first = fresh.firstElementChild;
  if (first && first.id === log.lastElementChild?.id) log.lastElementChild.remove();
  if (atEnd || log.childElementCount < 2 * MOST_LINES) {
    log.append(...fresh.children);
    log.dataset.resume = fresh.dataset.resume;
  }
  log.dataset.empty = fresh.dataset.empty;
  while (atEnd && log.childElementCount > MOST_LINES) log.firstElementChild.remove();
  if (atEnd) log.scrollTop = log.scrollHeight;
  morph(document.getElementById("job"), page.getElementById("job"));
  if ("going" in fresh.dataset || "more" in fresh.dataset) setTimeout(follow, 700);
}

log.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || "search" in log.dataset || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  log.querySelector(".chosen")?.classList.remove("chosen");
  link.parentElement.classList.add("chosen");
  history.replaceState(null, "", link.href);
});

const chosen = log.querySelector(".chosen");
if (chosen) log.scrollTop = chosen.offsetTop - log.clientHeight / 3;
else if ("tail" in log.dataset) log.scrollTop = log.scrollHeight;
if ("going" in log.dataset && !("more" in log.dataset || "search" in log.dataset)) follow();
