"""Our speed through the gateway, as a ratio to each peer's in the same run."""

import http.client
import json
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from timeit import timeit

import httpx
import numpy as np

from benchmarks import peers
from sayso_proto.v1 import speech_pb2 as pb
from tests.gateway.media import wav
from tests.support import kokoro
from tests.support.servers import code_of, sayso, started
from tests.support.speech import SENTENCES, word_error_rate

PIPER_VOICE = "en_US-ljspeech-medium"
PARAKEET = "parakeet-tdt-0.6b-v3"


@dataclass(frozen=True)
class Ratio:
    work: str
    peer: str
    ratio: float
    detail: str


def in_turn(engines, items):
    """Each engine's time and result for each item. Taking turns item by item evens out noise."""
    times = {name: np.zeros(len(items)) for name in engines}
    results = {name: [] for name in engines}
    for index, item in enumerate(items):
        for name, engine in engines.items():
            time.sleep(0.15)  # onnxruntime's threads spin for 60 ms after a run
            start = time.perf_counter()
            results[name].append(engine(item))
            times[name][index] = time.perf_counter() - start
    return times, results


def transcriber(server, model, **fields):
    client = httpx.Client(base_url=server.url, timeout=None, trust_env=False)

    def transcribe(path):
        data = {"model": model, "language": "en", **fields}
        return (
            client.post("/v1/audio/transcriptions", data=data, files={"file": path.read_bytes()})
            .raise_for_status()
            .json()["text"]
        )

    return transcribe


def speaker(server, model, voice):
    """From text to samples, their rate, and the seconds until the first of them."""
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"))

    def speak(text, **fields):
        body = json.dumps({"model": model, "voice": voice, "input": text, "response_format": "pcm", **fields})
        connection.connect()  # an idle one may have been closed
        start = time.perf_counter()
        connection.request("POST", "/v1/audio/speech", body.encode(), {"content-type": "application/json"})
        reply = connection.getresponse()
        first = reply.read(2)
        waited = time.perf_counter() - start
        assert reply.status == 200, reply.read()
        return np.frombuffer(first + reply.read(), "<i2") / 32768, 24000, waited

    return speak


def _recognition(work, ours, peer, times, texts, truths, seconds):
    def describe(name):
        rate = word_error_rate(truths, texts[name])
        return f"{seconds / times[name].sum():.1f}x real time, WER {rate:.1%}"

    return Ratio(
        work, peer, times[peer].sum() / times[ours].sum(), f"ours {describe(ours)}; peer {describe(peer)}"
    )


def _seconds(clips):
    return sum(len(clip.samples) for clip in clips) / 16000


def _on_clips(run, engines):
    """What `_recognition` takes after the names."""
    paths = [clip.path for clip in run.clips]
    in_turn(engines, paths[:1])
    return *in_turn(engines, paths), [clip.text for clip in run.clips], _seconds(run.clips)


def _recording(run, clips):
    path = run.scratch / "joined.wav"
    path.write_bytes(wav(np.concatenate([clip.samples for clip in clips])))
    return path


def _on_recording(run, engines, rounds=1):
    in_turn(engines, [run.clips[0].path])
    truths = [" ".join(clip.text for clip in run.clips)] * rounds
    return *in_turn(engines, [_recording(run, run.clips)] * rounds), truths, rounds * _seconds(run.clips)


def clips(run):
    peer, work = "faster-whisper int8", "Whisper base, clips"
    engines = {work: transcriber(run.server, "whisper-base"), peer: peers.whisper("base", run.threads)}
    with ExitStack() as servers:
        if not run.brief:
            full = servers.enter_context(started("serve", run.home, *run.flags, "--full-window"))
            for name, server in (("no voice detection", run.server), ("full window", full)):
                engines[f"{work}, {name}"] = transcriber(server, "whisper-base", chunking_strategy="none")
        results = _on_clips(run, engines)
    return [_recognition(name, name, peer, *results) for name in engines if name != peer]


def _joined(run, size, rounds):
    engines = {
        "ours": transcriber(run.server, f"whisper-{size}"),
        "faster-whisper int8, batched": peers.whisper(size, run.threads, batched=True),
    }
    if not run.brief:
        engines["faster-whisper int8, plain"] = peers.whisper(size, run.threads)
    results = _on_recording(run, engines, 1 if run.brief else rounds)
    return [
        _recognition(f"Whisper {size}, one recording", "ours", peer, *results) for peer in list(engines)[1:]
    ]


