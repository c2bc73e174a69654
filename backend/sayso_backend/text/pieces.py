"""A SentencePiece or byte-level vocabulary, from a GGUF file's `tokenizer.ggml`. It only decodes."""

import re

from gguf import TokenType

from sayso_backend.engine.model_file import ModelFile
from sayso_backend.text.byte_pairs import BytePairs

_BYTE = re.compile(r"<0x([0-9A-Fa-f]{2})>")
_NOT_TEXT = (TokenType.UNKNOWN, TokenType.CONTROL, TokenType.UNUSED)


class Pieces:
    def __init__(self, file: ModelFile) -> None:
        self._byte_level = BytePairs(file, 0) if file.text("tokenizer.ggml.model", "") == "gpt2" else None
        self.names = self._byte_level.names if self._byte_level else file.texts("tokenizer.ggml.tokens")
        self._types = file.integers("tokenizer.ggml.token_type", (TokenType.NORMAL,) * len(self.names))
        if len(self._types) != len(self.names):
            raise file.error(f"it has {len(self.names)} tokens, and types for {len(self._types)}")

    def is_text(self, token: int) -> bool:
        """Output heads are often padded, so an id may lie beyond the vocabulary."""
        return token < len(self.names) and self._types[token] not in _NOT_TEXT

    def piece(self, token: int) -> bytes:
        """Its UTF-8 bytes, which may be part of a character. A token that is not text has none."""
        if not self.is_text(token):
            return b""
        if self._byte_level:
            return self._byte_level.piece(token)
        name = self.names[token]
        return bytes.fromhex(byte[1]) if (byte := _BYTE.fullmatch(name)) else name.replace("▁", " ").encode()
