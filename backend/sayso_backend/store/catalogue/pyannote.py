"""pyannote's segmentation, with 3D-Speaker's CAM++ for Chinese and English as its embedding."""

from sayso_backend.store.catalogue import Entry, Source

_SEGMENTATION = Source("pyannote-segmentation", "onnx-community/pyannote-segmentation-3.0", "onnx/model.onnx")
_EMBEDDING = Source(
    "campplus",
    "csukuangfj/speaker-embedding-models",
    "3dspeaker_speech_campplus_sv_zh_en_16k-common_advanced.onnx",
    by_hand="campplus_cn_en_common.pt",
)

ENTRIES = [
    Entry("pyannote-campplus", "pyannote-segmentation", "MIT, Apache-2.0", _SEGMENTATION, (_EMBEDDING,))
]
