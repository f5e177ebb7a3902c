// Keeps a page up to date, and shows its times in the reader's zone. A refresh changes only what
// differs, in place, so that focus, scroll and a half-filled form stay as they are.
// A part of a page can be refreshed alone, from its data-source.
"use strict";

(() => {
  const stale = document.querySelector("[data-stale]");
  const LOCAL = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
  const TIMEOUT_MS = 15000;

  function localize(root) {
    for (const time of root.querySelectorAll("time")) {
      time.title = time.textContent;
      time.textContent = LOCAL.format(new Date(time.dateTime));
    }
  }

  const kindOf = (node) => `${node.nodeName}#${node.id ?? ""}`;

  function update(old, fresh) {
    if (old.isEqualNode(fresh)) return;
    if (old.nodeType !== Node.ELEMENT_NODE) {
      old.nodeValue = fresh.nodeValue;
    } else if (old.nodeName !== "SELECT") {
      updateElement(old, fresh);
    } else if (old !== document.activeElement) {
      const chosen = old.value;
      updateElement(old, fresh);
      if ([...old.options].some((option) => option.value === chosen)) old.value = chosen;
    }
  }

  function updateElement(old, fresh) {
    for (const { name } of [...old.attributes]) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
    // A node that is moved loses focus, so elements are only ever kept, dropped or added.
    // Text is matched only where it stands: looking ahead for it would drop the elements between.
    let next = old.firstChild;
    for (const child of [...fresh.childNodes]) {
      let match = next;
      while (match && kindOf(match) !== kindOf(child)) match = child.nodeType === Node.ELEMENT_NODE ? match.nextSibling : null;
      if (!match) {
        old.insertBefore(child, next);
        continue;
      }
      dropFrom(next, match);
      next = match.nextSibling;
      update(match, child);
    }
    dropFrom(next, null);
  }

  function dropFrom(node, end) {
    while (node !== end) {
      const after = node.nextSibling;
      node.remove();
      node = after;
    }
  }

  // Returns why the page is out of date, if it is.
  async function refresh(view) {
    try {
      const response = await fetch(view.dataset.source ?? location.href, { signal: AbortSignal.timeout(TIMEOUT_MS) });
      if (response.status === 401) return "Your sign-in has ended. Reload the page to sign in again.";
      if (response.ok) {
        const page = new DOMParser().parseFromString(await response.text(), "text/html");
        localize(page);
        update(view, page.querySelector("[data-refresh]"));
        return "";
      }
    } catch {
      // The gateway cannot be reached; the message below says so.
    }
    return "This page could not be refreshed, and may be out of date.";
  }

  async function follow(view) {
    while (Number(view.dataset.refresh)) {
      await new Promise((resolve) => setTimeout(resolve, 1000 * view.dataset.refresh));
      if (document.hidden || !getSelection().isCollapsed) continue;
      const problem = await refresh(view);
      if (stale.textContent !== problem) stale.textContent = problem;
    }
  }

  localize(document);
  document.querySelectorAll("[data-refresh]").forEach(follow);
})();
