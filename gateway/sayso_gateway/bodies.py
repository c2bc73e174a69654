"""Reading request bodies within their limits. An upload goes to disk as it arrives."""

import binascii
import json
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from tempfile import SpooledTemporaryFile
from typing import IO, Any

from starlette.datastructures import FormData, UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from sayso_gateway.errors import ApiError, invalid, over_limit
from sayso_gateway.threads import off_loop

# Room for all that a body holds besides its text or its file.
FIELD_BYTES = 1 << 20
# A form's fields may hold samples of known speakers, as data URLs.
_FORM_FIELD_BYTES = 16 << 20
_BATCH_BYTES = 1 << 18


@dataclass(frozen=True)
class Upload:
    file: IO[bytes]
    fields: dict[str, Any]
    name: str = ""  # with the type, all that tells a format that has no header
    content_type: str = ""


async def _limited(request: Request, limit: int, refusal: ApiError) -> AsyncGenerator[bytes]:
    if int(request.headers.get("content-length", 0)) > limit:
        raise refusal
    received = 0
    async for chunk in request.stream():
        received += len(chunk)
        if received > limit:
            raise refusal
        yield chunk


def _json_object(body: bytes | bytearray) -> dict[str, Any]:
    try:
        fields = json.loads(body, strict=False)
    except (ValueError, RecursionError) as error:
        raise invalid(None, f"The body is not valid JSON: {error}.") from None
    if not isinstance(fields, dict):
        raise invalid(None, "The body must be a JSON object.")
    return fields


async def read_json(request: Request, limit: int, refusal: ApiError) -> dict[str, Any]:
    return _json_object(b"".join([chunk async for chunk in _limited(request, limit, refusal)]))


