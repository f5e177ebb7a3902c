// Draws one case of comparison.html, with the answers of some runs side by side.
"use strict";

const caseView = (() => {
  const TONES = {
    passed: "good", fixed: "good", higher: "good",
    failed: "bad", broken: "bad", lower: "bad",
    erred: "warn", "cut off": "warn", changed: "accent", scored: "quiet",
  };

  function element(tag, className, ...children) {
    const made = document.createElement(tag);
    if (className) made.className = className;
    made.append(...children); // a string becomes text, never markup
    return made;
  }

  // Someone's own text, which may run from right to left.
  const text = (tag, className, content) => Object.assign(element(tag, className, content), { dir: "auto" });
  const badge = (word, label = word) => element("span", `badge ${TONES[word]}`, text("bdi", "", label));

  function textOrTurns(tag, className, content) {
    if (typeof content === "string") return text(tag, `${className} said`, content);
    const turns = content.map((turn) => element("li", "", text("span", "role", turn.role), text("p", "said", turn.text)));
    return element(tag, className, element("ol", "turns", ...turns));
  }

  function facts(pairs = []) {
    const views = pairs.map(([name, value]) => element("div", "", text("dt", "", name), textOrTurns("dd", "long", value)));
    return views.length ? [element("dl", "facts", ...views)] : [];
  }

  function answerView(answer, run, scores) {
    const marks = answer.scores.map((score, at) => badge(score.outcome, `${scores[at].name}: ${score.text}`));
    const reasons = answer.scores.flatMap((score, at) =>
      score.reason && score.reason !== answer.error ? [[scores[at].name, score.reason]] : []);
    return element(
      "div", "answer",
      text("h4", "", run),
      ...facts(answer.facts),
      text("pre", "long", answer.response),
      ...(answer.error ? [text("p", "notice warn", answer.error)] : []),
      element("div", "marks", ...marks, ...(answer.cut_off ? [badge("cut off")] : [])),
      ...facts(reasons),
    );
  }

  // A run that gave no answer differs from no other.
  function markAnswers(answers) {
    const [baseline, ...others] = answers.querySelectorAll("pre");
    if (baseline.textContent) markDifferences(baseline, ...others.filter((other) => other.textContent));
  }

  // `shown` holds the places of the runs, the baseline's first. `changes` are [word, label] pairs.
  return (item, { runs, scores, shown, changes, address }) => {
    const answers = element("div", "answers", ...shown.map((run) => answerView(item.answers[run], runs[run], scores)));
    markAnswers(answers);
    const link = Object.assign(element("a", "", "Case ", text("bdi", "", item.title)), { href: address });
    const more = Object.assign(element("button", "more", "Show in full"), { type: "button", hidden: true });
    const header = element(
      "header", "",
      element("h3", "", link, ...changes.map((change) => badge(...change)), more),
      ...(item.input.length ? [textOrTurns("div", "input long", item.input)] : []),
      ...facts(item.facts),
    );
    const view = element("article", "card case", header, answers);
    more.addEventListener("click", () => {
      more.textContent = view.classList.toggle("open") ? "Show less" : "Show in full";
    });
    return view;
  };
})();
