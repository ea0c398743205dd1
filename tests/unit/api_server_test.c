/* The API's server through a client that joined it by the state folder's socket. */
#include "box/api/owner.h"
#include "sdk/core/file.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/tool_check.h"

#include <cubby/encoding.h>
#include <dirent.h>
#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/param.h>

#include <cmocka.h>

#define WAIT cubby_wait_for(60000)
#define CAP_BYTES (3 << 20)
#define SPOOL_BYTES (12 << 20)

typedef struct rig {
    api_server *door;
    client *client;
    box *box;
    int spool_fd;
    engine_fixture *fixture;
    cubby_error error;
} rig;

static void join(rig *rig) {
    client_clear(&rig->client);
    client_options options = {.settings = &rig->fixture->settings};
    assert_int_equal(client_open(&options, WAIT, &rig->client, NULL), 0);
}

static int rig_setup(void **state) {
    rig *rig = calloc(1, sizeof *rig);
    rig->fixture = *state;
    assert_int_equal(
        api_server_open(rig->fixture->engine, rig->fixture->state_dir, &rig->door, NULL), 0);
    join(rig);
    rig->box = engine_fixture_box(rig->fixture, NULL);
    CUBBY_AUTO_VALUE cubby_value *spool =
        cubby_string_printf("%s/%s", rig->fixture->folder, box_id(rig->box));
    assert_int_equal(
        folder_open_made(AT_FDCWD, cubby_as_text(spool).data, 0700, &rig->spool_fd, NULL), 0);
    *state = rig;
    return 0;
}

static int rig_teardown(void **state) {
    CUBBY_AUTO_FREE rig *rig = *state;
    client_close(rig->client);
    api_server_close(rig->door, WAIT);
    box_release(rig->box);
    return close(rig->spool_fd);
}

static int try_take(rig *rig, const char *action, cubby_value *data, cubby_value **reply) {
    CUBBY_AUTO_VALUE cubby_value *owned = data;
    cubby_object_set_take(owned, "box", cubby_string(box_id(rig->box)));
    return client_call(rig->client, action, owned, WAIT, reply, &rig->error);
}

static cubby_value *call_take(rig *rig, const char *action, cubby_value *data) {
    cubby_value *reply = NULL;
    if (try_take(rig, action, data, &reply) < 0) {
        fail_msg("%s failed: %s", action, rig->error.message);
    }
    return reply;
}

static void expect(rig *rig, const char *action, const char *data, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *reply = call_take(rig, action, check_json(data));
    check_members(reply, expected);
}

static void expect_failure(rig *rig, const char *action, const char *data, int code,
                           const char *part) {
    assert_int_equal(try_take(rig, action, check_json(data), NULL), code);
    check_holds(rig->error.message, part);
}

static int export_take(rig *rig, cubby_value *paths, cubby_value **result) {
    CUBBY_AUTO_VALUE cubby_value *owned = paths;
    client_spool spool = {rig->spool_fd, rig->spool_fd, CAP_BYTES, SPOOL_BYTES};
    return client_export(rig->client, box_id(rig->box), owned, spool, WAIT, result, &rig->error);
}

static int count_spooled(const rig *rig) {
    DIR *listing = fdopendir(openat(rig->spool_fd, ".", O_RDONLY | O_CLOEXEC));
    int count = -2;
    while (readdir(listing)) {
        count++;
    }
    closedir(listing);
    return count;
}

static void names_are_kept_or_made_safe(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"季度 报告（终）📊.xlsx", "季度 报告（终）📊.xlsx"},
        {"it's $x;.txt", "it's $x;.txt"},
        {"../../etc/passwd", "passwd"},
        {"C:\\Users\\a.csv", "a.csv"},
        {"a\nb\xFF", "a_b\xEF\xBF\xBD"},
        {"..", "attachment"},
        {"", "attachment"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(256);
        transfer_name(&name, cubby_text_of(rows[i][0]));
        assert_string_equal(name.data, rows[i][1]);
    }
}