def parakeet(run):
    sayso("pull", "--home", run.home, "--weight-type", "q8_0", PARAKEET)
    with ExitStack() as stack:
        peer = peers.transcribe_cpp(run.home / "models" / f"{PARAKEET}.q8_0.gguf", run.threads)
        engines = {
            "ours": transcriber(run.server, PARAKEET),
            "transcribe-cpp Q8_0": stack.enter_context(peer),
        }
        if run.earlier:
            flags = "--threads", run.threads, "--keep-warm", 600
            earlier = stack.enter_context(started("serve", run.home, *flags, **code_of(run.earlier)))
            engines["the earlier Sayso's Whisper base"] = transcriber(earlier, "whisper-base")
        for work, measure in (("clips", _on_clips), ("one recording", _on_recording)):
            results = measure(run, engines)
            for peer in list(engines)[1:]:
                yield _recognition(f"Parakeet TDT 0.6B v3, {work}", "ours", peer, *results)


@contextmanager
def _one_core_busy():
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as spinning:
        try:
            spinning.stdout.readline()
            yield
        finally:
            spinning.kill()


def busy_core(run):
    speak, transcribe = speaker(run.server, "piper", PIPER_VOICE), transcriber(run.server, "whisper-base")
    recording = _recording(run, run.clips[:12])
    works = {
        "Piper medium": lambda: [speak(sentence, seed=0) for sentence in SENTENCES],
        "Whisper base, clips": lambda: [transcribe(clip.path) for clip in run.clips[:12]],
        "Whisper base, one recording": lambda: transcribe(recording),
    }
    for name, work in works.items():
        work()
        calm = timeit(work, number=1)
        with _one_core_busy():
            crowded = timeit(work, number=1)
        yield f"{name}, with one core busy: {crowded / calm:.2f} times slower than its {calm:.1f} s"


def joined_base(run):
    return _joined(run, "base", rounds=2)


def joined_small(run):
    return _joined(run, "small", rounds=1)


def _synthesis(work, engines, warm_up, rounds):
    """Durations are drawn at random, so speed is compared as audio made in a second."""
    in_turn(engines, warm_up)
    runs = [in_turn(engines, SENTENCES) for _ in range(rounds)]
    times = {name: np.array([times[name] for times, _ in runs]) for name in engines}
    audio = {name: [[len(each[0]) / each[1] for each in made[name]] for _, made in runs] for name in engines}
    speeds = {name: np.sum(audio[name]) / times[name].sum() for name in engines}
    waits = np.array([[each[2] for each in made["ours"]] for _, made in runs])
    ratios = []
    for peer in list(engines)[1:]:
        detail = f"ours {speeds['ours']:.1f}x real time, peer {speeds[peer]:.1f}x"
        detail += f"; first audio in {np.median(waits / times[peer]):.2f} of its time"
        ratios.append(Ratio(work, peer, speeds["ours"] / speeds[peer], detail))
    return ratios


def piper(run):
    engines = {
        "ours": speaker(run.server, "piper", PIPER_VOICE),
        "onnxruntime": peers.piper(PIPER_VOICE, run.threads),
    }
    return _synthesis("Piper medium", engines, SENTENCES, rounds=2 if run.brief else 3)


def kokoro_82m(run):
    kokoro.install(run.home)
    engines = {
        "ours": speaker(run.server, "kokoro", "af_heart"),
        "onnxruntime F32": kokoro.peer("model", run.threads),
        "onnxruntime quantised": kokoro.peer("model_quantized", run.threads),
    }
    return _synthesis("Kokoro", engines, SENTENCES[:1], rounds=1)


def gateway(run):
    speak, waits = speaker(run.server, "piper", PIPER_VOICE), []
    request = pb.SynthesizeRequest(model="piper", voice=PIPER_VOICE, text="Yes.", seed=1, sample_rate=24000)
    for _ in range(200):
        start = time.perf_counter()
        next(replies := run.server.stub.Synthesize(request))
        direct = time.perf_counter() - start
        list(replies)
        waits.append((speak(request.text, seed=1)[2], direct))
    through, direct = np.median(waits, axis=0) * 1000
    detail = f"{through - direct:.1f} ms added to {direct:.1f} ms (medians of {len(waits)})"
    return [Ratio("Gateway, first pcm audio", "straight over gRPC", direct / through, detail)]
