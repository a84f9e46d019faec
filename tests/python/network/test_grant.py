"""What a grant holds back. tests/c/test_policy.c has the rules for URLs and addresses."""

import urllib.parse

import pytest

import isolet
from support import value_of

KEY = "k3y-0f-the-h0st"
GET = "import requests\nrequests.get(url, headers=headers).text"


def keyed(site, *allow, prefix="", **options):
    headers = {site.url + prefix: {"Authorization": f"Bearer {KEY}"}}
    return isolet.Network(allow or [site.url], headers=headers, **options)


def get(url, network, headers=None, **options):
    return isolet.run(GET, inputs={"url": url, "headers": headers}, network=network, **options)


def ask_host(*args, network, **details):
    """As a program that goes round the libraries would."""
    source = "import _isolet_core\n_isolet_core.request(*args, **details)"
    return isolet.run(source, inputs={"args": args, "details": details}, network=network)


def test_the_host_adds_its_header_in_place_of_the_programs(site):
    value_of(get(site.url, keyed(site), {"authorization": "mine"}))
    assert site.seen[0].headers.get_all("Authorization") == [f"Bearer {KEY}"]


def test_a_secret_is_in_no_result_or_guest_even_if_the_server_repeats_it(site):
    with isolet.Session(network=keyed(site)) as session:
        result = session.run(
            f"import requests\nr = requests.get('{site.url}/echo')\nr.text, r.headers['X-Got']"
        )
        assert [f"Bearer {'*' * len(KEY)}" in text for text in result.value] == [True, True]
        assert [(call.name, call.args[0]) for call in result.calls] == [("<http>", "GET")]
        assert KEY not in repr((result.calls[0].kwargs, keyed(site)))
        with isolet.Session.load(session.dump()) as loaded:
            assert loaded.run("r.text").value == result.value[0]


def test_a_secret_does_not_follow_a_redirect(site, other):
    network = keyed(site, site.url, other.url, prefix="/v1/")
    for to in (f"{other.url}/v1/a", "/v2/a", "/v1/../v2/b", "/v1/a"):
        value_of(get(f"{site.url}/v1/redirect?to={to}", network))
    keyless = [each.target for each in site.seen + other.seen if "Authorization" not in each.headers]
    assert keyless == ["/v2/a", "/v2/b", "/v1/a"]


def test_each_redirect_is_judged(site, other):
    for to in (other.url, "/v2/", "/v1/%252e%252e/v2"):
        error = get(f"{site.url}/v1/redirect?to={to}", isolet.Network([f"{site.url}/v1/"])).error
        assert "refused" in error.message
    assert (len(site.seen), other.seen) == (3, [])


def test_the_url_that_was_judged_is_the_one_that_is_sent(site):
    network = isolet.Network([f"{site.url}/v1/"])
    value_of(ask_host("GET", site.url.upper() + "/x/%2E./%76%31/./é#f", network=network))
    assert site.targets == ["/v1/%C3%A9"]


def test_a_name_at_loopback_needs_its_address_allowed(site):
    named = site.url.replace("127.0.0.1", "localhost")
    for allow in ([named], ["http://"], [named, "http://127.0.0.1:1/"]):
        assert "private, loopback or link-local" in get(named, isolet.Network(allow)).error.message
    assert site.seen == []
    assert get(named, isolet.Network([named, site.url])).ok


def test_the_program_cannot_choose_the_host_header_or_smuggle_a_request(site):
    network = isolet.Network([site.url], methods=["POST"])
    headers = [["Host", "elsewhere"], ["Content-Length", "0"], ["Transfer_Encoding", "chunked"]]
    value_of(ask_host("POST", site.url, network=network, headers=headers, body="GET / HTTP/1.1\r\n\r\n"))
    [seen] = site.seen
    assert (seen.headers.get_all("Host"), len(seen.body)) == ([site.url.removeprefix("http://")], 18)


def test_a_body_that_the_server_leaves_unread_is_no_request(site):
    source = (
        "import requests\nrequests.get(url, data='DELETE /admin HTTP/1.1\\r\\nX: ')\nrequests.get(url).ok"
    )
    assert isolet.run(source, inputs={"url": site.url}, network=keyed(site)).value is True
    assert site.targets == ["/", "/"]


@pytest.mark.parametrize(
    "details",
    [
        {"headers": [["A", "b\r\nC: d"]]},
        {"headers": [["A: b\r\nC", "d"]]},
        {"headers": [["A", "b\0"]]},
        {"headers": [["", ""]]},
        {"headers": [["X-HTTP-Method-Override", "DELETE"]]},
        {"headers": [["x_original_url", "/admin"]]},
        {"headers": [["A", "b" * 70000]]},
        {"headers": [["A", "b"]] * 300},
        {"headers": [1]},
        {"body": 1},
    ],
)
def test_a_hostile_call_is_refused(site, details):
    error = ask_host("GET", site.url, network=isolet.Network([site.url]), **details).error
    assert (error.message.startswith("refused: "), site.seen) == (True, [])


