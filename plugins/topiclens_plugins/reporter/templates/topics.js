// Renders the topic chart, and each topic's words and example texts.

const INITIAL_ROW_COUNT = 15;
const hasDirection = !isComparison && data.signed;
const formatEstimate = (value) => (isComparison ? formatSigned(100 * value, 2) : formatPercent(value));
const SORT_ORDERS = {
  findings: [isComparison ? "Findings first" : "Importance", () => 0],
  ...(isComparison && {
    difference: ["Difference", (x, y) => Math.abs(y.estimate[0]) - Math.abs(x.estimate[0])],
    importance: ["Importance", (x, y) => y.share[0] + y.share[1] - x.share[0] - x.share[1]],
  }),
  lift: ["Importance for its size", (x, y) => Math.max(...y.lift) - Math.max(...x.lift)],
  name: ["Name", (x, y) => data.topics[x.topic].localeCompare(data.topics[y.topic], "en", { numeric: true })],
};
let view;
const getSpelling = (word) => view.words[word][0];
const renderLabelName = () => isolateText(data.labels[view.label]);

function selectView() {
  let views = data.views.filter(({ pair }) => pair === getSelectedPair().index);
  if (!views.length) views = data.views;
  for (const [key, names] of [["group", data.groups], ["label", data.labels]]) {
    const choices = [...new Set(views.map((candidate) => candidate[key]))].map((index) => [index, names[index]]);
    const selectedIndex = +updateSelect(`select-${key}`, choices, state[key]);
    views = views.filter((candidate) => candidate[key] === selectedIndex);
  }
  return views[0];
}

// Bar chart

// For one model, returns the negative and the positive part of the importance in `row`.
const splitByDirection = (row) => [-1, 1].map((side) => (row.estimate[0] * (side + row.direction[0])) / 2);

function buildScale(rows) {
  // Cap the axis, so that one outlier interval does not compress every bar.
  const maxBound = Math.max(...rows.flatMap(({ estimate }) => estimate.slice(1, 3).map(Math.abs)));
  const maxEstimate = Math.max(...rows.map(({ estimate }) => Math.abs(estimate[0])));
  const max = Math.max(1e-4, hasDirection ? Math.max(...rows.flatMap(splitByDirection).map(Math.abs)) : Math.min(maxBound, 2.5 * maxEstimate));
  const min = isComparison || hasDirection ? -max : 0;
  const getPosition = (value) => (100 * (Math.min(max, Math.max(min, value)) - min)) / (max - min);
  const power = 10 ** Math.floor(Math.log10((max - min) / 5));
  const step = power * [1, 2, 5, 10].find((factor) => (max - min) / (factor * power) <= 6);
  const ticks = [];
  for (let i = Math.ceil(min / step); i * step <= max; i++) ticks.push(i * step);
  return { getPosition, ticks, min, max };
}

function renderSegment(spec, scale, from, to) {
  const [low, high] = [Math.min(from, to), Math.max(from, to)];
  const breaks = [[low < scale.min, scale.min], [high > scale.max, scale.max]].filter(([isClipped]) => isClipped);
  return [
    createElement(spec, { style: `left:${scale.getPosition(low)}%;width:${scale.getPosition(high) - scale.getPosition(low)}%` }),
    breaks.map(([, end]) => createElement("i.break", { style: `left:${3 + 0.94 * scale.getPosition(end)}%` })),
  ];
}

function renderAxis(scale) {
  const formatTick = (value) => `${+(100 * (isComparison ? value : Math.abs(value))).toPrecision(3)}${isComparison ? "" : "%"}`.replace("-", "−");
  const ticks = scale.ticks.map((value) => createElement("i.tick", { style: `left:${scale.getPosition(value)}%` }, formatTick(value)));
  const sides = isComparison
    ? [["← ", renderModelName(view.models[1]), " leans more"], [renderModelName(view.models[0]), " leans more →"]]
    : hasDirection && [["← lowers ", renderLabelName()], ["raises ", renderLabelName(), " →"]];
  setChildren(
    getElement("axis"),
    createElement("span", null, "Topic and words"),
    createElement("div", null, sides && createElement("div.sides", null, sides.map((side) => createElement("span", null, side))), createElement("span.track", null, ticks)),
    createElement("span.number", null, isComparison ? "Points" : "Importance"),
  );
}

