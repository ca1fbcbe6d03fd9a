// Renders the table of label transitions, and the texts whose prediction changed.

const INITIAL_TRANSITION_COUNT = 8;
const INITIAL_TEXT_COUNT = 5;
const EMPTY_FILTERS = { outcome: null, finding: null, withLabel: null, transition: null, text: null, count: null };
const getSearchText = (text) => (text.searchText ??= normalizeText(`${text.name} ${text.plain ?? text.words.join("")}`));
const searchTexts = (pair, search) => pair.texts.filter(({ row }) => getSearchText(data.texts[row]).includes(search));

function renderTransitions(pair) {
  const [nameA, nameB] = pair.models.map(renderModelName);
  const hasOutcomes = isComparison && data.hasTruth;
  const header = [...(isComparison ? [nameA, nameB] : ["True label", nameA]), "Texts", ...(hasOutcomes ? ["Broken", "Fixed"] : [])];
  const renderTransitionRow = ([from, to, ...counts], transition) => {
    const [texts, ...outcomes] = counts.map((count) => count.toLocaleString("en"));
    const cells = [isolateText(from), isolateText(to), data.hasTexts ? createLink({ ...EMPTY_FILTERS, transition, target: "texts" }, texts) : texts, ...(hasOutcomes ? outcomes : [])];
    return createElement(`${transition}` === state.transition ? "tr.selected" : "tr", null, cells.map((cell) => createElement("td", null, cell)));
  };
  const visible = state.transitions ? pair.transitions : pair.transitions.slice(0, INITIAL_TRANSITION_COUNT);
  setChildren(getElement("transitions"), createElement("tr", null, header.map((cell) => createElement("th", { scope: "col" }, cell))), visible.map(renderTransitionRow));
  setChildren(
    getElement("more-transitions"),
    visible.length < pair.transitions.length && [createLink({ transitions: "all", target: null }, `Show all ${pair.transitions.length} rows`), ". "],
    hasOutcomes && ["Broken: only ", renderModelName(pair.models[0]), " is right. Fixed: only ", renderModelName(pair.models[1]), " is."],
  );
}

function renderChangedTexts(pair) {
  const collectValues = (values) => new Set(pair.texts.flatMap(values));
  const [outcomes, findingNumbers, labels] = [(entry) => entry.outcome, (entry) => entry.findings, (entry) => entry.labels].map(collectValues);
  outcomes.delete("same");
  const updateFilter = (key, choices) => updateSelect(`select-${key}`, [["", "any"], ...choices], state[key]);
  const outcome = updateFilter("outcome", isComparison && data.hasTruth ? [...outcomes].map((name) => [name, name]) : []);
  const finding = updateFilter("finding", data.findings.filter(({ number }) => findingNumbers.has(number)).map(({ number, subject }) => [number, `${number}. ${subject}`]));
  const withLabel = updateFilter("withLabel", [...data.labels.entries()].filter(([label]) => labels.has(label)));
  const transition = updateFilter("transition", pair.transitions.map(([from, to], index) => [index, `\u2068${from}\u2069 → \u2068${to}\u2069`]));
  const search = updateSearchInput("search-texts", state.text);
  const matching = searchTexts(pair, search).filter(
    (entry) =>
      (finding ? entry.findings.includes(+finding) : entry.outcome !== "same" || search) &&
      (!outcome || entry.outcome === outcome) &&
      (!withLabel || entry.labels.includes(+withLabel)) &&
      (!transition || entry.transition === +transition),
  );
  const visible = matching.slice(0, +state.count || INITIAL_TEXT_COUNT);
  const renderExample = ({ row, label, outcome, findings }) => {
    const findingWords = new Set(data.findings.filter(({ number }) => findings.includes(number)).flatMap(({ words }) => words));
    const isHighlighted = (text, i) => findingWords.has(normalizeText(text.words[i].trim()));
    return renderText(row, label, pair.models, { isHighlighted, outcome: outcome === "same" ? "" : outcome });
  };
  const omittedCount = pair.changeCount - pair.texts.filter(({ outcome }) => outcome !== "same").length;
  const colouredCount = visible.filter(({ row }) => data.texts[row].words).length;
  setChildren(
    getElement("texts-status"),
    `${formatCount(matching.length, "text")}. `,
    omittedCount > 0 && `The page has no room for another ${formatCount(omittedCount, "text")}${isComparison ? ": see changes.csv" : ""}. `,
    colouredCount > 0 && [renderColourLegend(), "Bold words are a finding's. Point at a word, or use the arrow keys, for its value. "],
    colouredCount < visible.length && "Texts with no colours were not explained word by word.",
  );
  setChildren(getElement("changed"), visible.map(renderExample));
  getElement("more-texts").hidden = visible.length === matching.length;
  getElement("more-texts").onclick = () => navigateTo(buildHash({ count: visible.length + 4 * INITIAL_TEXT_COUNT }), true);
}

function renderChanges() {
  const pair = getSelectedPair();
  const [nameA, nameB] = pair.models.map(renderModelName);
  getElement("changes").hidden = !pair.changeCount;
  getElement("texts").hidden = !pair.texts.length;
  const texts = formatCount(pair.changeCount, "text");
  setChildren(getElement("changes-title"), isComparison ? [nameA, " and ", nameB, ` disagree on ${texts}`] : [nameA, ` is wrong on ${texts}`]);
  renderTransitions(pair);
  renderChangedTexts(pair);
}
