"use strict";
// The page is plain HTML, not a canvas, so that it supports focus, reflow and any writing system.
// User-supplied text is inserted only as text nodes and attribute values, never as markup.
const data = JSON.parse(document.getElementById("data").textContent);
const isComparison = data.models.length > 1;
const getElement = (id) => document.getElementById(id);

function createElement(spec, attributes, ...children) {
  const [tag, ...classes] = spec.split(".");
  const node = document.createElement(tag);
  node.className = classes.join(" ");
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  return setChildren(node, children);
}

function setChildren(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

const isolateText = (text) => createElement("bdi", null, text);
const formatSigned = (value, digits) => (value < 0 ? "−" : "+") + Math.abs(value).toFixed(digits);
const formatWordValue = (value) => formatSigned(value, Math.abs(value) < 0.095 ? 3 : 2);
const formatPercent = (value) => `${(100 * value).toFixed(1)}%`;
const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const joinNodes = (nodes, separator) => nodes.flatMap((node, i) => (i ? [separator, node] : [node]));
const normalizeText = (text) => text.normalize().toLowerCase().replaceAll("ß", "ss").replaceAll("ς", "σ").replaceAll("’", "'");
const getModelClass = (model) => `m${model % 6}`;
const renderModelName = (model) => createElement(`bdi.${getModelClass(model)}`, null, data.models[model]);

// All UI state is in the URL hash, so every state has a link and a history entry.

let state = {};

function buildHash(changes, baseState = state) {
  const entries = Object.entries({ ...baseState, ...changes }).filter(([, value]) => value != null && value !== "");
  return `#${new URLSearchParams(entries)}`;
}

// Search input sets `replacesHistoryEntry`, to avoid a history entry for every keystroke.
function navigateTo(hash, replacesHistoryEntry = false) {
  const target = location.href.split("#")[0] + hash;
  if (replacesHistoryEntry) location.replace(target);
  else location.assign(target);
  renderPage();
}

const createLink = (changes, ...children) => createElement("a", { href: buildHash(changes) }, children);
const getSelectedPair = () => data.pairs.find((pair) => `${pair.index}` === state.pair) ?? data.pairs[0];

// `choices` are [value, text] pairs. The first is the default. Returns the selected value.
function updateSelect(id, choices, value) {
  const select = getElement(id);
  const serializedChoices = JSON.stringify(choices);
  if (select.dataset.choices !== serializedChoices) setChildren(select, choices.map(([value, text]) => createElement("option", { value }, text)));
  select.dataset.choices = serializedChoices;
  select.selectedIndex = Math.max(0, choices.findIndex((choice) => `${choice[0]}` === `${value}`));
  select.parentElement.hidden = choices.length < 2;
  return select.value;
}

function updateSearchInput(id, value = "") {
  if (getElement(id).value !== value) getElement(id).value = value;
  return normalizeText(value.trim());
}
