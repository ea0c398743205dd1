"""The LangSmith door deletes nothing unasked, drops nothing in silence, and opens older boxes."""

import dataclasses

import pytest

from tests.e2e.test_langsmith import API, Api, output
from tests.support.released import released
from tests.support.service import Service


@pytest.mark.parametrize(("flags", "seconds"), [((), 0), (("--retention", "720h"), 30 * 86400)])
def test_a_box_is_deleted_only_when_its_client_or_the_operator_says(cubby, flags, seconds):
    with Service(cubby, *flags) as service:
        for asked, given in [({}, seconds), ({"delete_after_stop_seconds": 120}, 120)]:
            made = Api(service).call("POST", f"{API}/boxes", asked)
            assert made["delete_after_stop_seconds"] == given


def test_a_reader_that_missed_output_is_told(cubby):
    def errors(messages):
        return "".join(message["data"] for message in messages if message["type"] == "stderr")

    with Service(cubby) as service:
        api = Api(service)
        data = api.create()
        command = "echo begun >&2; head -c 20000000 /dev/zero | tr '\\0' x"
        whole = api.messages(data, type="execute", command=command, command_id="long")
        assert (len("".join(output(whole))), errors(whole)) == (20_000_000, "begun\n")
        late = api.messages(data, type="reconnect", command_id="long")
        assert len("".join(output(late))) < 20_000_000
        assert errors(late).startswith("begun\ncubby: a reader missed some output")


def test_a_box_of_the_last_release_keeps_its_files_and_can_write_under_the_root(cubby):
    older = dataclasses.replace(cubby, program=released() / "build/bin/cubby")
    with Service(older) as service:
        data = Api(service).create()
        assert Api(service).upload(data, "notes", b"kept\n") == 200
    with Service(cubby) as service:
        command = "mkdir /large_tool_results && cat notes"
        assert output(Api(service).messages(data, type="execute", command=command)) == ["kept\n"]
