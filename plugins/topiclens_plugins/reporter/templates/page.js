// The URL hash determines what is rendered. The controls only modify the hash.

let renderedHash = null;

function renderPage() {
  if (renderedHash === location.hash) return;
  renderedHash = location.hash;
  state = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const focusedId = document.activeElement?.id;
  const buildPairChoice = ({ index, models }) => [index, models.map((model) => data.models[model]).join(" and ")];
  updateSelect("select-pair", data.pairs.map(buildPairChoice), state.pair);
  renderChanges();
  if (data.views.length) renderTopics();
  if (focusedId) getElement(focusedId)?.focus({ preventScroll: true });
}

function scrollToTarget() {
  const hasFilter = Object.keys(EMPTY_FILTERS).some((key) => key in state);
  const target = getElement(state.target ?? (state.topic ? `topic-${state.topic}` : hasFilter ? "texts" : ""));
  target?.closest("details")?.setAttribute("open", "");
  target?.scrollIntoView({ block: "start" });
  target?.focus({ preventScroll: true });
}

for (const select of document.querySelectorAll("select")) {
  const key = select.id.replace("select-", "");
  const clearedFilters = key === "pair" ? EMPTY_FILTERS : { count: null };
  select.addEventListener("change", () => navigateTo(buildHash({ ...clearedFilters, [key]: select.value, target: null })));
}
for (const [id, key] of [["search", "query"], ["search-texts", "text"]]) {
  getElement(id)?.addEventListener("input", (event) => navigateTo(buildHash({ [key]: event.target.value, target: null }), key in state));
}
// In a notebook's iframe, a link's default action would load the notebook itself.
document.addEventListener("click", (event) => {
  const anchor = event.target.closest("a[href^='#']");
  if (anchor && !(event.ctrlKey || event.metaKey || event.shiftKey)) {
    event.preventDefault();
    navigateTo(anchor.getAttribute("href"));
    if (state.target) scrollToTarget();
  }
});
getElement("rows")?.addEventListener("keydown", (event) => {
  const row = event.target.closest("#rows > li");
  const nextRow = { ArrowDown: row.nextElementSibling, ArrowUp: row.previousElementSibling }[event.key];
  if (event.key === "Escape" && state.topic) {
    row.firstChild.focus();
    navigateTo(buildHash({ topic: null, word: null, target: null }));
  }
  if (nextRow && event.target === row.firstChild) {
    event.preventDefault();
    nextRow.firstChild.focus();
  }
});
window.addEventListener("hashchange", renderPage);
renderPage();
scrollToTarget();