function renderBar(row, scale) {
  const [value, low, high] = row.estimate;
  if (hasDirection) {
    const [lowers, raises] = splitByDirection(row);
    const description = `${formatPercent(-lowers)} lowers the score and ${formatPercent(raises)} raises it`;
    const bars = [renderSegment("i.bar.lowers.left", scale, lowers, 0), renderSegment("i.bar.raises", scale, 0, raises)];
    return createElement("span.track", { role: "img", "aria-label": description }, bars, renderSegment("i.zero", scale, 0, 0));
  }
  return createElement(
    "span.track",
    { role: "img", "aria-label": `95% interval ${formatEstimate(low)} to ${formatEstimate(high)}` },
    renderSegment(value < 0 ? `i.bar.left.${getModelClass(view.models[1])}` : `i.bar.${getModelClass(view.models[0])}`, scale, 0, value),
    renderSegment("i.zero", scale, 0, 0),
    renderSegment("i.interval", scale, low, high),
  );
}

function renderRow(row, scale, matchedWords) {
  const isOpen = `${row.topic}` === state.topic;
  const button = createElement(
    `button.line${row.finding ? ".is-finding" : ""}${isComparison ? "" : ".single-model"}`,
    { id: `topic-${row.topic}`, "aria-expanded": isOpen, onclick: () => navigateTo(buildHash({ topic: isOpen ? null : row.topic, word: null, target: null })) },
    createElement(
      "span.name",
      null,
      isolateText(data.topics[row.topic]),
      row.finding && createElement("span.tag.strong", null, "finding"),
      row.hasLowSupport && createElement("span.tag", null, "unsure"),
      createElement("small", null, joinNodes((matchedWords.length ? matchedWords : row.drivingWords.map(getSpelling)).slice(0, 5).map(isolateText), " · ")),
    ),
    renderBar(row, scale),
    createElement("span.number", null, formatEstimate(row.estimate[0])),
  );
  return createElement("li", null, button, isOpen && renderDetail(row));
}

function searchTopicWords(topic, search, extraWords = []) {
  const words = new Set([...(data.vocabulary[topic]?.split("\n") ?? []), ...extraWords]);
  const matchedWords = search ? [...words].filter((word) => normalizeText(word).includes(search)) : [];
  return matchedWords.sort((x, y) => (normalizeText(y) === search) - (normalizeText(x) === search));
}

// Lists the findings, changed texts and omitted topics that match `search`.
function renderOtherMatches(search, hasRows) {
  const matchesSearch = ({ headline, words }) => [headline, ...words].some((text) => normalizeText(text).includes(search));
  const findings = data.findings.filter(matchesSearch).slice(0, 5);
  const texts = searchTexts(getSelectedPair(), search).length;
  const chartTopics = new Set(view.rows.map(({ topic }) => `${topic}`));
  const omittedTopics = Object.keys(data.vocabulary).filter((topic) => !chartTopics.has(topic) && searchTopicWords(topic, search).length);
  const locations = [
    ...findings.map(({ number }) => createLink({ target: `finding-${number}` }, `finding ${number}`)),
    texts > 0 && createLink({ ...EMPTY_FILTERS, text: state.query, target: "texts" }, `${formatCount(texts, "text")} above`),
    ...omittedTopics.slice(0, 5).map((topic) => ["the topic “", isolateText(data.topics[topic]), "”, which is not in this chart"]),
  ].filter(Boolean);
  return locations.length ? [hasRows ? "Also in " : "Found in ", joinNodes(locations, ", "), "."] : !hasRows && "Nothing matches.";
}

function renderChart() {
  const search = updateSearchInput("search", state.query);
  const order = updateSelect("select-sort", Object.entries(SORT_ORDERS).map(([key, [name]]) => [key, name]), state.sort);
  const matchedWords = new Map(view.rows.map((row) => [row, search ? searchTopicWords(row.topic, search, [row.drivingWords, ...row.words].flat().map(getSpelling)) : []]));
  const matching = view.rows.filter((row) => matchedWords.get(row).length || normalizeText(data.topics[row.topic]).includes(search)).sort(SORT_ORDERS[order][1]);
  const visible = matching.filter((row, i) => state.all || i < INITIAL_ROW_COUNT || `${row.topic}` === state.topic);
  // For one model, (other) is unranked and can far exceed the topics, so the scale excludes it.
  const scale = buildScale(view.rows.filter((row, i) => isComparison || !i || row.topic < data.topics.length - 1));
  renderAxis(scale);
  setChildren(getElement("rows"), visible.map((row) => renderRow(row, scale, matchedWords.get(row))));
  setChildren(getElement("other-matches"), search && renderOtherMatches(search, matching.length > 0));
  const showAllTopics = () => {
    navigateTo(buildHash({ all: "topics", target: null }));
    getElement(`topic-${matching[INITIAL_ROW_COUNT].topic}`).focus();
  };
  setChildren(
    getElement("more"),
    visible.length < matching.length
      ? createElement("button", { onclick: showAllTopics }, `Show all ${matching.length} topics`)
      : createElement("span.muted", null, view.omittedRowCount > 0 && `Another ${view.omittedRowCount} topics are in the CSV files.`),
  );
}

