"""Which pages `serve` lets in."""

from urllib.parse import urlsplit

import pytest
from bokeh.server.util import check_allowlist

from explorer.cli.origins import allowed_origins

ORIGINS = [
    "http://devbox:5006",
    "http://devbox:8080",
    "https://devbox",
    "http://other:5006",
    "http://a.lab:5006",
    "http://[fd00::1]:5006",
    "http://[fd00::1]",
]


def let_in(origins, address="127.0.0.1", further=()):
    return [each for each in origins if check_allowlist(urlsplit(each).netloc, allowed_origins(address, 5006, further))]


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        ("devbox", ["http://devbox:5006", "https://devbox"]),
        ("DevBox:8080", ["http://devbox:8080"]),
        ("http://devbox:5006/app", ["http://devbox:5006"]),
        ("https://devbox:443/", ["https://devbox"]),
        ("*.lab", ["http://a.lab:5006"]),
        ("fd00:0::1", ["http://[fd00::1]:5006", "http://[fd00::1]"]),
        ("http://[fd00::1]:5006", ["http://[fd00::1]:5006"]),
        ("*", ORIGINS),
    ],
)
def test_a_further_name_lets_in_that_host_and_no_other(given, expected):
    assert let_in(ORIGINS, further=[given]) == expected


def test_by_default_only_loopback_and_the_address_are_let_in():
    own = ["http://localhost:5006", "http://127.0.0.1:5006", "http://[::1]:5006"]
    assert let_in([*own, *ORIGINS]) == own
    assert let_in(ORIGINS, "FD00::1") == ["http://[fd00::1]:5006"]


@pytest.mark.parametrize("given", ["", ":80", "devbox:port", "devbox:99999", "ftp://devbox", "a b", "[::1", "a:b:c"])
def test_a_bad_origin_is_named(refusal, given):
    assert "takes HOST, HOST:PORT or a URL" in refusal("serve --no-browser --port 0 --allow-origin", given)


def test_a_bad_address_is_named(refusal):
    assert "--address takes" in refusal("serve --no-browser --port 0 --address a..b")
