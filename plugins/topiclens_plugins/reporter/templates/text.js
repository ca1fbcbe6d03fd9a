// Renders one text, with a column of word values for each model.

const renderLegendSwatch = (signClass, text) => createElement(`span.word.salient.${signClass}`, { style: "--shade:.4" }, text);
const renderColourLegend = () =>
  data.signed
    ? ["A word ", renderLegendSwatch("positive", "raises"), " or ", renderLegendSwatch("negative", "lowers"), " the score. "]
    : "A deeper colour means a larger effect. ";

// A word's value is shown on hover, on a tap, and as the arrow keys move through the text.
function renderColouredText(text, { values, scale }, intensity, isHighlighted, labelName) {
  const readout = createElement("p.muted.readout", { "aria-live": "polite" }, "Effect on the score of ", isolateText(labelName));
  const words = text.words.map((token, i) => {
    const strength = (Math.abs(values[i]) / 100) * intensity;
    const classes = `${values[i] < 0 ? "negative" : "positive"}${strength > 0.3 ? ".salient" : ""}${isHighlighted(text, i) ? ".highlighted" : ""}`;
    const attributes = { style: `--shade:${(0.62 * strength).toFixed(2)}`, onpointerover: () => focusWord(i), onclick: () => focusWord(i) };
    return createElement(`span.word.${classes}`, attributes, token.trimStart());
  });
  let cursor = -1;
  function focusWord(i) {
    words[cursor]?.classList.remove("focused");
    cursor = Math.max(0, Math.min(words.length - 1, i));
    words[cursor].classList.add("focused");
    setChildren(readout, "“", isolateText(words[cursor].textContent), `” adds ${formatWordValue(values[cursor] * scale)} to the score of `, isolateText(labelName));
  }
  function handleKeyDown(event) {
    const forward = getComputedStyle(event.currentTarget).direction === "rtl" ? -1 : 1;
    const step = { ArrowRight: forward, ArrowLeft: -forward }[event.key];
    if (step) {
      event.preventDefault();
      focusWord(cursor + step);
    }
  }
  const tokens = text.words.map((token, i) => [token.slice(0, token.length - token.trimStart().length), words[i]]);
  if ("second" in text) tokens.splice(text.second, 0, createElement("span.second", null, "second text:"));
  return [createElement("p.text", { dir: "auto", tabindex: 0, onkeydown: handleKeyDown }, tokens, text.trunc && " …"), readout];
}

function renderTopicSums({ topics, sums, scalars: [base, output, otherTopicsSum, remainder] }, labelName) {
  const parts = [["with no words", base], ...topics.map((topic, i) => [isolateText(data.topics[topic]), sums[i]])];
  if (Math.abs(otherTopicsSum) >= 5e-4) parts.push(["all further topics", otherTopicsSum]);
  if (remainder) parts.push(["remainder, given to no word", remainder]);
  return createElement(
    "dl.muted",
    null,
    parts.map(([name, value]) => [createElement("dt", null, name), createElement("dd", null, formatSigned(value, 3))]),
    createElement("dt.total", null, "score of ", isolateText(labelName)),
    createElement("dd.total", null, `${+output.toPrecision(3)}`),
  );
}

function renderText(row, label, models, { isHighlighted = () => false, outcome = "", byTopic = false }) {
  const text = data.texts[row];
  const modelValues = models.map((model) => data.values[`${row} ${label} ${model}`]);
  const renderHeading = (model) => createElement("h4", null, renderModelName(model), text.pred[model] && createElement("span", null, " says ", isolateText(text.pred[model])));
  const renderColumn = (model, columnIndex) => {
    // `peak` is relative to each model's mean absolute value, so the columns are comparable.
    const intensity = modelValues[columnIndex].peak / Math.max(...modelValues.map(({ peak }) => peak));
    const words = renderColouredText(text, modelValues[columnIndex], intensity, isHighlighted, data.labels[label]);
    return createElement("div", null, renderHeading(model), words, byTopic && renderTopicSums(modelValues[columnIndex], data.labels[label]));
  };
  return createElement(
    "article.example",
    null,
    createElement("p.muted", null, isolateText(text.name), text.truth && [" · true label: ", isolateText(text.truth)], outcome && createElement(`span.tag.${outcome}`, null, outcome)),
    text.words
      ? createElement("div.columns", null, models.map(renderColumn))
      : [createElement("p.text", { dir: "auto" }, text.plain, text.trunc && " …"), createElement("div.columns", null, models.map(renderHeading))],
  );
}