/* Gives its bytes in uneven pieces, and then does `at_end`. */
typedef struct source {
    cubby_text bytes;
    int (*at_end)(rig *rig);
    rig *rig;
} source;

static int source_read(void *user, files_sink *sink, void *sink_user, cubby_error *error) {
    const source *self = user;
    for (size_t at = 0; at < self->bytes.size; at += 300007) {
        cubby_text piece = {self->bytes.data + at, MIN(self->bytes.size - at, 300007)};
        CUBBY_TRY(sink(sink_user, piece, error));
    }
    return self->at_end ? self->at_end(self->rig) : 0;
}

static int import(rig *rig, const char *name, source given, cubby_value **item) {
    CUBBY_AUTO_VALUE cubby_value *target = CUBBY_OBJECT_OF(
        {"box", cubby_string(box_id(rig->box))}, {"folder", cubby_string("/workspace/in")},
        {"name", cubby_string(name)}, {"max_file_bytes", cubby_int(CAP_BYTES)});
    given.rig = rig;
    return client_upload(rig->client, target, source_read, &given, WAIT, item, &rig->error);
}

static void files_keep_their_bytes_both_ways_up_to_the_limit(void **state) {
    rig *rig = *state;
    static const size_t sizes[] = {0, 3001, FILES_CHUNK_BYTES + 1, CAP_BYTES};
    CUBBY_AUTO_BUFFER cubby_buffer bytes = cubby_buffer_init(CAP_BYTES + 1);
    arc4random_buf(cubby_buffer_extend(&bytes, bytes.max_bytes), bytes.max_bytes);
    CUBBY_AUTO_BUFFER cubby_buffer name = cubby_buffer_init(300);
    for (int i = 0; i < 90; i++) {
        cubby_buffer_append_string(&name, "报");
    }
    cubby_buffer_append_string(&name, ".pdf");
    for (size_t i = 0; i < CUBBY_COUNT(sizes); i++) {
        cubby_text sent = {bytes.data, sizes[i]};
        CUBBY_AUTO_VALUE cubby_value *item = NULL;
        assert_int_equal(import(rig, name.data, (source){sent}, &item), 0);
        assert_string_equal(cubby_get_string(item, "name", ""), name.data + strlen("报") * 12);
        CUBBY_AUTO_VALUE cubby_value *result = NULL;
        assert_int_equal(
            export_take(rig, CUBBY_ARRAY_OF(cubby_value_ref(cubby_get(item, "path"))), &result), 0);
        const cubby_value *file = cubby_at(cubby_get(result, "files"), 0);
        char digest[CUBBY_SHA256_HEX_SIZE];
        cubby_sha256_hex(digest, sent);
        assert_string_equal(cubby_get_string(file, "sha256", ""), digest);
        CUBBY_AUTO_BUFFER cubby_buffer got = cubby_buffer_init(bytes.max_bytes);
        assert_int_equal(file_read(rig->spool_fd, cubby_get_string(file, "spool", ""), &got, NULL),
                         0);
        assert_int_equal(got.size, sent.size);
        assert_int_equal(memcmp(cubby_buffer_text(&got).data, sent.data, sent.size), 0);
        CUBBY_AUTO_VALUE cubby_value *removed =
            call_take(rig, "remove_exported", cubby_value_copy(result));
        assert_null(cubby_get(removed, "warning"));
    }
    assert_int_equal(import(rig, "big.bin", (source){cubby_buffer_text(&bytes)}, NULL),
                     CUBBY_TOO_LARGE);
    check_holds(rig->error.message,
                "big.bin has 3145729 bytes, but --max-file-size allows 3145728 (3 MiB)");
    fixture_expect(rig->box, "ls -A in; rmdir in; ln -s /tmp in", "");
    assert_int_equal(import(rig, "a", (source){cubby_text_of("a")}, NULL), CUBBY_INVALID);
}

