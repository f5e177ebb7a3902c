// The list of cases in comparison.html. Only one page of them is in the document at a time.
// The address's fragment is the only state: each control writes to it, and the list is drawn from it.
"use strict";

(() => {
  const [ON_SCREEN, ON_PAPER] = [25, 1000]; // cases to a page
  const section = document.getElementById("cases");
  const part = (name) => section.querySelector(`[data-${name}]`);
  const { runs, scores, cases } = JSON.parse(part("cases").textContent);
  const single = runs.length === 1;
  const formatted = (count) => count.toLocaleString("en");
  const folded = (text) => text.normalize("NFKC").toLowerCase();
  const hasKind = (kind) => scores.some((score) => score.kind === kind);
  const filters = single
    ? ["all", "passed", "failed", "erred"]
    : [
      "all",
      ...(hasKind("pass_fail") ? ["fixed", "broken"] : []),
      ...(hasKind("number") ? ["higher", "lower"] : []),
      ...(hasKind("label") ? ["changed"] : []),
      "erred",
    ];

  // What the address says, with the defaults for whatever this page does not have.
  function readState() {
    const given = new URLSearchParams(location.hash.slice(1));
    const oneOf = (name, choices) => (choices.includes(given.get(name)) ? given.get(name) : "");
    const baseline = oneOf("baseline", runs.slice(1));
    return {
      baseline,
      run: oneOf("run", runs.filter((run) => run !== (baseline || runs[0]))),
      score: oneOf("score", scores.map((score) => score.name)),
      filter: oneOf("filter", filters.slice(1)),
      search: given.get("search") ?? "",
      page: Math.max(0, parseInt(given.get("page"), 10) || 0),
      case: given.get("case") ?? "",
    };
  }

  const addressOf = (state) => `#${new URLSearchParams(Object.entries(state).filter(([, value]) => value))}`;

  function go(changes, { replace = false } = {}) {
    const address = addressOf({ ...readState(), page: 0, case: "", ...changes });
    history[replace ? "replaceState" : "pushState"](null, "", address);
    show();
  }

  // The places of the runs to show, the baseline's first.
  function shownRuns(state) {
    const baseline = runs.indexOf(state.baseline || runs[0]);
    const others = [...runs.keys()].filter((run) => run !== baseline && (!state.run || runs[run] === state.run));
    return [baseline, ...others];
  }

  function changeOf(before, after, kind) {
    if (before.outcome === "erred" || after.outcome === "erred") return "erred";
    if (kind === "label") return before.text === after.text ? "" : "changed";
    if (before.value === after.value) return "";
    const [up, down] = kind === "number" ? ["higher", "lower"] : ["fixed", "broken"];
    return after.value > before.value ? up : down;
  }

  // The filters that a case belongs to, each with a label for its badge.
  function changesOf(item, [baseline, ...others], chosen) {
    const places = [...scores.keys()].filter((at) => !chosen || scores[at].name === chosen);
    const before = item.answers[baseline];
    if (single) return [[chosen ? before.scores[places[0]].outcome : before.outcome]];
    return others.flatMap((run) => places.flatMap((at) => {
      const word = changeOf(before.scores[at], item.answers[run].scores[at], scores[at].kind);
      return word ? [[word, `${others.length > 1 ? `${runs[run]}: ` : ""}${scores[at].name} ${word}`]] : [];
    }));
  }

  function matches(item, shown, query) {
    const plain = (text) => (typeof text === "string" ? text : text.map((turn) => turn.text).join("\n"));
    const facts = (pairs = []) => pairs.map(([, text]) => plain(text));
    const ofScores = (answer) => answer.scores.flatMap((score, at) => [`${scores[at].name}: ${score.text}`, score.reason]);
    item.text ??= folded([item.id, item.title, plain(item.input), ...facts(item.facts)].join("\n"));
    return item.text.includes(query) || shown.some((run) => {
      const answer = item.answers[run];
      answer.text ??= folded([answer.response, answer.error, ...facts(answer.facts), ...ofScores(answer)].join("\n"));
      return answer.text.includes(query);
    });
  }

  // The cases that match the search, by filter. One whose id is the search comes first.
  function groupCases(state, shown) {
    const query = folded(state.search.trim());
    const groups = Object.fromEntries(filters.map((word) => [word, []]));
    for (const item of cases) {
      if (query && !matches(item, shown, query)) continue;
      const isExact = query && [item.id, item.title].map(folded).includes(query);
      for (const word of new Set(["all", ...changesOf(item, shown, state.score).map(([word]) => word)])) {
        groups[word]?.[isExact ? "unshift" : "push"](item);
      }
    }
    return groups;
  }

  function showControls(state, groups) {
    for (const name of ["baseline", "run", "score", "search"]) {
      if (part(name).value !== state[name]) part(name).value = state[name];
    }
    for (const option of part("run").options) option.hidden = option.value === (state.baseline || runs[0]);
    for (const button of buttons) {
      button.setAttribute("aria-pressed", button.value === (state.filter || "all"));
      button.lastChild.textContent = formatted(groups[button.value].length);
    }
  }

  function showPager(page, size, total) {
    const [from, to] = [(page - 1) * size, Math.min(total, page * size)];
    part("status").textContent = total ? `${formatted(from + 1)} to ${formatted(to)} of ${formatted(total)}` : "0 cases";
    Object.assign(previous, { value: page - 1, disabled: page === 1, hidden: total <= size });
    Object.assign(next, { value: page + 1, disabled: to === total, hidden: total <= size });
  }

  function show(size = ON_SCREEN) {
    const state = readState();
    const shown = shownRuns(state);
    const groups = groupCases(state, shown);
    const found = groups[state.filter || "all"];
    const linked = found.findIndex((item) => item.id === state.case);
    const wanted = linked >= 0 ? linked : (state.page - 1) * ON_SCREEN; // the place of a case to show
    const page = Math.floor(Math.max(0, Math.min(wanted, found.length - 1)) / size) + 1;
    const views = found.slice((page - 1) * size, page * size).map((item) => caseView(item, {
      runs,
      scores,
      shown,
      changes: changesOf(item, shown, state.score),
      address: addressOf({ ...state, page: 0, case: item.id }),
    }));
    showControls(state, groups);
    showPager(page, size, found.length);
    part("list").replaceChildren(...views);
    part("empty").hidden = views.length > 0;
    if (size === ON_PAPER) return; // nothing scrolls there
    for (const view of views) {
      const boxes = [...view.querySelectorAll(".long")];
      view.querySelector(".more").hidden = boxes.every((box) => box.scrollHeight <= box.clientHeight + 1);
      boxes.forEach(revealDifference);
    }
    if (linked >= 0) {
      views[linked % size].setAttribute("aria-current", "true");
      views[linked % size].scrollIntoView();
    }
  }

  const buttons = filters.map((word) => {
    const button = Object.assign(document.createElement("button"), { type: "button", value: word });
    button.append(`${word[0].toUpperCase()}${word.slice(1)} `, document.createElement("small"));
    button.addEventListener("click", () => go({ filter: word === "all" ? "" : word }));
    return button;
  });
  part("filters").append(...buttons);
  for (const name of ["baseline", "run", "score"]) {
    part(name).addEventListener("change", () => go({ [name]: part(name).value }));
  }
  // One search is one step back, however many keys it took.
  part("search").addEventListener("input", () => go({ search: part("search").value }, { replace: Boolean(readState().search) }));

  const [previous, next] = section.querySelectorAll("[data-turn]");
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      go({ page: button.value });
      section.querySelector("h2").focus();
    });
  }

  // A link to a part of the page must not take the place of the state.
  for (const link of document.querySelectorAll('a[href^="#"]')) {
    link.addEventListener("click", (event) => {
      event.preventDefault();
      const target = Object.assign(document.getElementById(link.hash.slice(1)), { tabIndex: -1 });
      target.focus({ preventScroll: true });
      target.scrollIntoView();
    });
  }
  addEventListener("popstate", () => show());
  addEventListener("beforeprint", () => show(ON_PAPER));
  addEventListener("afterprint", () => show());
  show();
  if (location.hash.includes("=") && !readState().case) section.scrollIntoView();
})();
