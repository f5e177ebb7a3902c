// Marks how texts differ. markDifferences(a, b, ...) rewrites elements that hold plain text;
// the <pre> elements inside any [data-diff] are marked when the page loads.
"use strict";

const markDifferences = (() => {
  // Scripts written without spaces are compared a character at a time.
  const UNSPACED = String.raw`[\p{scx=Han}\p{scx=Hiragana}\p{scx=Katakana}\p{sc=Thai}\p{sc=Lao}\p{sc=Khmer}\p{sc=Myanmar}]`;
  const WORDS = new RegExp(String.raw`${UNSPACED}\p{M}*|(?:(?!${UNSPACED})[\p{L}\p{M}\p{N}_])+|[^]`, "gu");
  const SENTENCES = /[^.!?。！？\n]+[.!?。！？\n]*|[.!?。！？\n]+/g;
  const INVISIBLE = /^[\s\p{Cc}\p{Cf}]+$/u;
  const SIGNS = { "\n": "↵", "\r": "␍", "\t": "→", " ": "·" };
  const MAX_EDITS = 2000;

  // Which tokens of each side the shortest edit script touches (Myers, 1986); null past MAX_EDITS.
  function changedTokens(a, b) {
    const rounds = []; // after d edits, how far into `a` each diagonal x - y = -d, -d + 2, ..., d has come
    const cameFromAbove = (last, at) => at === 0 || (at < last.length && last[at - 1] < last[at]);
    for (let edits = 0; edits <= MAX_EDITS; edits++) {
      const last = rounds.at(-1) ?? [0];
      const reach = new Int32Array(edits + 1);
      for (let at = 0; at <= edits; at++) {
        let x = cameFromAbove(last, at) ? last[at] : last[at - 1] + 1;
        let y = x - (2 * at - edits);
        while (x < a.length && y < b.length && a[x] === b[y]) x++, y++;
        reach[at] = x;
        if (x >= a.length && y >= b.length) return traceBack(at);
      }
      rounds.push(reach);
    }
    return null;

    function traceBack(at) {
      const [inA, inB] = [new Uint8Array(a.length), new Uint8Array(b.length)];
      for (let edits = rounds.length - 1; edits >= 0; edits--) {
        const reach = rounds[edits];
        if (cameFromAbove(reach, at)) inB[reach[at] - (2 * at - edits)] = 1;
        else inA[reach[--at]] = 1;
      }
      return [inA, inB];
    }
  }

  // A change of white space alone is invisible, so the style sheet shows these signs in its place.
  function mark(tag, text) {
    const made = document.createElement(tag);
    made.append(text);
    if (INVISIBLE.test(text)) made.dataset.signs = [...text.slice(0, 20)].map((each) => SIGNS[each] ?? "▯").join("");
    return made;
  }

  function paint(element, tokens, changed, tag) {
    // A space between two changed words belongs to the change.
    const marked = (at) => Boolean(changed[at] || (changed[at - 1] && changed[at + 1] && tokens[at] === " "));
    element.replaceChildren();
    for (let from = 0, to = 0; from < tokens.length; from = to) {
      while (to < tokens.length && marked(to) === marked(from)) to++;
      const text = tokens.slice(from, to).join("");
      element.append(marked(from) ? mark(tag, text) : text);
    }
  }

  // The first text is marked wherever any of the others lacks a part of it.
  return (before, ...others) => {
    for (const pattern of [WORDS, SENTENCES, /[^]+/g]) {
      const [a, ...rest] = [before, ...others].map((element) => element.textContent.match(pattern) ?? []);
      const changes = rest.map((b) => changedTokens(a, b));
      if (changes.every(Boolean)) {
        paint(before, a, a.map((_, at) => changes.some(([inA]) => inA[at])), "del");
        others.forEach((other, at) => paint(other, rest[at], changes[at][1], "ins"));
        return;
      }
    }
  };
})();

// Scrolls a box of text, and not the page, to its first difference.
function revealDifference(box) {
  const first = box.querySelector("del, ins");
  if (first) box.scrollTop += first.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 3;
}

for (const group of document.querySelectorAll("[data-diff]")) {
  const boxes = group.querySelectorAll("pre");
  markDifferences(...boxes);
  boxes.forEach(revealDifference);
}