static void an_import_takes_a_whole_file_and_replaces_nothing(void **state) {
    rig *rig = *state;
    expect(rig, "import", "{'name': 'a.txt', 'bytes': 'YWJj'}",
           "{'name': 'a.txt', 'path': '/workspace/inbox/a.txt', 'size': 3}");
    expect(rig, "import", "{'name': 'a.txt', 'bytes': 'ZA=='}", "{'name': 'a-2.txt', 'size': 1}");
    fixture_expect(rig->box, "cat inbox/a.txt inbox/a-2.txt", "abcd");
    expect_failure(rig, "upload", "{'id': 'u', 'name': 'b', 'size': 268435457, 'bytes': 'ZA=='}",
                   CUBBY_TOO_LARGE, "the box service's --max-file-size allows 268435456 (256 MiB)");
}

static const char two_chunks[FILES_CHUNK_BYTES + 1];

static int take_the_name(rig *rig) {
    fixture_expect(rig->box, "ls -A in; echo mine > in/a.tar.gz", "");
    return 0;
}

static void a_name_that_is_taken_during_an_import_is_left_alone(void **state) {
    rig *rig = *state;
    CUBBY_AUTO_VALUE cubby_value *item = NULL;
    source given = {{two_chunks, sizeof two_chunks}, take_the_name};
    assert_int_equal(import(rig, "a.tar.gz", given, &item), 0);
    check_members(item, "{'path': '/workspace/in/a-2.tar.gz', 'size': 1048577}");
    fixture_expect(rig->box, "cat in/a.tar.gz; wc -c < in/a-2.tar.gz", "mine\n1048577\n");
}

static int break_off(rig *rig) {
    return cubby_fail(&rig->error, CUBBY_CANCELLED, "the source broke off");
}

static void an_import_that_breaks_off_leaves_no_file_and_no_draft(void **state) {
    rig *rig = *state;
    source given = {{two_chunks, sizeof two_chunks}, break_off};
    assert_int_equal(import(rig, "a", given, NULL), CUBBY_CANCELLED);
    check_holds(rig->error.message, "the source broke off");
    for (cubby_wait wait = WAIT;;) {
        CUBBY_AUTO_VALUE cubby_value *status = engine_status(rig->fixture->engine);
        if (cubby_get_int(status, "processes", -1) == 0) {
            break;
        }
        assert_int_equal(cubby_wait_sleep(wait, 5, "the file service to end", NULL), 0);
    }
    fixture_expect(rig->box, "ls -A in", "");
}

static void one_bad_path_fails_the_whole_export(void **state) {
    rig *rig = *state;
    static const char *const rows[][2] = {
        {"./a.png", "./a.png is not absolute"},
        {"/workspace/d", "/workspace/d is a directory"},
        {"/workspace/none", "not found: /workspace/none"},
        {"/workspace/d/../good", "\"..\" part"},
        {"/workspace//good", "empty"},
        {"/workspace/a\\b", "backslash"},
        {"/workspace/good", "listed twice"},
        {"/workspace/link", "\"link\" is a symbolic link"},
        {"/workspace/here/good", "\"here\" is a symbolic link"},
        {"/workspace/pipe", "not a regular file"},
    };
    fixture_expect(rig->box, "echo 1 > good; mkdir d; ln -s good link; ln -s . here; mkfifo pipe",
                   "");
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *result = NULL;
        cubby_value *paths =
            CUBBY_ARRAY_OF(cubby_string("/workspace/good"), cubby_string(rows[i][0]));
        assert_true(export_take(rig, paths, &result) < 0);
        check_holds(rig->error.message, rows[i][1]);
        assert_null(result);
    }
    assert_int_equal(count_spooled(rig), 0);
    fixture_expect(rig->box, "cat good", "1\n");
}

