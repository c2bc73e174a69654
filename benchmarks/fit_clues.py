"""Fit the weights in text/homographs/clues.txt, which tell verbs from nouns and adjectives.

    python -m benchmarks.fit_clues NLTK_DATA/corpora

It learns from NLTK's copy of the Manually Annotated Sub-Corpus (American National Corpus), by logistic
regression over every word that is used both ways. Every tenth text is kept back, to report the accuracy.
"""

import re
import sys
from collections import Counter
from pathlib import Path

import numpy as np

from sayso_backend.text.homographs import grammar

IS_VERB = dict.fromkeys(("VB", "VBP", "VBZ"), True) | dict.fromkeys(("NN", "NNS", "JJ", "RB"), False)
LEAST_COUNT, LEAST_WEIGHT = 10, 0.3
SMOOTHING = 1.5  # the penalty on a weight's square
HEADER = "# What each clue adds to a word's log-odds of being a verb. Made by benchmarks/fit_clues.py.\n"


def sentences(corpora: Path):
    """Whether it is kept back, and each token with whether it is a verb; None if that is not in question."""
    for number, path in enumerate(sorted((corpora / "masc_tagged").glob("*/*.txt"))):
        text = re.sub(r"_\S+ (n't|['’]\w{1,2})_\S+", r"\1_", path.read_text("utf-8", "replace"))
        for sentence in re.split(r"(?<=_\.)\s+|\n\n", text):
            tokens = []
            for word, _, tag in (each.rpartition("_") for each in sentence.split()):
                parts = grammar.TOKEN.findall(word.replace("--", "—"))
                tokens += [(part, IS_VERB.get(tag) if len(parts) == 1 else None) for part in parts]
            yield number % 10 == 0, tokens


def examples(corpora: Path):
    """Whether it is kept back, whether it is a verb, the word's own log-odds, and its clues."""
    tagged = list(sentences(corpora))
    counts = Counter((word.lower(), is_verb) for _, tokens in tagged for word, is_verb in tokens)
    for kept_back, tokens in tagged:
        kinds = grammar.kinds_of([word for word, _ in tokens])
        for index, (word, is_verb) in enumerate(tokens):
            verbs, others = counts[word.lower(), True], counts[word.lower(), False]
            if is_verb is not None and verbs and others and kinds[index] in grammar.OPEN_KINDS:
                odds = np.log((verbs - is_verb + 0.5) / (others - (not is_verb) + 0.5))
                yield kept_back, is_verb, odds, list(grammar.clues(word, kinds, index))


def main(corpora: Path) -> None:
    kept_back, is_verb, odds, clues = zip(*examples(corpora), strict=True)
    kept_back, is_verb, odds = map(np.array, (kept_back, is_verb, odds))
    counts = Counter(clue for each in clues for clue in each)
    names = sorted(clue for clue, count in counts.items() if count >= LEAST_COUNT)
    ids = {name: number for number, name in enumerate(names)}
    rows, columns = np.array(
        [(n, ids[clue]) for n, each in enumerate(clues) for clue in each if clue in ids]
    ).T

    def scores(weights):
        return odds + np.bincount(rows, weights[columns], len(odds))

    weights, in_use = np.zeros(len(names)), np.ones(len(names), bool)
    for _ in range(3):  # each round drops the clues that matter little, and lets the others make up for them
        step = weights * 0
        for _ in range(150):
            p = 1 / (1 + np.exp(-scores(weights)))
            slope = np.bincount(columns, ((is_verb - p) * ~kept_back)[rows]) - SMOOTHING * weights
            curve = np.bincount(columns, (p * (1 - p))[rows]) + SMOOTHING
            step = 0.8 * step + 0.05 * slope / curve
            weights = (weights + step) * in_use
        in_use = np.abs(weights) >= LEAST_WEIGHT
    weights = np.round(weights * in_use, 1)
    for name, found in (("the word alone", odds), ("with the clues", scores(weights))):
        print(f"{name}: {((found > 0) == is_verb)[kept_back].mean():.1%} of {kept_back.sum()}")
    lines = (f"{weight:+.1f} {name}\n" for name, weight in zip(names, weights, strict=True) if weight)
    Path(grammar.__file__).with_name("clues.txt").write_text(HEADER + "".join(lines), "utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
