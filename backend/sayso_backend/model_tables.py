"""The forms in which `sayso models` prints."""

from collections.abc import Sequence

from sayso_backend.store.overview import Overview
from sayso_common.tables import print_fitted, print_table, size


def print_rows(models: Sequence[Overview]) -> None:
    """For programs, which rely on these columns."""
    rows = (
        [each.name, each.task, each.level, "yes" if each.installed else "no", each.license] for each in models
    )
    print_table(["MODEL", "TASK", "LEVEL", "DOWNLOADED", "LICENCE"], rows)


def print_for_people(models: Sequence[Overview], left_out: int) -> None:
    ordered = sorted(models, key=lambda each: (not each.installed, each.task))
    print_fitted(["  MODEL", "TASK", "LANGS", "SIZE", "WER", "LEVEL", "LICENCE"], map(_row, ordered))
    print("\n* Installed, with its size on disk. Other sizes are of the download.")
    print("WER is the share of words that come out wrong. Verified models have been")
    print("checked on their trained weights, and matched ones on random weights only.")
    if advice := [(each.name, each.recommended_for or "") for each in ordered if each.recommended_for]:
        print()
        print_fitted(["RECOMMENDED", "FOR"], advice)
    if left_out:
        print(f"\n`sayso models --all` shows {left_out} more. `sayso pull MODEL` installs one.")


def _row(model: Overview) -> list[str]:
    count = model.installed_bytes if model.installed else model.download_bytes
    return [
        f"{'*' if model.installed else ' '} {model.name}",
        model.task,
        ",".join(model.languages) if len(model.languages) <= 3 else str(len(model.languages)),
        size(count) if count else "",
        "" if model.word_error_rate is None else f"{model.word_error_rate:.1%}",
        model.level,
        "non-commercial" if "non-commercial" in model.license else model.license,
    ]
