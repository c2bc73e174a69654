"""Cleaning that holds for every language: invisible characters, typography and emoji."""

import unicodedata

from sayso_backend.text.rules import rules

# Ranges for character classes. UNSPACED is the scripts written without spaces: Thai, Lao, Burmese, Khmer,
# kana and Han. MARKS is the accents and vowel signs that belong to a word although `\w` leaves them out.
UNSPACED = r"\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
MARKS = r"\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0966-\u0dff"
SUPERSCRIPTS = "⁰¹²³⁴⁵⁶⁷⁸⁹"

# Signs that the steps pass to each other inside the text. `visible` takes any that the caller wrote.
SENTENCE_BREAK = "\ue000"
PARAGRAPH_BREAK = "\ue001"
PAUSE = "\ue002"  # these three stand for a cue, which is kept under the sign's offset
MANNER = "\ue003"
INSERT = "\ue004"
LIST_MARK = "\ue005"  # the dot after the number that opens a line: a comma, unless the language knows better
FACTOR = "\ue006"  # the gap in a formula's "2m", which is no length

_TYPOGRAPHY = (
    dict.fromkeys("‘’‚‛ʼ", "'")
    | dict.fromkeys("“”„‟", '"')
    | dict.fromkeys("‐‑‒", "-")
    | {"…": "...", "―": "—"}
)

# Drops zero-width characters, and leaves only "\n" and " " as white space. No rule looks at a neighbour, so
# the text may come in any pieces.
visible = rules(
    (r"[\xad\u034f\u061c\u180e\u200b\u200d-\u200f\u202a-\u202e\u2060-\u206f\u20e3\ufe00-\ufe0f\ufeff]", ""),
    (r"[\U000e0000-\U000e01ef]", ""),
    (r"[\r\v\x85\u2028]", "\n"),
    (r"[\f\u2029]", "\n\n"),
    (r"[^\S \n]|[\x00-\x09\x0e-\x1f\x7f-\x9f\u115f\u1160\u3164\ud800-\uf8ff\ufff9-\uffff]", " "),
)

# Gives one spelling to characters that have several: composed accents, straight quotes, plain letters.
plain = rules(
    (r"(?<![\u0600-\u06ff])\u200c", ""),  # the non-joiner is part of Persian spelling
    (r"\s{2,}|\n", " "),
    # Ligatures, full-width letters and digits, Roman numeral signs, and the "bold" letters of social media.
    (
        r"[\ufb00-\ufb06０-９Ａ-Ｚａ-ｚ\u2160-\u217f\u2460-\u24ea\U0001d400-\U0001d7ff℃℉]",
        lambda m: unicodedata.normalize("NFKC", m[0]),
    ),
    (
        r"\w?[^\x00-\u02ff\u2000-\u206f\u3001\u3002\ue000-\ue006]+",
        lambda m: unicodedata.normalize("NFC", m[0]),
    ),
    (f"[{''.join(_TYPOGRAPHY)}]", lambda m: _TYPOGRAPHY[m[0]]),
)

without_pictures = rules(
    (
        r"[®™ℹ•‣⁃〰〽㊗㊙\u2194-\u21ff\u2300-\u23ff\u2500-\u266c\u2670-\u27bf\u2800-\u28ff\u2934\u2935\u2b00-\u2bff"
        r"\U0001f000-\U0001faff]+|(?<!\S)[:;]-?[()DP](?!\S)",
        " ",
    ),
    (r" {2,}", " "),
)

# Reduces punctuation to what a voice can act on. A dash becomes the pause of a comma.
tidy = rules(
    (LIST_MARK, ","),
    (FACTOR, " "),
    (r"‼", "!"),
    (r"⁉", "?"),
    (r"[=~#^|+<>-]{4,}", " "),  # drawn lines
    (r" {2,}", " "),
    (r"\.(?: ?\.){2,}", "..."),
    (r"([!?])[!?]+", 1),
    (r"([,;])(?: ?[,;])+", 1),
    (r"([.!?,;:]?) ?(?:—+|(?<= )[-–]{1,3}(?= )|(?<=\w)-{2,3}(?=\w)) ?", lambda m: (m[1] or ",") + " "),
    (r" (?=[.,!?;:]+(?: |$))", ""),
)

# Voices make no pause for an ellipsis, so it becomes a full stop at a sentence's end and a comma elsewhere.
trimmed = rules(
    (r"^(?:[ ,;:!?。！？」』）]|\.(?!\w)|\.{2,})+|(?<=[\"'(])\.{3}(?=\w)| +$", ""),
    (r"\.{3,}(?=[\"')\]]*$)", "."),
    (r"\.{3,}(?=[?!,\"')])", ""),
    (r"\.{3} ?", ", "),
)


def speakable(text: str) -> bool:
    return any(map(str.isalnum, text))
