// Gives each {{variable}} a field as it is typed, and has Enter press the button of the step that it is in.
"use strict";

(() => {
  const VARIABLE = /\{\{([^{}\n]{1,200})\}\}/gu;
  const form = document.querySelector(".playground");
  const list = form.querySelector("[data-variables]");
  const known = new Map([...list.children].map((field) => [field.dataset.variable, field]));

  function fieldFor(name) {
    if (!known.has(name)) {
      const field = form.querySelector("template").content.firstElementChild.cloneNode(true);
      field.querySelector("code").textContent = field.querySelector("input").value = name;
      field.querySelector("textarea").id = `default-${name}`;
      known.set(name, field);
    }
    return known.get(name);
  }

  form.elements.system.addEventListener("input", ({ target }) => {
    const names = new Set([...target.value.matchAll(VARIABLE)].map((found) => found[1].trim()));
    list.replaceChildren(...[...names].map(fieldFor));
    list.parentElement.hidden = !names.size;
  });

  form.addEventListener("keydown", (event) => {
    const sends = event.target.matches("input") || event.ctrlKey || event.metaKey;
    if (event.key !== "Enter" || event.isComposing || !sends) return;
    event.preventDefault();
    (event.target.closest("[data-step]") ?? form).querySelector("button.primary").click();
  });
})();
