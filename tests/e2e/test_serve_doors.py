"""What the service gives every door, through a door made to use all of it."""

import base64
import json

import pytest
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from tests.support.build import BUILD, SANITIZED, Cubby
from tests.support.service import Service, eventually

MIB = 1 << 20
LARGE_MIB = 16 if SANITIZED else 256
FORM = {"Content-Type": "multipart/form-data; boundary=edge"}


def echo_service(home, *flags):
    return Service(Cubby(BUILD / "tests/cubby-echo", home), *flags)


@pytest.fixture(scope="module")
def service(tmp_path_factory):
    with echo_service(tmp_path_factory.mktemp("echo")) as running:
        yield running


def ask(connection, method, path, body=None, headers=None):
    connection.request(method, path, body, headers or {})
    response = connection.getresponse()
    return response.status, response.read()


def test_path_parts_and_query_are_decoded_after_routing(service):
    path = "/json/a%2Fb+c/%E6%8A%A5/x?other&q=1+%2B+1"
    status, body = service.request("POST", path, b'\xef\xbb\xbf{"k": 1}\r\n')
    assert status == 200
    assert json.loads(body) == {"name": "a/b+c", "rest": "报/x", "q": "1 + 1", "body": {"k": 1}}


def test_refusals_take_the_doors_shape(service):
    for method, path, body, status in [
        ("POST", "/json/a/", b"{broken", 400),
        ("POST", "/json/a/", b" " * (17 * MIB), 413),
        ("POST", "/refuse", b"x" * (8 * MIB), 422),
        ("POST", "/form", b"plain", 400),
        ("DELETE", "/form", None, 405),
    ]:
        got, text = service.request(method, path, body)
        assert (got, json.loads(text)["status"]) == (status, status)
    assert service.request("GET", "/nowhere")[0] == 404


def test_every_request_on_a_kept_connection_needs_the_token(service):
    basic = "Basic " + base64.b64encode(f"anyone:{service.token}".encode()).decode()
    with service.http() as connection:
        assert ask(connection, "POST", "/json/a/", b"1", service.bearer)[0] == 200
        first = connection.sock
        assert ask(connection, "POST", "/json/a/", b"1")[0] == 401
        assert ask(connection, "POST", "/json/a/", b"1", {"Authorization": basic})[0] == 200
        assert connection.sock is first


def test_a_kept_connection_can_be_upgraded_with_the_token_only(service):
    def upgrade(headers):
        with service.http() as connection:
            assert ask(connection, "GET", "/metrics", None, service.bearer)[0] == 200
            connection.sock.settimeout(None)
            url = f"ws://{service.address}/echo"
            with connect(url, sock=connection.sock, additional_headers=headers) as socket:
                socket.send("报" * 200_000)
                return socket.recv(30)

    assert upgrade(service.bearer) == "报" * 200_000
    with pytest.raises(InvalidStatus) as refusal:
        upgrade({})
    assert json.loads(refusal.value.response.body)["status"] == 401


def test_large_bodies_stream_both_ways_in_flat_memory(tmp_path):
    def form():
        yield b'--edge\r\nContent-Disposition: form-data; name="file"; filename="f"\r\n\r\n'
        yield from [b"\r\n--edg" + bytes(MIB - 7)] * LARGE_MIB
        yield b"\r\n--edge--\r\n"

    with echo_service(tmp_path) as service, service.http() as connection:
        before = service.peak_memory_bytes()
        _, sizes = ask(connection, "POST", "/form", form(), service.bearer | FORM)
        assert json.loads(sizes) == {"file": LARGE_MIB * MIB}
        connection.request("GET", f"/blocks/{LARGE_MIB * 16}", headers=service.bearer)
        response = connection.getresponse()
        assert sum(map(len, iter(lambda: response.read(MIB), b""))) == LARGE_MIB * MIB
        assert SANITIZED or service.peak_memory_bytes() - before < 8 * MIB


def test_a_form_that_is_cut_short_is_refused(service):
    body = b'--edge\r\nContent-Disposition: form-data; name="file"\r\n\r\nhalf'
    assert service.request("POST", "/form", body, service.bearer | FORM)[0] == 400


def test_head_gives_the_size_and_no_body(service):
    with service.http() as connection:
        connection.request("HEAD", "/blocks/2", headers=service.bearer)
        response = connection.getresponse()
        assert (response.getheader("Content-Length"), response.read()) == ("131072", b"")
        assert ask(connection, "GET", "/healthz") == (200, b"ok\n")


def test_an_event_arrives_at_once_and_the_handler_learns_that_its_client_left(service):
    with service.http() as connection:
        connection.request("GET", "/events/600000", headers=service.bearer)
        with connection.getresponse() as response:
            assert response.readline() == b"data: 1\n"
    eventually(lambda: service.metrics()["cubby_echo_leavers_total"] == 1)


def test_a_handler_may_pause_for_longer_than_a_client_may(tmp_path):
    with echo_service(tmp_path, "--client-timeout", "1s") as service:
        assert service.request("GET", "/events/2200") == (200, b"data: 1\ndata: 2\n")


def test_stopping_cuts_off_a_client_that_does_not_read(tmp_path):
    with echo_service(tmp_path, "--drain", "100ms") as service, service.http() as connection:
        connection.request("GET", "/blocks/100000", headers=service.bearer)
        assert connection.getresponse().status == 200
        service.stop()