static void an_export_over_a_limit_gives_its_details(void **state) {
    rig *rig = *state;
    fixture_expect(rig->box, "truncate -s 3145729 big; truncate -s 3M 1 2 3 4 5; echo > 6", "");
    CUBBY_AUTO_VALUE cubby_value *alone = NULL;
    assert_int_equal(export_take(rig, check_json("['/workspace/big']"), &alone), CUBBY_LIMIT);
    check_members(alone, "{'limit_type': 'file_bytes', 'limit': 3145728, 'actual': 3145729,"
                         " 'sandbox_paths': ['/workspace/big']}");
    cubby_value *paths = cubby_array();
    for (int i = 1; i <= 6; i++) {
        cubby_array_push_take(paths, cubby_string_printf("/workspace/%d", i));
    }
    CUBBY_AUTO_VALUE cubby_value *together = NULL;
    assert_int_equal(export_take(rig, paths, &together), CUBBY_LIMIT);
    check_members(together,
                  "{'limit_type': 'collection_bytes', 'actual': 15728641, 'remaining': 0}");
    assert_int_equal(count_spooled(rig), 0);
}

static void an_export_stops_once_the_spool_is_full_of_others_files(void **state) {
    rig *rig = *state;
    const char *paths = "['/workspace/1', '/workspace/2', '/workspace/3']";
    fixture_expect(rig->box, "truncate -s 3M 1 2 3", "");
    CUBBY_AUTO_VALUE cubby_value *first = NULL, *second = NULL;
    assert_int_equal(export_take(rig, check_json(paths), &first), 0);
    assert_int_equal(export_take(rig, check_json(paths), &second), CUBBY_LIMIT);
    check_holds(rig->error.message, "over 12582912 bytes would wait");
    assert_int_equal(count_spooled(rig), 3);
}

typedef struct change {
    box *box;
    const char *script; /* Runs when the first bytes have come. */
} change;

static int change_once(void *user, size_t index, cubby_text bytes, cubby_error *error) {
    (void)index, (void)bytes, (void)error;
    change *self = user;
    if (self->script) {
        fixture_expect(self->box, CUBBY_MOVE(self->script), "");
    }
    return 0;
}

static void a_file_that_changes_on_its_way_out_comes_whole_or_not_at_all(void **state) {
    rig *rig = *state;
    static const struct {
        const char *script;
        int64_t size; /* Or -1, if it is refused. */
    } rows[] = {
        {"printf new 1<>f", -1},          {"truncate -s 1M f", -1},     {": >f", -1},
        {"echo more >>f", (8 << 20) + 5}, {"echo >g; mv g f", 8 << 20}, {"rm f", 8 << 20},
    };
    CUBBY_AUTO_VALUE cubby_value *paths = check_json("['/workspace/f']");
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        fixture_expect(rig->box, "rm -f f; truncate -s 8M f; sleep 0.02", "");
        CUBBY_AUTO_VALUE cubby_value *result = NULL;
        int code = transfer_export(rig->box, paths, (transfer_cap){16 << 20}, change_once,
                                   &(change){rig->box, rows[i].script}, WAIT, &result, &rig->error);
        assert_int_equal(cubby_get_int(cubby_at(cubby_get(result, "files"), 0), "size", -1),
                         rows[i].size);
        if (code < 0) {
            check_holds(rig->error.message, "/workspace/f changed while it was being sent");
        }
    }
}

static void only_unchanged_files_are_removed_after_an_export(void **state) {
    rig *rig = *state;
    fixture_expect(rig->box, "echo 1 | tee same edited replaced", "1\n");
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_value *paths =
        check_json("['/workspace/edited', '/workspace/replaced', '/workspace/same']");
    assert_int_equal(export_take(rig, paths, &result), 0);
    fixture_expect(rig->box, "echo 2 > edited; echo 1 > new; mv new replaced", "");
    CUBBY_AUTO_VALUE cubby_value *reply =
        call_take(rig, "remove_exported", cubby_value_copy(result));
    check_holds(cubby_get_string(reply, "warning", ""), "/workspace/replaced has changed");
    fixture_expect(rig->box, "ls", "edited\nreplaced\n");
}