// Topic detail

// `key` is the hash parameter of the selected word. `name` makes element ids unique across lists.
function renderChips(key, name, words, formatMeans, isStrong = () => false) {
  const renderChip = (word) => {
    const [text, count, means, [example]] = view.words[word];
    const onclick = () => {
      navigateTo(buildHash({ [key]: word, target: null }));
      getElement(`selected-${key}`).scrollIntoView({ block: "nearest" });
    };
    const button = { id: `${name}-${word}`, onclick, "aria-pressed": `${word}` === state[key] };
    const [tag, attributes] = example === undefined ? ["span", null] : ["button", button];
    return createElement(`${tag}.chip${isStrong(word) ? ".strong" : ""}`, attributes, isolateText(text), createElement("small", null, formatMeans(means), ` ×${count}`));
  };
  return createElement("div.chips", null, words.map(renderChip));
}

function renderSelectedWord(key) {
  const row = Object.hasOwn(view.words, state[key]) ? view.words[state[key]][3][0] : undefined;
  const isHighlighted = (text, i) => `${text.ids[i]}` === state[key];
  return createElement("div.selected", { id: `selected-${key}` }, row !== undefined && renderText(row, view.label, view.models, { isHighlighted, byTopic: true }));
}

const renderMeans = (means) => joinNodes(means.map((mean, side) => createElement(`span.${getModelClass(view.models[side])}`, null, formatWordValue(mean))), " / ");
const renderMeansLegend = () => [
  "What each word adds on average to the score of ",
  renderLabelName(),
  " in ",
  joinNodes(view.models.map(renderModelName), " / "),
  ", and how often it occurs.",
  data.hasTexts && " Choose a word to see it in a text.",
];

function renderDetail(row) {
  const [value, low, high] = row.estimate;
  const interval = `${formatEstimate(value)}${isComparison ? " points" : ""}, with a 95% interval from ${formatEstimate(low)} to ${formatEstimate(high)}.`;
  const renderColumn = (model, side) => {
    const directionSentence = data.signed && [` ${Math.round(50 * (1 + row.direction[side]))}% of its effect raises the score of `, renderLabelName(), ", and the rest lowers it."];
    return createElement(
      "div",
      null,
      createElement("h3", null, "Top words for ", renderModelName(model)),
      createElement("p.muted", null, `${formatPercent(row.share[side])} importance: ${row.lift[side].toFixed(1)} times what the topic would get if all words counted alike.`, directionSentence),
      renderChips("word", `top-${side}`, row.words[side], (means) => formatWordValue(means[side])),
    );
  };
  const isHighlighted = (text, i) => text.topic[i] === row.topic;
  return createElement(
    "div.detail",
    null,
    (row.finding ?? []).map((sentence) => createElement("p", null, sentence)),
    createElement(
      "p.muted",
      null,
      isComparison ? `The bar shows the difference in importance: ${interval}` : `Its importance is ${interval}`,
      row.hasLowSupport && " It is marked unsure because it rests on few words or texts, so the interval may be too narrow.",
    ),
    isComparison && createElement("h3", null, "Words behind the difference"),
    createElement("p.muted", null, renderMeansLegend()),
    isComparison && renderChips("word", "driving", row.drivingWords, renderMeans),
    createElement("div.columns", null, view.models.map(renderColumn)),
    renderSelectedWord("word"),
    row.examples.length > 0 && [
      createElement("h3", null, "Texts that show it best"),
      createElement("p.muted", null, renderColourLegend(), "Those of this topic are bold."),
      row.examples.map((text) => renderText(text, view.label, view.models, { isHighlighted, byTopic: true })),
    ],
  );
}

function renderDifferentWords() {
  const significanceByWord = new Map(view.differentWords);
  getElement("words").hidden = !significanceByWord.size;
  setChildren(
    getElement("different-words"),
    createElement("p.muted", null, view.heading, ". ", renderMeansLegend(), [...significanceByWord.values()].some(Boolean) ? " Those in bold are a finding's." : " None of these is a finding."),
    renderChips("differentWord", "different", [...significanceByWord.keys()], renderMeans, (word) => significanceByWord.get(word)),
    renderSelectedWord("differentWord"),
  );
}

function renderTopics() {
  view = selectView();
  if (data.hasPerViewHeadline) setChildren(getElement("verdict"), view.topTopicsSentence);
  setChildren(getElement("view"), view.heading);
  setChildren(getElement("overview"), [!data.hasPerViewHeadline && view.topTopicsSentence, ...view.overview].filter(Boolean).join(" "));
  renderChart();
  renderDifferentWords();
}
