OLD = {"a": 1.0, "b": -0.8, "c": 0.6, "d": -0.5, "e": 0.7, "n": -0.4}


def scoring(weights):
    def score(texts):
        sums = [sum(weights[word[0]] for word in text.split()) for text in texts]
        return [[-each, each] for each in sums]

    return score


old, new = scoring(OLD), scoring(OLD | {"a": 3.0, "c": -0.6})
