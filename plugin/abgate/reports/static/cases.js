// The list of cases in comparison.html. Only one page of them is in the document at a time.
"use strict";

(() => {
  const PAGE = 25;
  const TONES = {
    passed: "good", fixed: "good", higher: "good",
    failed: "bad", broken: "bad", lower: "bad",
    erred: "warn", changed: "accent", scored: "quiet",
  };
  const section = document.getElementById("cases");
  const part = (name) => section.querySelector(`[data-${name}]`);
  const { runs, cases } = JSON.parse(part("cases").textContent);
  const single = runs.length === 1;
  const formatted = (count) => count.toLocaleString("en");
  let filter = "all";
  let page = 0;

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className) made.className = className;
    made.append(...children); // a string becomes text, never markup
    return made;
  }

  const badge = (word, text) => element("span", `badge ${TONES[word]}`, text);
  const shownRuns = () => (single ? [0] : [0, Number(part("run").value)]);

  // The filters that a case belongs to.
  function wordsOf(item, run, score) {
    const answer = item.answers[run];
    const marks = answer.marks.filter((mark) => !score || mark.score === score);
    if (single) return [score ? marks[0].state : answer.outcome];
    return marks.map((mark) => mark.change);
  }

  function answerView(answer, name) {
    const marks = answer.marks.map((mark) => badge(mark.state, `${mark.score}: ${mark.state === "erred" ? "erred" : mark.cell}`));
    const reasons = answer.marks.filter((mark) => mark.reason);
    return element(
      "div", "answer",
      element("h4", "", name),
      element("pre", "", answer.response),
      ...(answer.error ? [element("p", "notice warn", answer.error)] : []),
      element("div", "marks", ...marks),
      ...reasons.map((mark) => element("p", "muted", `${mark.score}: ${mark.reason}`)),
    );
  }

  function caseView(item) {
    const shown = shownRuns();
    const last = item.answers[shown.at(-1)];
    const badges = single
      ? [badge(last.outcome, last.outcome)]
      : last.marks.filter((mark) => mark.change).map((mark) => badge(mark.change, `${mark.score} ${mark.change}`));
    const facts = Object.entries(item.facts).map(([name, value]) =>
      element("div", "", element("dt", "", name.replaceAll("_", " ")), element("dd", "", value)));
    const answers = element("div", "answers", ...shown.map((run) => answerView(item.answers[run], runs[run])));
    if (!single && shown.every((run) => item.answers[run].response)) {
      markDifferences(...answers.querySelectorAll("pre"));
    }
    const header = element(
      "header", "",
      element("h3", "", `Case ${item.id}`, ...badges),
      element("p", "input", item.input),
      element("dl", "facts", ...facts),
    );
    return element("article", "card case", header, answers);
  }

  function searchable(item) {
    const answers = item.answers.flatMap((answer) => [answer.response, answer.error]);
    return (item.text ??= [item.id, item.input, ...Object.values(item.facts), ...answers].join("\n").toLowerCase());
  }

  function show() {
    const [run, score] = [shownRuns().at(-1), part("score").value];
    const query = part("search").value.trim().toLowerCase();
    const groups = Object.fromEntries(buttons.map((button) => [button.value, []]));
    for (const item of cases) {
      if (query && !searchable(item).includes(query)) continue;
      for (const word of new Set(["all", ...wordsOf(item, run, score)])) groups[word]?.push(item);
    }
    for (const button of buttons) {
      button.setAttribute("aria-pressed", button.value === filter);
      button.lastChild.textContent = formatted(groups[button.value].length);
    }
    const found = groups[filter];
    const [from, to] = [page * PAGE, Math.min(found.length, (page + 1) * PAGE)];
    const views = found.slice(from, to).map(caseView);
    part("list").replaceChildren(...(views.length ? views : [element("p", "card empty", "No case matches.")]));
    part("status").textContent = found.length
      ? `${formatted(from + 1)} to ${formatted(to)} of ${formatted(found.length)}`
      : "0 cases";
    previous.disabled = page === 0;
    next.disabled = to === found.length;
    previous.hidden = next.hidden = found.length <= PAGE;
  }

  function restart() {
    page = 0;
    show();
  }

  const occurs = (word) =>
    cases.some((item) => item.answers.some((answer) => answer.marks.some((mark) => mark.change === word)));
  const words = single
    ? ["all", "passed", "failed", "erred"]
    : ["all", "fixed", "broken", ...["higher", "lower", "changed"].filter(occurs), "erred"];
  const buttons = words.map((word) => {
    const button = element("button", "", `${word[0].toUpperCase()}${word.slice(1)} `, element("small", ""));
    Object.assign(button, { type: "button", value: word });
    button.addEventListener("click", () => {
      filter = word;
      restart();
    });
    return button;
  });
  part("filters").append(...buttons);
  for (const name of ["run", "score", "search"]) part(name).addEventListener("input", restart);

  const [previous, next] = section.querySelectorAll("[data-turn]");
  for (const button of [previous, next]) {
    button.addEventListener("click", () => {
      page += Number(button.dataset.turn);
      show();
      section.querySelector("h2").focus();
    });
  }
  show();
})();
