"""Compare two scikit-learn pipelines on a few model-written reviews."""

from pathlib import Path

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline

import topiclens

example_directory = Path(__file__).parent
texts = (example_directory / "reviews.txt").read_text(encoding="utf-8").splitlines()
labels = ["good", "bad"] * 4
models = {
    "logistic": make_pipeline(CountVectorizer(), LogisticRegression()).fit(texts, labels),
    "bayes": make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, labels),
}

result = topiclens.compare(texts, models, topics=example_directory / "topics.toml", label="good")
print(result.table("differences"))
print(result.local(0, model="bayes").topics)