static void a_process_outlives_its_connection_and_never_runs_twice(void **state) {
    rig *rig = *state;
    const char *start = "{'id': 'p', 'script': 'echo ran >> log; cat; exit 4', 'stdin': true}";
    expect(rig, "process_start", start, "{'started': true}");
    expect(rig, "process_write", "{'id': 'p', 'offset': 0, 'bytes': 'YWJj'}", "{}");
    join(rig);
    expect(rig, "process_start", start, "{'started': false}");
    expect_failure(rig, "process_write", "{'id': 'p', 'offset': 9}", CUBBY_INVALID, "offset 3");
    expect(rig, "process_write", "{'id': 'p', 'offset': 0, 'bytes': 'YWJjZA==', 'close': true}",
           "{}");
    expect(rig, "process_wait", "{'id': 'p'}", "{'end': 'exited', 'exit_code': 4}");
    for (int i = 0; i < 2; i++) {
        CUBBY_AUTO_VALUE cubby_value *read =
            call_take(rig, "process_read", check_json("{'id': 'p', 'stdout_offset': 1}"));
        assert_string_equal(cubby_get_text(read, "stdout").data, "bcd");
        check_members(cubby_get(read, "status"), "{'exit_code': 4}");
    }
    expect_failure(rig, "process_start", "{'id': 'q', 'script': 'echo >> log', 'instance': 'old'}",
                   CUBBY_UNAVAILABLE, "restarted");
    fixture_expect(rig->box, "cat log", "ran\n");
    expect(rig, "process_forget", "{'id': 'p'}", "{}");
    expect_failure(rig, "process_wait", "{'id': 'p'}", CUBBY_NOT_FOUND, "not known");
}

static void the_service_acts_on_a_deadline_and_says_so(void **state) {
    rig *rig = *state;
    expect(rig, "process_start", "{'id': 'p', 'argv': ['sleep', '600']}", "{}");
    CUBBY_AUTO_VALUE cubby_value *data =
        CUBBY_OBJECT_OF({"box", cubby_string(box_id(rig->box))}, {"id", cubby_string("p")});
    /* The client gives up first if the service is held up for longer than its grace. */
    cubby_wait patience = WAIT;
    do {
        assert_int_equal(
            client_call(rig->client, "process_wait", data, cubby_wait_for(100), NULL, &rig->error),
            CUBBY_TIMED_OUT);
    } while (strstr(rig->error.message, "the client gave up") && cubby_wait_left_ms(patience) > 0);
    check_holds(rig->error.message, "the box service stopped the call");
    expect(rig, "process_kill", "{'id': 'p'}", "{}");
    expect(rig, "process_wait", "{'id': 'p'}", "{'end': 'killed'}");
}

static void an_interrupted_upload_leaves_nothing(void **state) {
    rig *rig = *state;
    const char *first = "{'id': 'u', 'path': 'f', 'offset': 0, 'bytes': 'YWJj'}";
    const char *last = "{'id': 'u', 'offset': 3, 'bytes': 'ZA==', 'last': true}";
    expect(rig, "upload", first, "{}");
    join(rig);
    expect_failure(rig, "upload", last, CUBBY_INVALID, "interrupted");
    fixture_expect(rig->box, "ls -A", "");
    expect(rig, "upload", first, "{}");
    expect(rig, "upload", last, "{}");
    fixture_expect(rig->box, "cat f", "abcd");
}

static void boxes_are_found_by_name_and_their_specs_stay_hidden(void **state) {
    rig *rig = *state;
    const char *hashed = "{'name': 'runner-2d711642b726b04401627ca9fbac32f5c8530fb1903cc4db0225871"
                         "7921a4881', 'door': 'langbot'}";
    expect(rig, "open", hashed, "{}");
    expect(rig, "find", "{'name': 'x'}", hashed);
    expect(rig, "open", "{'door': 'chat', 'name': 'x'}", "{}");
    expect_failure(rig, "find", "{'name': 'x'}", CUBBY_INVALID, "names 2 boxes");
    expect(rig, "find", "{'name': 'langbot/x'}", hashed);
    expect_failure(rig, "find", "{'name': 'y'}", CUBBY_NOT_FOUND, "no box");

    CUBBY_AUTO_VALUE cubby_value *opened = call_take(
        rig, "open", check_json("{'door': 'chat', 'name': 'x', 'spec': {'env': {'K': 'hush'}}}"));
    AUTO_BOX box *box = NULL;
    assert_int_equal(
        box_open_id(rig->fixture->engine, cubby_get_string(opened, "id", ""), &box, NULL), 0);
    fixture_expect(box, "echo $K", "hush\n");
    CUBBY_AUTO_VALUE cubby_value *listed = call_take(rig, "list", cubby_object());
    CUBBY_AUTO_VALUE cubby_value *shown = cubby_json_string(listed);
    assert_null(strstr(cubby_as_text(shown).data, "hush"));
    expect_failure(rig, "fly", "{}", CUBBY_NOT_FOUND, "no action");
}

