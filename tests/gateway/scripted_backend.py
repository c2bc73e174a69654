"""A gRPC backend that follows a script and records each call. Run: scripted_backend.py PORT FOLDER [--clone].

The model's name picks the script: `refuse-CODE` fails at once, `break-CODE` after the first result,
`truncate` ends without `done`, `endless` never ends, `hang` never starts, `pause` goes quiet for a while
and `hush` for good. `runaway` reports a cut, and `fallback` another voice.
With --clone some models clone, and take only encodings of FOLDER/edition.
"""

import asyncio
import json
import os
import re
import sys
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
from google.protobuf.json_format import MessageToDict
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from sayso_proto.v1 import speech_pb2 as pb
from sayso_proto.v1 import speech_pb2_grpc

VOICES = ["alloy", "ash", "ballad", "en_US-ljspeech-medium"]
MODELS = [
    pb.Model(
        name="piper",
        family="vits",
        capabilities=[pb.CAPABILITY_SYNTHESIS],
        level="verified",
        license="MIT",
        downloaded=True,
        voices=[pb.Voice(name=name, language="en-US", downloaded=True) for name in VOICES],
    ),
    pb.Model(name="whisper-base", family="whisper", capabilities=[pb.CAPABILITY_TRANSCRIPTION]),
    pb.Model(name="someone/whisper", family="whisper", capabilities=[pb.CAPABILITY_TRANSCRIPTION]),
]
CLONERS = [
    pb.Model(
        name=name,
        capabilities=[pb.CAPABILITY_SYNTHESIS, pb.CAPABILITY_CLONING],
        voices=[pb.Voice(name="alloy")],
    )
    for name in ("mimic", "parrot", "fussy")
    if "--clone" in sys.argv
]
SEGMENTS = [
    pb.Segment(
        start=0.16,
        end=1.48,
        text=" Hello there.",
        tokens=[
            pb.Token(id=7, piece=b" Hello", logprob=-0.1),
            pb.Token(id=8, piece=b" there.", logprob=-0.2),
        ],
        words=[pb.Word(text="Hello", start=0.16, end=0.7), pb.Word(text="there.", start=0.8, end=1.48)],
        temperature=0.2,
        avg_logprob=-0.3,
        compression_ratio=1.1,
        no_speech_prob=0.01,
    ),
    pb.Segment(
        start=3661.5,
        end=3662.0,
        window_start=3660.0,
        text=" 語",
        tokens=[
            pb.Token(id=9, piece=b" \xe8\xaa", logprob=-0.5),
            pb.Token(id=10, piece=b"\x9e", logprob=-np.inf),
        ],
        words=[pb.Word(text="語", start=3661.5, end=3662.0)],
    ),
]
DONE = pb.SynthesisDone(input_tokens=3, output_tokens=40)
FALLBACK = "Another voice speaks."


