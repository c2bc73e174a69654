"""Whether speech comes out in the text's language, and whether its word times are right.

    python -m benchmarks.reading SAYSO_HOME [languages] [times]

The home needs kokoro with its voices, piper, whisper-small and parakeet-tdt-0.6b-v3.
"""

import re
import statistics
import sys
from difflib import SequenceMatcher
from pathlib import Path

import jiwer
import numpy as np

from sayso_proto.v1 import speech_pb2 as pb
from tests.support.servers import started
from tests.support.speech import SENTENCES

TEXTS = {
    "es": [
        "Mi hermana vive cerca de la estación.",
        "Mañana vamos a comprar pan y fruta.",
        "¿Puedes cerrar la ventana, por favor?",
    ],
    "fr": [
        "Ma sœur habite près de la gare.",
        "Demain nous irons acheter du pain.",
        "Peux-tu fermer la fenêtre, s'il te plaît ?",
    ],
    "it": [
        "Mia sorella abita vicino alla stazione.",
        "Domani andiamo a comprare il pane.",
        "Puoi chiudere la finestra, per favore?",
    ],
    "pt": [
        "Minha irmã mora perto da estação.",
        "Amanhã vamos comprar pão e frutas.",
        "Você pode fechar a janela, por favor?",
    ],
    "ja": ["姉は駅の近くに住んでいます。", "明日はパンと果物を買いに行きます。", "窓を閉めてもらえますか。"],
    "zh": ["我姐姐住在火车站附近。", "明天我们去买面包和水果。", "请你把窗户关上好吗？"],
}


def plain(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.lower()))


def languages(server) -> None:
    """Neither model is told the language."""
    for language, texts in TEXTS.items():
        truths, guesses, heard_as = [], [], []
        for text in texts:
            samples, rate = server.speak(text, "kokoro", voice="alloy", seed=0)
            segments, done = server.transcribe(samples, rate, "whisper-small")
            truths.append(plain(text))
            guesses.append(plain("".join(segment.text for segment in segments)))
            heard_as.append(done.language)
        measure = jiwer.cer if language in ("ja", "zh") else jiwer.wer
        print(language, heard_as, f"{measure.__name__} {measure(truths, guesses):.1%}", guesses, flush=True)


def times(server) -> None:
    for model in ("piper", "kokoro"):
        for speed in (1, 1.5):
            errors = [error for text in SENTENCES[6:12] for error in start_errors(server, model, speed, text)]
            median = statistics.median(map(abs, errors))
            print(
                f"{model} at {speed}: a median of {median * 1000:.0f} ms over {len(errors)} words", flush=True
            )


def start_errors(server, model: str, speed: float, text: str) -> list[float]:
    """Our start less Parakeet's, for each word that it heard as written."""
    request = pb.SynthesizeRequest(model=model, text=text, speed=speed, seed=0, word_times=True)
    replies = list(server.stub.Synthesize(request))
    ours = [word for reply in replies for word in reply.words]
    samples = np.frombuffer(b"".join(reply.audio.pcm for reply in replies), "<i2") / 32768
    rate = max(reply.audio.sample_rate for reply in replies)
    segments, _ = server.transcribe(samples, rate, "parakeet-tdt-0.6b-v3", word_times=True)
    theirs = [word for segment in segments for word in segment.words]
    same = SequenceMatcher(None, [plain(each.word) for each in ours], [plain(each.text) for each in theirs])
    return [
        ours[a + n].start - theirs[b + n].start
        for a, b, count in same.get_matching_blocks()
        for n in range(count)
    ]


if __name__ == "__main__":
    with started("backend", Path(sys.argv[1])) as running:
        for part in sys.argv[2:] or ("languages", "times"):
            {"languages": languages, "times": times}[part](running)
