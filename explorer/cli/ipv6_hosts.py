"""Lets Panel serve a request to an IPv6 address."""

from tornado.httputil import HTTPServerRequest
from tornado.web import OutputTransform


class PlainHost(OutputTransform):
    """Panel splits a request's host at every colon, and fails. The page never uses it, so any name will do."""

    def __init__(self, request: HTTPServerRequest) -> None:
        if request.host.startswith("["):
            request.host = f"ipv6.invalid{request.host.rpartition(']')[2]}"
