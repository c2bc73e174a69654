"""Qwen3-ASR as a recogniser. The model reads a chat, and its answer names the language first."""

from collections.abc import Sequence

from sayso_backend.capabilities import ModelOptions, Task
from sayso_backend.decoding.prompted import PromptedDecoder, PromptedRecognizer
from sayso_backend.engine.dtypes import Floats
from sayso_backend.engine.leases import Hold
from sayso_backend.engine.model_file import ModelFile
from sayso_backend.engine.scheduler.sequences import BatchSequence
from sayso_backend.layers.log_mel import FFT_SIZE, FILTERS, SAMPLE_RATE, log_mel
from sayso_backend.models.qwen3_asr.config import Config
from sayso_backend.models.qwen3_asr.encoder import Encoder
from sayso_backend.text.chat import ChatVocabulary
from sayso_backend.text.languages import LANGUAGE_NAMES, language_code

MOST_POSITIONS = 3072  # of a sequence: 352 MB in F16, for either size of model
WINDOW_SECONDS = 120  # its audio fills half of those
SHORTEST_SAMPLES = SAMPLE_RATE // 2
NO_SPEECH = ""  # in place of a language's code

_BEFORE_AUDIO = "<|im_start|>system\n{context}<|im_end|>\n<|im_start|>user\n<|audio_start|>"
_AFTER_AUDIO = "<|audio_end|><|im_end|>\n<|im_start|>assistant\nlanguage"
_OWN_NAMES = {"tl": "filipino", NO_SPEECH: "none"}


class Qwen3ASR(PromptedRecognizer):
    def __init__(self, file: ModelFile, options: ModelOptions) -> None:
        config = Config(file, fused=options.fused_attention)
        vocabulary = ChatVocabulary(file, config.language_model.vocabulary)
        self.encoder = Encoder(file, config)
        decoder = PromptedDecoder(file, config.language_model, options, MOST_POSITIONS)
        super().__init__(self.encoder.group, decoder, vocabulary, options)
        self.window_seconds = WINDOW_SECONDS * decoder.capacity / MOST_POSITIONS
        self.ends = set(map(vocabulary.control, ("<|endoftext|>", "<|im_end|>")))
        self._filters = file.rows(file.tensor(FILTERS, FFT_SIZE // 2 + 1, config.mels))

        codes = [language_code(code) for code in file.texts("general.languages")]
        if not codes or NO_SPEECH in codes:
            raise file.error("its list of languages is empty, or has an empty name")
        names = {code: _OWN_NAMES.get(code) or LANGUAGE_NAMES.get(code, code) for code in (*codes, NO_SPEECH)}
        self.languages = {code: names[code] for code in codes}
        spelled = vocabulary.pairs.encode_few(*(f" {name.title()}" for name in names.values()))
        text_start = vocabulary.control("<asr_text>")
        # What follows the prompt, up to the transcript.
        self.namings = {code: [*tokens, text_start] for code, tokens in zip(names, spelled, strict=True)}
        self.around_audio(Task())  # a file that lacks one of its tokens is refused now

    def mel(self, samples: Floats) -> Floats:
        """`(frames, mels)`"""
        return log_mel(samples, self._filters, max(SHORTEST_SAMPLES, len(samples)))

    async def encode(self, hold: Hold, samples: Floats) -> Floats:
        mel = await hold.on_host(self.mel, samples)
        async with hold.lease(self.encoder.group, "prefill") as lease:
            return await self.encoder.encode(lease, mel)

    def around_audio(self, task: Task) -> tuple[list[int], list[int]]:
        """It names the language if the task has just one, and otherwise stops before the name."""
        context = "\n".join(filter(None, (" ".join(task.keywords).strip(), task.prompt.strip())))
        naming = self.namings[task.languages[0]] if len(task.languages) == 1 else []
        encode = self.vocabulary.encode
        return encode(_BEFORE_AUDIO, context=context), encode(_AFTER_AUDIO) + naming

    async def settle_language(self, sequence: BatchSequence, last: int, task: Task) -> tuple[str, int]:
        if len(task.languages) == 1:
            return task.languages[0], last
        return await self._detect(sequence, last, task.languages or tuple(self.languages))

    async def _detect(
        self, sequence: BatchSequence, token: int, candidates: Sequence[str]
    ) -> tuple[str, int]:
        """Let the model name one of these languages or none, after `token`. The naming's last is not fed.

        Should it name none and still write something, that counts as its next choice of language.
        """
        left = {code: self.namings[code] for code in (*candidates, NO_SPEECH)}  # tokens to come
        while True:
            (logits,) = await self.decoder.predict(sequence, [token])
            scores = {code: logits[tokens[0]] for code, tokens in left.items()}
            ranked = sorted(scores, key=scores.__getitem__, reverse=True)
            token, *rest = left[ranked[0]]
            left = {code: tokens[1:] for code, tokens in left.items() if tokens[0] == token}
            if all(tokens == rest for tokens in left.values()):
                await self.decoder.read(sequence, [token, *rest][:-1])
                return ranked[0] or ranked[1], [token, *rest][-1]


load = Qwen3ASR
