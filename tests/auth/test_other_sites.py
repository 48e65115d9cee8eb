"""GETs that start or stop a chat run, as browsers send them over plain HTTP: with no `Origin`."""

import pytest

from tests.support import Gateway

OWN, LISTED, OTHER = "http://app.test:8080", "http://friend.test", "http://other.test"
IMAGE = "image/avif,image/webp,image/apng,image/svg+xml,image/*,*/*;q=0.8"
PAGE = "text/html,application/xhtml+xml,application/xml;q=0.9,*/*;q=0.8"
JAVA = "text/html, image/gif, image/jpeg, *; q=.2, */*; q=.2"


@pytest.fixture(scope="module")
def gateway(module_upstream):
    settings = {
        "auth": {"mode": "anonymous"},
        "server": {"cors_origins": [LISTED]},
        "upstreams": {"chat": {"dialect": "chat", "url": f"{module_upstream.url}/chat"}},
        "routes": [{"path": "/chat", "protocol": "chat", "upstream": "chat"}],
    }
    with Gateway(settings) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Referer": f"{OTHER}/", "Accept": "text/event-stream"}, 403),
        ({"Referer": "http://app.test:8081/"}, 403),
        ({"Referer": "http://app.test.other.test/app.test:8080"}, 403),
        ({"Referer": f"{OTHER}/", "Authorization": "Basic YTpi"}, 403),
        ({"Accept": IMAGE}, 403),
        ({"Accept": PAGE}, 403),
        ({"Accept": "text/css,*/*;q=0.1"}, 403),
        ({"User-Agent": "Mozilla/5.0 (KHTML, like Gecko)", "Accept": "text/event-stream"}, 403),
        ({"User-Agent": "Mozilla/5.0 (KHTML, like Gecko)", "Referer": f"{OWN}/"}, 200),
        ({"Referer": f"{OWN}/chat?x=1"}, 200),
        ({"Referer": f"{OWN}/", "Accept": IMAGE}, 200),
        ({"Referer": f"{OWN}/", "Host": "app.test"}, 200),
        ({"Referer": f"{OWN}/", "Host": "gateway", "X-Forwarded-Host": "app.test:8080"}, 200),
        ({"Referer": f"{LISTED}/page"}, 200),
        ({"Referer": f"{OTHER}/", "Authorization": "Bearer of-a-native-app"}, 200),
        ({"Accept": PAGE, "Sec-Fetch-Site": "none"}, 200),
        ({"Accept": "text/event-stream"}, 200),
        ({"Accept": JAVA}, 200),
    ],
)
def test_another_sites_get_neither_starts_nor_stops_a_run(gateway, upstream, headers, status):
    upstream.route("/chat", lambda call: call.event("[DONE]"))
    query, headers = {"conversationId": "c", "message": "hi"}, {"Host": "app.test:8080"} | headers

    for path in ("/chat/stream", "/chat/stop"):
        assert gateway.client.get(path, params=query, headers=headers).status_code == status
    assert len(upstream.calls) == (status == 200)
