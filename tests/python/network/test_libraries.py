"""urllib, requests and httpx behave as they do over a socket."""

import json
import urllib.parse

import pytest

import isolet
from network.servers import Site
from support import evaluate

METHODS = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE"]
# Each defines `ask`, which gives the status, the body and the headers.
CLIENTS = {
    "urllib": """
import urllib.error, urllib.request
async def ask(method, url, body=None, headers={}, timeout=20):
    try:
        response = urllib.request.urlopen(urllib.request.Request(url, body, headers, method=method), timeout=timeout)
    except urllib.error.HTTPError as error:
        response = error
    return response.status, response.read(), response.headers
""",
    "requests": """
import requests
async def ask(method, url, body=None, headers={}, timeout=20):
    response = requests.request(method, url, data=body, headers=headers, timeout=timeout)
    return response.status_code, response.content, response.headers
""",
    "httpx": """
import httpx
async def ask(method, url, body=None, headers={}, timeout=20):
    response = httpx.request(method, url, content=body, headers=headers, timeout=timeout, follow_redirects=True)
    return response.status_code, response.content, response.headers
""",
    "async httpx": """
import httpx
async def ask(method, url, body=None, headers={}, timeout=20):
    async with httpx.AsyncClient(follow_redirects=True) as client:
        response = await client.request(method, url, content=body, headers=headers, timeout=timeout)
    return response.status_code, response.content, response.headers
""",
}
CONNECT_ERRORS = {"urllib": "URLError", "requests": "ConnectionError", "httpx": "ConnectError"}
each_client = pytest.mark.parametrize("client", CLIENTS)


def run(client, source, site, **options):
    network = isolet.Network(options.pop("allow", [site.url]), methods=METHODS, **options)
    return isolet.run(CLIENTS[client] + source, inputs={"url": site.url}, network=network)


def value(*args, **options):
    result = run(*args, **options)
    assert result.ok, result.error
    return result.value


@each_client
@pytest.mark.parametrize("method", METHODS)
def test_each_method(client, method, site):
    status, body = value(client, f"(await ask({method!r}, url + '/a%20b?x=%2F&y=1'))[:2]", site)
    assert (status, site.seen[0][:2]) == (200, (method, "/a%20b?x=%2F&y=1"))
    assert body == b"" if method == "HEAD" else json.loads(body)["method"] == method


@each_client
@pytest.mark.parametrize("body", ["b'text'", "bytes(range(256)) * 9000 + b'x'", "b'\\xff\\0'", "b'\\xff'"])
def test_a_body_goes_and_comes_back_whole(client, body, site):
    assert value(client, f"(await ask('POST', url + '/echo', {body}))[1] == {body}", site) is True


@pytest.mark.parametrize("client", ["urllib", "requests", "httpx"])
def test_a_body_in_chunks(client, site):
    assert (
        value(client, "(await ask('PUT', url + '/echo', iter([b'a\\r\\n', b'0\\r\\n'])))[1]", site)
        == b"a\r\n0\r\n"
    )


@each_client
def test_headers_go_as_they_were_given(client, site):
    value(
        client, "await ask('POST', url, b'x', {'X-A': 'b: c', 'X-Empty': '', 'Content-Type': 'a/b'}); 0", site
    )
    headers = site.seen[0].headers
    assert (headers["X-A"], headers["X-Empty"], headers.get_all("Content-Type")) == ("b: c", "", ["a/b"])


@each_client
def test_a_status_of_failure_is_a_response(client, site):
    source = "[(await ask('GET', f'{url}/status?code={code}'))[0] for code in (204, 404, 500)]"
    assert value(client, source, site) == [204, 404, 500]


@each_client
def test_a_compressed_body_arrives_plain(client, site):
    source = "_, body, headers = await ask('GET', url + '/gzip?size=5000')\nbody, headers['Content-Length']"
    assert value(client, source, site) == (bytes(5000), "5000")


