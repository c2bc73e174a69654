"""How many English homographs get the right reading.

python -m benchmarks.homographs tests/text/data/homographs_unseen.txt
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from sayso_backend.text.homographs import homographs, readings


def results(path: Path) -> Iterator[tuple[str, bool]]:
    """Each line, and whether its word is read as it says."""
    for line in path.read_text("utf-8").splitlines():
        if not line.startswith("#"):
            label, marked = line.split(" ", 1)
            start, end = marked.index("["), marked.index("]") - 1
            sentence = marked.replace("[", "").replace("]", "")
            noun, verb = readings(sentence[start:end])
            (found,) = (each.sound for each in homographs(sentence) if each.start == start)
            yield line, found == {"noun": noun, "verb": verb}.get(label, label)


if __name__ == "__main__":
    lines = dict(results(Path(sys.argv[1])))
    print(*(line for line, right in lines.items() if not right), sep="\n")
    print(f"{sum(lines.values())} of {len(lines)} are right")
