"use strict";
// Puts a user's text on a page, and prepares it for searching.

function element(tag, className, ...children) {
  const node = document.createElement(tag);
  node.className = className;
  node.append(...children); // strings become text nodes, never markup
  return node;
}

// Cuts the characters from `start` to `end` wherever one of the ranges starts or ends.
// `characters` is an array, since offsets count code points and JavaScript's strings do not.
function pieces(characters, start, end, ranges) {
  const inside = ranges.flatMap((range) => [range.start, range.end]).filter((cut) => start < cut && cut < end);
  const cuts = [...new Set([start, ...inside, end])].sort((a, b) => a - b);
  return cuts.slice(1).map((to, index) => ({
    text: characters.slice(cuts[index], to).join(""),
    isIn: (range) => range.start <= cuts[index] && to <= range.end,
  }));
}

// These letters have no decomposition in Unicode, but are typed as the plain ones.
const PLAIN_LETTERS = { ł: "l", ø: "o", đ: "d", ı: "i", ß: "ss", æ: "ae", œ: "oe", ς: "σ", "’": "'" };

// Removes what a search ignores: letter case, accents and the amount of white space.
function folded(text) {
  const bare = text.normalize("NFKD").toLowerCase().replace(/(?=\p{Mark})\p{Diacritic}/gu, "");
  return bare.replace(/\P{ASCII}/gu, (letter) => PLAIN_LETTERS[letter] ?? letter).replace(/\s+/g, " ");
}

