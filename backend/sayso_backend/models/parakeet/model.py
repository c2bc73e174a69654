"""Parakeet as a recogniser: from the samples of one window to timed segments."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sayso_backend.capabilities import ModelOptions, Task, Token, Transcript
from sayso_backend.decoding import recognition
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.group import WeightGroup
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.layers.fast_conformer import SAMPLE_RATE, SECONDS_PER_POSITION, FastConformer, log_mel
from sayso_backend.models.parakeet.config import Config
from sayso_backend.models.parakeet.ctc import Ctc
from sayso_backend.models.parakeet.emissions import Emission
from sayso_backend.models.parakeet.transducer import Transducer
from sayso_backend.text.languages import LANGUAGE_NAMES, language_code
from sayso_backend.text.pieces import Pieces

# With full attention, longer windows are measurably less accurate. Local attention never meets an
# offset that it was not trained on, however long the window.
WINDOW_SECONDS, LOCAL_WINDOW_SECONDS = 30.0, 300.0


@dataclass(frozen=True)
class Heard:
    audio: Floats  # the encoder's output, (positions, width)
    seconds: float


class Parakeet:
    sample_rate = SAMPLE_RATE

    def __init__(self, file: ModelFile, options: ModelOptions) -> None:
        self.config = config = Config.read(file)
        self.window_seconds = WINDOW_SECONDS if config.encoder.reach is None else LOCAL_WINDOW_SECONDS
        self.pieces = Pieces(file)
        blank, width = len(self.pieces.names) - 1, config.encoder.shape.width
        if file.integer("tokenizer.ggml.blank_token_id", blank) != blank:
            raise file.error("its blank is not the last of its tokens")
        codes = map(
            language_code, file.texts("general.languages") if file.has("general.languages") else ["en"]
        )
        self.languages = {code: LANGUAGE_NAMES.get(code, code) for code in codes}

        self.groups = encoder, decoder = WeightGroup(file, "encoder"), WeightGroup(file, "decoder")
        self.encoder = FastConformer(encoder.weights / "enc", config.encoder, self.window_seconds)
        self.head = (
            Transducer(decoder, width, blank, config.transducer, options)
            if config.transducer
            else Ctc(decoder, width, blank)
        )
        used = {source.name for group in self.groups for source in group.sources.values()}
        if spare := [
            name for name in file.tensors if name.startswith(("enc.", "pred.l")) and name not in used
        ]:
            raise file.error(f"its metadata has no place for tensor {spare[0]!r:.80}")

    def check_task(self, task: Task) -> None:
        recognition.check_abilities(task, has_word_times=True)

    async def listen(self, hold: Hold, samples: Floats) -> Heard:
        mel = await hold.on_host(log_mel, samples, self.config.encoder.mels)
        async with hold.lease(self.groups[0], "prefill") as lease:
            return Heard(await self.encoder(lease, mel), len(samples) / SAMPLE_RATE)

    async def write(self, hold: Hold, heard: Heard, task: Task, previous: Transcript | None) -> Transcript:
        decoded = await self.head.decode(hold, heard.audio, task)
        # It follows whichever of its languages it hears, and does not say which that was.
        candidates = task.languages or tuple(self.languages)
        language = candidates[0] if len(candidates) == 1 else ""
        tokens = [Token(e.token, self.pieces.piece(e.token), e.logprob) for e in decoded.emissions]
        times = _times(decoded.emissions, heard.seconds)
        found = recognition.segments(tokens, heard.seconds, task, language, times)
        transcript = recognition.transcript(found, language, len(heard.audio), heard.seconds)
        written = tuple(token.id for token in tokens)
        return replace(transcript, cut=decoded.cut, written=written, drafts=decoded.drafts)


def _times(emissions: Sequence[Emission], seconds: float) -> list[tuple[float, float]]:
    """Each token's start and end. None runs into the next, or past the audio."""
    starts = [*(emission.start * SECONDS_PER_POSITION for emission in emissions), seconds]
    return [
        (starts[index], min(emission.end * SECONDS_PER_POSITION, starts[index + 1]))
        for index, emission in enumerate(emissions)
    ]


load = Parakeet
