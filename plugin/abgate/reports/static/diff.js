// Marks how two texts differ. markDifferences(a, b) rewrites two elements that hold plain text;
// the two <pre> elements inside any [data-diff] are marked when the page loads.
"use strict";

const markDifferences = (() => {
  // Scripts written without spaces are compared a character at a time.
  const WORDS = /[\p{sc=Han}\p{sc=Hiragana}\p{sc=Katakana}]|[\p{L}\p{M}\p{N}_]+|\s+|[^]/gu;
  const SENTENCES = /[^.!?\n]+[.!?\n]*|[.!?\n]+/g;
  const LARGEST_TABLE = 4e6;

  // Which tokens of each side are outside a longest common subsequence; null if that is too costly.
  function changedTokens(a, b) {
    let start = 0;
    let [endA, endB] = [a.length, b.length];
    while (start < endA && start < endB && a[start] === b[start]) start++;
    while (endA > start && endB > start && a[endA - 1] === b[endB - 1]) endA--, endB--;
    const width = endB - start + 1;
    const size = (endA - start + 1) * width;
    if (size > LARGEST_TABLE) return null;

    const common = new Uint16Array(size);
    const cell = (i, j) => (i - start) * width + j - start;
    for (let i = endA - 1; i >= start; i--) {
      for (let j = endB - 1, at = cell(i, j); j >= start; j--, at--) {
        common[at] = a[i] === b[j] ? common[at + width + 1] + 1 : Math.max(common[at + width], common[at + 1]);
      }
    }
    const inA = new Uint8Array(a.length).fill(1, start, endA);
    const inB = new Uint8Array(b.length).fill(1, start, endB);
    for (let i = start, j = start; i < endA && j < endB; ) {
      if (a[i] === b[j]) inA[i++] = inB[j++] = 0;
      else if (common[cell(i + 1, j)] >= common[cell(i, j + 1)]) i++;
      else j++;
    }
    return [inA, inB];
  }

  function paint(element, tokens, changed, tag) {
    // A space between two changed words belongs to the change.
    const marked = (at) => Boolean(changed[at] || (changed[at - 1] && changed[at + 1] && tokens[at] === " "));
    element.replaceChildren();
    for (let from = 0, to = 0; from < tokens.length; from = to) {
      while (to < tokens.length && marked(to) === marked(from)) to++;
      const parent = marked(from) ? element.appendChild(document.createElement(tag)) : element;
      parent.append(tokens.slice(from, to).join(""));
    }
  }

  return (before, after) => {
    for (const pattern of [WORDS, SENTENCES, /[^]+/g]) {
      const [a, b] = [before, after].map((element) => element.textContent.match(pattern) ?? []);
      const changed = changedTokens(a, b);
      if (changed) {
        paint(before, a, changed[0], "del");
        paint(after, b, changed[1], "ins");
        return;
      }
    }
  };
})();

for (const pair of document.querySelectorAll("[data-diff]")) markDifferences(...pair.querySelectorAll("pre"));
