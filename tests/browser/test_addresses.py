"""`serve` under other names than 127.0.0.1."""

import json
import socket
import subprocess
import sys

import pytest
from playwright.sync_api import expect


@pytest.mark.thorough(one_in=2)
@pytest.mark.parametrize(
    ("flags", "printed", "opened"),
    [("--address ::1", "[::1]", "[::1]"), ("--allow-origin devbox.localhost", "127.0.0.1", "devbox.localhost")],
)
def test_the_page_works(browser, pytestconfig, flags, printed, opened):
    if "::" in flags:
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError:
            pytest.skip("no IPv6 loopback")
    command = [sys.executable, "-m", "explorer", "serve", "--no-browser", "--json", "--port=0", *flags.split()]
    with (
        subprocess.Popen(command, cwd=pytestconfig.rootpath, stdout=subprocess.PIPE) as server,
        browser.new_page() as page,
    ):
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert url.startswith(f"http://{printed}:")
            page.goto(url.replace(printed, opened))
            expect(page.locator(".fa-verdict")).to_have_text("ok")
        finally:
            server.terminate()