@asynccontextmanager
async def read_upload(request: Request, limit: int, part: str = "file") -> AsyncIterator[Upload]:
    """Reads a form with the file in `part`, or JSON with base64 in `input_audio.data`."""
    refusal = over_limit(
        part, f"The upload is over the limit of {limit} bytes (--max-upload-bytes).", status=413
    )
    kind = request.headers.get("content-type", "").partition(";")[0].strip().lower()
    if kind == "multipart/form-data":
        form = await _read_form(request, _limited(request, limit + _FORM_FIELD_BYTES, refusal))
        try:
            file = form.get(part)
            if not isinstance(file, UploadFile):
                raise invalid(part, f"`{part}` is required, as a file part (with curl: -F {part}=@PATH).")
            if (file.size or 0) > limit:
                raise refusal
            yield Upload(file.file, _form_fields(form), file.filename or "", file.content_type or "")
        finally:
            await form.close()
    elif kind == "application/json":
        with SpooledTemporaryFile(FIELD_BYTES) as spool:
            # Base64 takes 4 bytes for 3, and JSON's escapes a little more.
            fields = await _read_inline(_limited(request, limit * 3 // 2 + FIELD_BYTES, refusal), spool)
            if spool.tell() > limit:
                raise refusal
            yield Upload(spool, fields, f"upload.{fields['input_audio'].get('format', '')}")
    else:
        raise invalid(part, f"Send the recording as multipart/form-data, in a part named `{part}`.")


async def read_voice_form(
    request: Request, limit: int, refusal: ApiError
) -> tuple[dict[str, Any], bytes | None]:
    """The fields, and the content of the `audio_sample` part if there is one."""
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise invalid(
            "audio_sample", "Send the voice as multipart/form-data, with `name` and `audio_sample`."
        )
    form = await _read_form(request, _limited(request, limit + FIELD_BYTES, refusal))
    try:
        file = form.get("audio_sample")
        content = await file.read() if isinstance(file, UploadFile) else None
        if content and len(content) > limit:
            raise refusal
        return _form_fields(form), content
    finally:
        await form.close()


class _FormParser(MultiPartParser):
    """Starlette bounds each field, and not their sum, which is all held in memory."""

    _field_bytes = 0

    def on_part_data(self, data: bytes, start: int, end: int) -> None:
        if self._current_part.file is None:
            self._field_bytes += end - start
        if self._field_bytes > _FORM_FIELD_BYTES:
            raise MultiPartException(f"Its fields are over {_FORM_FIELD_BYTES >> 20} MiB in all.")
        super().on_part_data(data, start, end)


async def _read_form(request: Request, chunks: AsyncGenerator[bytes]) -> FormData:
    parser = _FormParser(request.headers, chunks, max_files=8, max_fields=1300, max_part_size=4 << 20)
    try:
        return await parser.parse()
    except MultiPartException as error:
        raise invalid(None, f"The form cannot be read. {error.message}") from None


def _form_fields(form: FormData) -> dict[str, Any]:
    """Gathers `name[]`, `name[0]` and repeated parts into lists, and `name[key]` parts into objects."""
    lists: dict[str, list[str]] = {}
    objects: dict[str, dict[str, str]] = {}
    for part, value in form.multi_items():
        if not isinstance(value, str) or not value:
            continue
        name, _, key = part.removesuffix("]").partition("[")
        if key and not key.isdigit():
            objects.setdefault(name, {})[key] = value
        elif part != name or lists.get(name) != [value]:  # A plain field that is sent twice counts once.
            lists.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else values for name, values in lists.items()} | objects


async def _read_inline(chunks: AsyncGenerator[bytes], file: IO[bytes]) -> dict[str, Any]:
    """Parses a JSON body, and decodes `input_audio.data` into `file`. A long one is never held in memory."""
    body, audio = bytearray(), _Base64Writer(file)
    await _fill(body, chunks, FIELD_BYTES)
    if start := _open_audio_string(body[:FIELD_BYTES]):
        body, chunk = body[:start], bytes(body[start:])
        while b'"' not in chunk:
            await audio.write(chunk, last=False)
            chunk = await anext(chunks, b"") or b'"'  # A body that ends here fails to parse below.
        data, quote, after = chunk.partition(b'"')
        await audio.write(data, last=True)
        body += quote + after
    if not await _fill(body, chunks, 2 * FIELD_BYTES):
        raise invalid("input_audio", "The body is over 1 MiB, not counting `input_audio.data`.")
    match fields := _json_object(body):
        case {"input_audio": {"data": str(text)}}:
            if not start:
                await audio.write(json.dumps(text)[1:-1].encode(), last=True)
            fields["input_audio"]["data"] = ""
            return fields
    raise invalid("file", "Send the recording as a multipart `file`, or as base64 in `input_audio.data`.")


async def _fill(body: bytearray, chunks: AsyncGenerator[bytes], size: int) -> bool:
    """Reads on until `body` is over `size`. Returns whether it ended first."""
    async for chunk in chunks:
        body += chunk
        if len(body) > size:
            return False
    return True


def _open_audio_string(head: bytearray) -> int | None:
    """Where the text of `input_audio.data` starts, if `head` ends inside it. The JSON parser is the judge."""
    start = head.rfind(b'"') + 1
    with suppress(ApiError):
        match _json_object(head[:start] + b'..."}}'):
            case {"input_audio": {"data": "..."}}:
                return start
    return None


class _Base64Writer:
    """Takes the inside of a JSON string in arbitrary pieces."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self._escaped = bytearray()
        self._digits = ""  # Fewer than the four that make a group.
        self._finished = False

    async def write(self, data: bytes, *, last: bool) -> None:
        self._escaped += data
        self._finished = last
        if last or len(self._escaped) >= _BATCH_BYTES:
            try:
                await off_loop(self._decode)
            except ValueError:
                raise invalid("input_audio", "`input_audio.data` is not base64.") from None

    def _decode(self) -> None:
        # An escape is at most 6 bytes long; one near the end may not be whole yet.
        cut = -1 if self._finished else self._escaped.rfind(b"\\", -6)
        cut = len(self._escaped) if cut < 0 else cut
        text = json.loads(b'"' + self._escaped[:cut] + b'"', strict=False)
        del self._escaped[:cut]
        if text.startswith("data:") and not self._file.tell():
            text = text.partition(",")[2]
        digits = self._digits + "".join(text.split()).rstrip("=")
        if self._finished:
            digits += "=" * (-len(digits) % 4)
        whole = len(digits) - len(digits) % 4
        self._file.write(binascii.a2b_base64(digits[:whole], strict_mode=True))
        self._digits = digits[whole:]
