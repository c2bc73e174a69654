"""The faults that a caller is told about, in OpenAI's envelope."""

from typing import Any

_TYPES = {401: "authentication_error", 429: "rate_limit_error"}


class ApiError(Exception):
    """A failed request. `retry` says whether the same request may succeed later."""

    def __init__(
        self, status: int, message: str, *, code: str, param: str | None = None, retry: bool = False
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.retry = retry

    def envelope(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else _TYPES.get(self.status, "invalid_request_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param, "code": self.code}}

    def headers(self) -> dict[str, str]:
        if self.status == 408:
            return {"retry-after": "1", "connection": "close"}
        if self.retry:
            return {"retry-after": "1"}
        if self.status == 401:
            return {"www-authenticate": "Bearer"}
        # OpenAI's SDKs retry every 5xx unless told not to.
        return {"x-should-retry": "false"} if self.status >= 500 else {}


def invalid(param: str | None, message: str) -> ApiError:
    return ApiError(400, message, code="invalid_value", param=param)


def over_limit(param: str | None, message: str, *, status: int = 400) -> ApiError:
    return ApiError(status, message, code="limit_exceeded", param=param)