@each_client
@pytest.mark.parametrize(
    "text",
    [
        "HTTP/1.1 100 Continue\r\nX-A: early\r\n\r\nHTTP/1.1 200 OK\r\nX-A: caf\xe9\r\nContent-Length: 2\r\n\r\nhi",
        "HTTP/1.1 200 OK\r\nX-A: caf\xe9\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nh\r\n1\r\ni\r\n0\r\nX-A: late\r\n\r\n",
        "HTTP/1.0 200\nX-A: caf\xe9\n\nhi",
    ],
)
def test_the_shapes_of_a_reply(client, text, site):
    source = f"r = await ask('GET', url + '/raw?text={urllib.parse.quote(text)}')\nr[0], r[1], r[2]['X-A']"
    assert value(client, source, site) == (200, b"hi", "café")


@each_client
@pytest.mark.parametrize(
    "text", ["HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", "no HTTP", "HTTP/1.1 200 OK\r\nX"]
)
def test_a_broken_reply_is_an_error(client, text, site):
    error = run(client, f"await ask('GET', url + '/raw?text={urllib.parse.quote(text)}')", site).error
    assert error.type in ("ConnectionError", "ReadError")


@each_client
def test_a_redirect_is_followed(client, site):
    body = value(client, "(await ask('POST', url + '/redirect?code=303&to=/there', b'x'))[1]", site)
    assert json.loads(body) == {"method": "GET", "target": "/there"}


@each_client
def test_a_refusal_is_the_librarys_own_error_and_says_what_is_allowed(client, site):
    error = run(client, "await ask('GET', url + '/v2/a')", site, allow=[f"{site.url}/v1/"]).error
    assert (error.type, site.seen) == (CONNECT_ERRORS[client.split()[-1]], [])
    assert f"The host allows {', '.join(METHODS)} for URLs that start with {site.url}/v1/" in error.message
    assert "_isolet" not in error.traceback


@each_client
def test_a_timeout_is_the_librarys_own_error(client, site):
    error = run(client, "await ask('GET', url + '/hang', timeout=0.05)", site).error
    assert error.type == ("TimeoutError" if client == "urllib" else "ReadTimeout")
    assert site.left.wait(20)


@each_client
def test_without_a_grant_there_is_no_network(client, site):
    result = isolet.run(CLIENTS[client] + f"await ask('GET', {site.url!r})")
    assert ("this sandbox has no network" in result.error.message, result.calls, site.seen) == (True, [], [])


@each_client
def test_https(client, certificate):
    with Site(certificate) as site:
        named = site.url.replace("127.0.0.1", "localhost")
        source, allow = f"(await ask('GET', {named!r}))[0]", [named, site.url]
        assert value(client, source, site, allow=allow, ca_file=certificate) == 200
        assert "certificate" in run(client, source, site, allow=allow).error.message
        assert "subject name" in run(client, "await ask('GET', url)", site, ca_file=certificate).error.message
        assert len(site.seen) == 1


def test_sessions_keep_cookies_and_streams_can_be_read(site):
    source = """
        import httpx, requests
        with requests.Session() as one, httpx.Client(base_url=url) as two:
            one.get(url + "/cookies"), two.get("/cookies")
            with two.stream("GET", "/cookies") as response:
                streamed = b"".join(response.iter_bytes())
            result = b"".join(one.get(url + "/cookies", stream=True).iter_content(3)), streamed
    """
    assert (
        evaluate(source, inputs={"url": site.url}, network=isolet.Network([site.url])) == (b"a=1; b=2",) * 2
    )


def test_async_requests_overlap(site):
    source = """
        import asyncio, httpx
        async with httpx.AsyncClient(timeout=None) as client:
            replies = await asyncio.gather(*(client.get(f"{url}/meet?count=50&n={n}") for n in range(100)))
        [reply.json() for reply in replies]
    """
    assert evaluate(source, inputs={"url": site.url}, network=isolet.Network([site.url])) == list(range(100))


def test_a_projects_own_copy_of_a_package_wins():
    assert evaluate("import idna, urllib3\nidna.mine", files={"idna.py": "mine = 1"}) == 1


def test_a_client_that_is_imported_anew_still_works(site):
    source = """
        import sys, requests, httpx
        for name in [name for name in sys.modules if name.startswith(("requests", "urllib3", "httpx"))]:
            del sys.modules[name]
        import requests, httpx
        requests.get(url).status_code, httpx.get(url).status_code
    """
    assert evaluate(source, inputs={"url": site.url}, network=isolet.Network([site.url])) == (200, 200)
