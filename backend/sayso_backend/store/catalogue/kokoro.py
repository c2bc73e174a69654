"""Kokoro-82M. Its voices are small files that share one model."""

from sayso_backend.store.catalogue import Entry, Source, Voice

_REPO = "onnx-community/Kokoro-82M-v1.0-ONNX"
_MODEL = Source("kokoro", _REPO, "onnx/model.onnx", ("onnx/model.onnx", "config.json", "tokenizer.json"))

_NAMES = {
    "en-US": """af_alloy af_aoede af_bella af_heart af_jessica af_kore af_nicole af_nova af_river af_sarah
        af_sky am_adam am_echo am_eric am_fenrir am_liam am_michael am_onyx am_puck am_santa""",
    "en-GB": "bf_alice bf_emma bf_isabella bf_lily bm_daniel bm_fable bm_george bm_lewis",
    "es": "ef_dora em_alex em_santa",
    "fr-FR": "ff_siwis",
    "hi": "hf_alpha hf_beta hm_omega hm_psi",
    "it": "if_sara im_nicola",
    "pt-BR": "pf_dora pm_alex pm_santa",
    "ja": "jf_alpha jf_gongitsune jf_nezumi jf_tebukuro jm_kumo",
    "zh": "zf_xiaobei zf_xiaoni zf_xiaoxiao zf_xiaoyi zm_yunjian zm_yunxi zm_yunxia zm_yunyang",
}

# The voices that the maker grades highest. `alloy` is the default, so it gets the best.
_STOCK = {
    "alloy": "af_heart", "ash": "am_fenrir", "ballad": "bm_george", "cedar": "am_michael",
    "coral": "af_bella", "echo": "am_puck", "fable": "bm_fable", "marin": "af_sarah", "nova": "af_nova",
    "onyx": "am_michael", "sage": "bf_emma", "shimmer": "af_aoede", "verse": "am_puck",
}  # fmt: skip


def _voice(name: str, language: str) -> Voice:
    data = Source(f"kokoro-voices/{name}.bin", _REPO, f"voices/{name}.bin", as_is=True)
    return Voice(_MODEL, language, name, data)


_VOICES = {name: _voice(name, language) for language, names in _NAMES.items() for name in names.split()}

ENTRIES = [Entry("kokoro", "kokoro", "Apache-2.0", _MODEL, voices=_VOICES, stock_voices=_STOCK)]
