// Keeps what is typed into a form[data-draft] in this tab's storage, so that it outlasts a refresh and
// a sign-in. The draft goes once a button[data-final] has sent it and the answer was a redirect.
"use strict";

(() => {
  const SENT = "abgate sent";
  const form = document.querySelector("form[data-draft]");
  const address = form?.getAttribute("action"); // form.action would be the field of that name
  const cameBack = "cameBack" in document.querySelector(".view").dataset;

  // A page that answers a POST is refreshed as a GET, which repeats no change and no paid call.
  if (cameBack && form) history.replaceState(null, "", address + location.hash);

  const [arrival] = performance.getEntriesByType("navigation");
  if (arrival?.redirectCount && !form) sessionStorage.removeItem(sessionStorage.getItem(SENT));
  sessionStorage.removeItem(SENT);
  if (!form) return;

  const key = `abgate draft ${address}`;
  const fields = () => [...form.elements].filter((field) => field.name && !["hidden", "submit"].includes(field.type));
  const property = (field) => (field.type === "checkbox" ? "checked" : "value");

  const saved = () => JSON.parse(sessionStorage.getItem(key) ?? "{}");

  // It adds to the draft, since a later step of the same form shows none of the earlier fields.
  function save() {
    const values = fields().map((field) => [field.id || field.name, field[property(field)]]);
    sessionStorage.setItem(key, JSON.stringify({ ...saved(), ...Object.fromEntries(values) }));
  }

  // Filling one field may add others after it, as a prompt's text adds its variables.
  // What the address fills in is newer than the draft.
  function restore(draft) {
    const query = new URLSearchParams(location.search);
    let restored = false;
    for (let place = 0, field; (field = fields()[place]); place++) {
      const value = query.has(field.name) ? undefined : draft[field.id || field.name];
      const isOffered = !field.options || [...field.options].some((option) => option.value === value);
      if (value === undefined || !isOffered || value === field[property(field)]) continue;
      field[property(field)] = value;
      field.dispatchEvent(new Event("input", { bubbles: true }));
      field.closest("details")?.setAttribute("open", "");
      restored = true;
    }
    return restored;
  }

  addEventListener("DOMContentLoaded", () => {
    const notice = form.querySelector("[data-restored]");
    if (cameBack) save();
    else if (restore(saved()) && notice) notice.hidden = false;
    notice?.querySelector("button").addEventListener("click", () => {
      sessionStorage.removeItem(key);
      location.replace(location.pathname + location.search);
    });
    form.addEventListener("input", save);
  });

  form.addEventListener("submit", (event) => {
    if (form.querySelector("[aria-busy]")) return event.preventDefault();
    event.submitter?.setAttribute("aria-busy", "true");
    if (event.submitter?.matches("[data-final]")) sessionStorage.setItem(SENT, key);
  });
  addEventListener("pageshow", () => form.querySelector("[aria-busy]")?.removeAttribute("aria-busy"));
})();
