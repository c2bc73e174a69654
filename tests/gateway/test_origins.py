"""With no key, other sites' pages are kept out, and programs and proxies are not."""

import base64

import pytest

from tests.gateway.harness import gateway_process, refusal

SPEECH = {"model": "tts-1", "input": "One."}
UPGRADE = {
    "connection": "upgrade",
    "upgrade": "websocket",
    "sec-websocket-version": "13",
    "sec-websocket-key": base64.b64encode(bytes(16)).decode(),
}


def speak(gateway, **headers):
    headers = {name.replace("_", "-"): value for name, value in headers.items()}
    return gateway.post("/v1/audio/speech", json=SPEECH, headers=headers)


def changing_routes(gateway):
    paths = gateway.get("/openapi.json").json()["paths"]
    return [(method, path) for path, methods in paths.items() for method in methods if method != "get"]


@pytest.mark.parametrize("origin", ["https://other.example", "null", "http://127.0.0.1:1"])
def test_another_sites_page_can_change_and_compute_nothing(gateway, origin):
    routes = changing_routes(gateway)
    assert ("post", "/v1/audio/voices") in routes
    for method, path in routes:
        reply = gateway.request(method, path, headers={"origin": origin})
        assert refusal(reply, 403)["code"] == "origin_not_allowed"


@pytest.mark.parametrize("host", ["other.example:8000", "127.0.0.1.other.example", "localhost.example."])
def test_a_name_that_was_pointed_here_is_refused(gateway, host):
    page = {"host": host, "origin": f"http://{host}"}
    replies = [gateway.request(*route, headers=page) for route in changing_routes(gateway)]
    replies.append(gateway.get("/v1/realtime", headers=page | UPGRADE))
    replies.append(gateway.get("/v1/audio/voices", headers={"host": host}))
    for reply in replies:
        assert "--allowed-host" in refusal(reply, 403)["message"]


@pytest.mark.parametrize("host", ["localhost:8000", "[::1]:80", "192.168.1.5", "gateway:8000", "nas.local"])
def test_our_own_page_works_under_any_private_name(gateway, host):
    assert speak(gateway, host=host, origin=f"http://{host}").is_success


def test_proxies_keep_working(gateway, guarded, script):
    public = {"host": "speech.example.com", "origin": "https://speech.example.com"}
    assert speak(gateway, host=public["host"]).is_success  # a program
    assert speak(gateway, origin=public["origin"], sec_fetch_site="same-origin").is_success
    assert speak(guarded, **public).is_success
    assert speak(guarded, origin=public["origin"]).is_success
    flags = "--allowed-host", "Speech.Example.com", "--cors-origin", "https://app.example"
    with gateway_process(script[0], [script[1]], *flags) as allowing:
        assert speak(allowing, **public).is_success
        assert speak(allowing, origin=public["origin"]).is_success
        assert speak(allowing, origin="https://app.example").is_success
        refusal(speak(allowing, host="other.example", origin="http://other.example"), 403)