static int run_limited(rig *rig, const char *name, const char *json, cubby_value **reply) {
    api_caller caller = {api_server_service(rig->door), {"mcp"}};
    CUBBY_AUTO_VALUE cubby_value *data = check_json(json);
    cubby_object_set_take(data, "box", cubby_string(box_id(rig->box)));
    cubby_object_set_take(data, "name", cubby_string(box_id(rig->box)));
    const api_action *action = NULL;
    assert_int_equal(api_action_find(name, &action, NULL), 0);
    return api_run(action, (api_request){&caller, data, WAIT}, reply, &rig->error);
}

static void a_token_for_one_door_reaches_no_other_box(void **state) {
    rig *rig = *state;
    CUBBY_AUTO_VALUE cubby_value *reply = NULL;
    assert_int_equal(run_limited(rig, "delete", "{}", &reply), CUBBY_NOT_FOUND);
    assert_int_equal(run_limited(rig, "find", "{}", &reply), CUBBY_NOT_FOUND);
    assert_int_equal(run_limited(rig, "open", "{'door': 'test'}", &reply), CUBBY_DENIED);
    assert_int_equal(run_limited(rig, "list", "{'door': 'test'}", &reply), CUBBY_DENIED);
    assert_int_equal(run_limited(rig, "list", "{'door': null}", &reply), 0);
    check_members(reply, "{'boxes': []}");
}

static void the_socket_wants_the_token(void **state) {
    rig *rig = *state;
    websocket_loop *loop = NULL;
    websocket *socket = NULL;
    assert_int_equal(websocket_loop_new(&loop, NULL), 0);
    CUBBY_AUTO_VALUE cubby_value *address =
        cubby_string_printf("unix:%s/owner.sock", rig->fixture->state_dir);
    CUBBY_AUTO_VALUE cubby_value *headers = check_json("{'Authorization': 'Bearer wrong'}");
    websocket_options options = {RPC_SUBPROTOCOL, headers};
    assert_int_equal(
        websocket_connect(loop, cubby_as_text(address).data, &options, WAIT, &socket, NULL),
        CUBBY_DENIED);
    websocket_loop_free(loop);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, rig_setup, rig_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(names_are_kept_or_made_safe),
        TEST(files_keep_their_bytes_both_ways_up_to_the_limit),
        TEST(an_import_takes_a_whole_file_and_replaces_nothing),
        TEST(a_name_that_is_taken_during_an_import_is_left_alone),
        TEST(an_import_that_breaks_off_leaves_no_file_and_no_draft),
        TEST(one_bad_path_fails_the_whole_export),
        TEST(an_export_over_a_limit_gives_its_details),
        TEST(an_export_stops_once_the_spool_is_full_of_others_files),
        TEST(a_file_that_changes_on_its_way_out_comes_whole_or_not_at_all),
        TEST(only_unchanged_files_are_removed_after_an_export),
        TEST(a_process_outlives_its_connection_and_never_runs_twice),
        TEST(the_service_acts_on_a_deadline_and_says_so),
        TEST(an_interrupted_upload_leaves_nothing),
        TEST(boxes_are_found_by_name_and_their_specs_stay_hidden),
        TEST(a_token_for_one_door_reaches_no_other_box),
        TEST(the_socket_wants_the_token),
    };
    return cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown);
}