def test_a_program_that_asks_the_host_without_a_grant_is_refused(site):
    assert ("not granted" in ask_host("GET", site.url, network=None).error.message, site.seen) == (True, [])


def test_the_hosts_proxy_settings_count_for_nothing(site, other, monkeypatch):
    for name in ("http_proxy", "ALL_PROXY"):
        monkeypatch.setenv(name, other.url)
    value_of(get(site.url, keyed(site)))
    assert (len(site.seen), other.seen) == (1, [])


@pytest.mark.parametrize("path", ["zeros", "gzip"])
def test_a_reply_is_bounded_also_after_decompression(site, path):
    def fetch(size):
        source = f"import requests\nlen(requests.get('{site.url}/{path}?size={size}').content)"
        return isolet.run(source, network=keyed(site), limits=isolet.Limits(message=1 << 20))

    assert fetch(786_000).value == 786_000
    assert "three quarters of the message limit" in fetch(50_000_000).error.message


def test_replies_that_the_program_leaves_with_the_host_are_bounded(site):
    source = f"""
import _isolet_core as core, time
handles = [core.start(core.request, ("GET", "{site.url}/gzip?size=8000000"), {{}}) for _ in range(30)]
for _ in handles:
    core.wait(-1, True)
failures = []
for handle in handles:
    try:
        core.take(core.request, handle)
    except ToolError as error:
        failures.append(str(error))
failures
"""
    failures = value_of(isolet.run(source, network=keyed(site), limits=isolet.Limits(memory=100 << 20)))
    assert 30 - len(failures) <= 13
    assert all("past the memory limit" in each for each in failures)


@pytest.mark.parametrize("path", ["hang", "drip"])
def test_the_hosts_timeout_holds_for_the_whole_request(site, path):
    assert (
        "the host allows a request 0.2 s" in get(f"{site.url}/{path}", keyed(site, timeout=0.2)).error.message
    )


def test_the_end_of_a_run_ends_its_requests(site):
    assert get(f"{site.url}/hang", keyed(site), limits=isolet.Limits(wall=1)).error.kind == "wall"
    assert site.left.wait(20)


def test_a_refused_request_is_not_tried_again(site):
    source = "import urllib3\nurllib3.PoolManager(retries=5).request('DELETE', url)"
    result = isolet.run(source, inputs={"url": site.url}, network=keyed(site))
    assert (result.error.message.startswith("refused: DELETE"), len(result.calls)) == (True, 1)


def test_the_default_timeout_of_sockets_holds(site):
    source = f"import socket, urllib.request\nsocket.setdefaulttimeout(0.05)\nurllib.request.urlopen('{site.url}/hang')"
    assert "nothing came for 0.05 s" in isolet.run(source, network=keyed(site)).error.message


def test_a_port_where_nothing_listens(site):
    site.__exit__()
    assert "cannot connect" in get(site.url, keyed(site)).error.message


def test_a_request_counts_as_a_call(site):
    result = get(
        f"{site.url}/redirect?to={urllib.parse.quote('/a')}", keyed(site), limits=isolet.Limits(calls=1)
    )
    assert ("calls limit" in result.error.message, len(site.seen)) == (True, 1)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"allow": []}, "at least one"),
        ({"allow": ["example.com"]}, "http:// or https://"),
        ({"allow": ["ftp://example.com/"]}, "http:// or https://"),
        ({"allow": ["https://*.example.com/"]}, "cannot use the prefix"),
        ({"allow": ["https://example.com/v1/*"]}, "wildcard"),
        ({"allow": [f"https://example.com/?key={KEY}"]}, "no query"),
        ({"allow": [f"https://me:{KEY}@example.com/"]}, "user's name"),
        ({"methods": ["trace"]}, "cannot be allowed"),
        ({"methods": ["GET POST"]}, "not the name of a method"),
        ({"headers": {"https://example.org/": {"A": KEY}}}, "where no URL is allowed"),
        ({"headers": {"https://": {"A": KEY}}}, "cannot use the prefix"),
        ({"headers": {"https://example.com/": {"A": f"{KEY}\n"}}}, "line end"),
        ({"headers": {"https://example.com/": {f"A: {KEY}": ""}}}, "name may hold no"),
        ({"headers": {"https://example.com/": {"Host": KEY}}}, "belongs to the connection"),
        ({"timeout": 0}, "above 0"),
        ({"ca_file": "/dev/null"}, "cannot read certificates"),
    ],
)
def test_a_wrong_grant_is_named_and_shows_no_secret(options, words):
    with pytest.raises(ValueError, match=words) as caught:
        isolet.Network(**{"allow": ["https://example.com/"], **options})
    assert KEY not in str(caught.value)
