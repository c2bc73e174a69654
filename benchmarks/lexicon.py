"""How many words get the same phonemes from Sayso as from misaki, the front end of Kokoro's maker.

    python -m benchmarks.lexicon SENTENCES.txt [en-gb]

The file has a sentence on each line. This needs `misaki[en]` and spaCy's en_core_web_sm.
"""

import re
import sys
from collections import Counter
from difflib import SequenceMatcher
from pathlib import Path

from misaki.en import G2P
from misaki.espeak import EspeakFallback

from sayso_backend.models.kokoro.phonemes import pronounce


def words(phonemes: str) -> list[str]:
    return re.findall(r"[^\s;:,.!?—…\"“”()]+", phonemes)


def main(path: str, language: str = "en-us") -> None:
    british = language == "en-gb"
    maker = G2P(british=british, fallback=EspeakFallback(british))
    total, differences = 0, Counter()
    for sentence in Path(path).read_text("utf-8").splitlines():
        theirs, ours = words(maker(sentence)[0]), words(pronounce(sentence, language))
        total += len(theirs)
        for change, a, b, c, d in SequenceMatcher(None, theirs, ours, autojunk=False).get_opcodes():
            if change != "equal":
                differences[" ".join(theirs[a:b]), " ".join(ours[c:d])] += max(b - a, 1)
    for (theirs, ours), count in differences.most_common():
        print(f"{count} {theirs} -> {ours}")
    print(f"{1 - differences.total() / total:.2%} of {total} words agree")


if __name__ == "__main__":
    main(*sys.argv[1:])
