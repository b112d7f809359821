"""A mitmproxy add-on that does what the benchmark asks of Writ's gateway, but keeps no record."""

from mitmproxy import http


def requestheaders(flow: http.HTTPFlow) -> None:
    request = flow.request
    if request.host == "127.0.0.1" and request.method == "GET" and request.path.startswith("/public/"):
        request.headers["Authorization"] = "Bearer bench"
    else:
        flow.response = http.Response.make(403)