def sentence(rate, index):
    """Half a second of a tone: 300 Hz for the first sentence, 400 Hz for the second, and so on."""
    wave = np.sin(2 * np.pi * (300 + 100 * (index % 8)) * np.arange(rate // 2) / rate)
    return (wave * 12000).astype("<i2").tobytes()


async def _write_segment(context, settings, segment):
    await context.write(pb.TranscribeResponse(segment=segment))
    if settings.HasField("live"):
        await context.write(pb.TranscribeResponse(delta=pb.Delta(text=segment.text, tokens=segment.tokens)))


class Speech(speech_pb2_grpc.SpeechServicer):
    def __init__(self, folder):
        self.folder = folder

    @contextmanager
    def record(self, context, message):
        name = dict(context.invocation_metadata())["x-request-id"]
        call = {"request": MessageToDict(message, preserving_proto_field_name=True), "port": sys.argv[1]}
        (self.folder / f"{name}.started").touch()
        try:
            yield call, self.folder / f"{name}.pcm"
        except (asyncio.CancelledError, GeneratorExit):
            call["cancelled"] = True
            raise
        finally:
            (self.folder / f"{name}.tmp").write_text(json.dumps(call))
            (self.folder / f"{name}.tmp").rename(self.folder / f"{name}.json")

    async def step(self, stage, model, context):
        if model.startswith(f"{stage}-"):
            trailers = (("sayso-param", "text"), ("sayso-code", "scripted"))
            await context.abort(grpc.StatusCode[model.partition("-")[2]], "As scripted.", trailers)
        if (stage, model) in (("refuse", "hang"), ("break", "hush")):
            await asyncio.sleep(600)
        if (stage, model) == ("break", "pause"):
            await asyncio.sleep(5.5)
        if (stage, model) == ("break", "crash"):
            await asyncio.sleep(0.2)
            os._exit(1)

    async def Synthesize(self, request, context):
        with self.record(context, request) as (call, _):
            await self.step("refuse", request.model, context)
            if request.voice_encoding and (
                request.model == "fussy" or not request.voice_encoding.startswith(self.stamp(request.model))
            ):
                await context.abort(
                    grpc.StatusCode.INVALID_ARGUMENT, "Not mine.", (("sayso-param", "voice_encoding"),)
                )
            count = 10**9 if request.model == "endless" else request.text.count(".")
            sentences = re.finditer(r"[^.\s][^.]*\.", request.text)
            for index in range(count):
                audio = pb.Audio(pcm=sentence(request.sample_rate, index), sample_rate=request.sample_rate)
                reply = pb.SynthesizeResponse(audio=audio, progress=(index + 1) / count)
                reply.fallback = FALLBACK * (request.model == "fallback")
                if request.word_times and (found := next(sentences, None)):
                    times = {"start": index / 2, "end": (index + 1) / 2}
                    reply.words.add(word=found[0], offset=found.start(), length=len(found[0]), **times)
                call["sentences"] = index + 1  # first, since the client may leave before `write` returns
                await context.write(reply)
                if index == 0:
                    await self.step("break", request.model, context)
            if request.model != "truncate":
                done = pb.SynthesisDone(cut_segments=int(request.model == "runaway"))
                done.MergeFrom(DONE)
                await context.write(pb.SynthesizeResponse(done=done))

    async def SynthesizeStream(self, requests, context):
        """One tone for each full stop, as it comes."""
        settings = (await context.read()).settings
        with self.record(context, settings) as (call, _):
            await self.step("refuse", settings.model, context)
            await context.write(pb.SynthesizeResponse(admitted=pb.Admitted()))
            call["pieces"], call["sentences"] = [], 0
            message = pb.SynthesizeStreamRequest(text=settings.text)
            while message is not grpc.aio.EOF:
                call["pieces"].append(None if message.HasField("flush") else message.text)
                for _ in range(message.text.count(".")):
                    pcm = sentence(settings.sample_rate, call["sentences"])
                    audio = pb.Audio(pcm=pcm, sample_rate=settings.sample_rate)
                    await context.write(pb.SynthesizeResponse(audio=audio))
                    call["sentences"] += 1
                    await self.step("break", settings.model, context)
                if message.HasField("flush"):
                    await context.write(pb.SynthesizeResponse(flushed=pb.Flushed()))
                message = await context.read()
            await context.write(pb.SynthesizeResponse(done=DONE))

    async def GetReading(self, request, context):
        with self.record(context, request):
            await self.step("refuse", request.model, context)
            read = pb.ReadSentence(text=request.text, phonemes="hˈaɪ", language="en-us", voice=VOICES[-1])
            return pb.Reading(sentences=[read], fallback=FALLBACK * (request.model == "fallback"))

    async def Transcribe(self, requests, context):
        settings = (await context.read()).settings
        with self.record(context, settings) as (_, path), path.open("wb") as file:
            await self.step("refuse", settings.model, context)
            await context.write(pb.TranscribeResponse(admitted=pb.Admitted(sample_rate=16000)))
            heard = False
            while (message := await context.read()) is not grpc.aio.EOF:
                assert message.audio.sample_rate == 16000
                file.write(message.audio.pcm)
                if not heard and any(message.audio.pcm):
                    heard = True
                    await _write_segment(context, settings, SEGMENTS[0])
                    await self.step("break", settings.model, context)
                progress = pb.TranscriptionProgress(seconds=file.tell() / 32000)
                await context.write(pb.TranscribeResponse(progress=progress))
            done = pb.TranscriptionDone(seconds=file.tell() / 32000)
            if heard:
                await _write_segment(context, settings, SEGMENTS[1])
                done.MergeFrom(
                    pb.TranscriptionDone(
                        language="de", language_name="german", input_tokens=50, output_tokens=4
                    )
                )
            if settings.model != "truncate":
                await context.write(pb.TranscribeResponse(done=done))

    def stamp(self, model):
        return f"{model} {(self.folder / 'edition').read_text()} ".encode()

    async def EncodeVoice(self, request, context):
        if request.model not in [model.name for model in CLONERS]:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "No cloning.", (("sayso-param", "model"),))
        rate, samples = request.sample.sample_rate, len(request.sample.pcm) // 2
        encoding = self.stamp(request.model) + f"{rate} {samples} {request.transcript}".encode()
        with (self.folder / "encoded").open("ab") as file:
            file.write(encoding + b"\n")
        await asyncio.sleep(0.05)
        return pb.EncodeVoiceResponse(encoding=encoding)

    async def ListModels(self, request, context):
        return pb.ListModelsResponse(models=MODELS + CLONERS)

    async def GetStatus(self, request, context):
        group = pb.GroupStatus(name="encoder", device="cuda:0", state="idle", weight_bytes=2**33, loads=2)
        model = pb.ModelStatus(name="whisper-base", groups=[group])
        return pb.GetStatusResponse(device="cuda:0", budget_bytes=2**34, max_requests=8, models=[model])


async def main():
    server = grpc.aio.server(options=[("grpc.so_reuseport", 0), ("grpc.http2.max_ping_strikes", 0)])
    speech_pb2_grpc.add_SpeechServicer_to_server(Speech(Path(sys.argv[2])), server)
    checks = health.aio.HealthServicer()
    await checks.set("sayso.v1.Speech", health_pb2.HealthCheckResponse.SERVING)
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    server.add_insecure_port(f"127.0.0.1:{sys.argv[1]}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    asyncio.run(main())
