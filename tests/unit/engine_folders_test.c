/* The operator's read-only folders in a box, as the API's `open` gives them. */
#include "box/api/owner.h"
#include "sdk/core/file.h"
#include "system/shared_folder.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/tool_check.h"

#include <dirent.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define WAIT cubby_wait_for(60000)

/* Makes a folder, in the fixture's, with a file `f`. Gives it as an item of `folders`. */
static cubby_value *folder(const engine_fixture *fixture, const char *name, const char *text) {
    cubby_value *source = cubby_string_printf("%s/%s", fixture->folder, name);
    CUBBY_AUTO_CLOSE int fd = -1;
    assert_int_equal(folder_open_made(AT_FDCWD, cubby_as_text(source).data, 0777, &fd, NULL), 0);
    assert_int_equal(file_replace(fd, "f", cubby_text_of(text), 0666, NULL), 0);
    return CUBBY_OBJECT_OF({"source", source}, {"path", cubby_string_printf("/shared/%s", name)});
}

static const char *source_of(const cubby_value *item) {
    return cubby_get_string(item, "source", "");
}

static void set_take(box *box, cubby_value *folders) {
    CUBBY_AUTO_VALUE cubby_value *owned = folders;
    assert_int_equal(box_set_folders(box, owned, WAIT, NULL), 0);
}

static void a_box_restarts_only_when_its_folders_change(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_VALUE cubby_value *one = folder(*state, "one", "1");
    CUBBY_AUTO_VALUE cubby_value *two = folder(*state, "报表", "2");
    fixture_expect(box, "test ! -e /shared", "");
    set_take(box, CUBBY_ARRAY_OF(cubby_value_ref(one), cubby_value_ref(two)));
    fixture_expect(box, "cat /shared/*/f; ls -A /workspace; echo kept >/tmp/k", "12");
    fixture_expect(box,
                   "cd /shared; for f in one/new new; do touch $f 2>&1; done | "
                   "grep -c Read-only; chmod 0 one/f || echo kept",
                   "2\nkept\n");
    cubby_value_free(folder(*state, "one", "edited"));
    set_take(box, CUBBY_ARRAY_OF(cubby_value_ref(two), cubby_value_ref(one)));
    fixture_expect(box, "cat /shared/one/f /tmp/k", "editedkept\n");

    assert_int_equal(rename(source_of(one), "old"), 0);
    set_take(box, CUBBY_ARRAY_OF(cubby_value_ref(one), cubby_value_ref(two)));
    fixture_expect(box, "ls /shared", "报表\n");
    set_take(box, CUBBY_ARRAY_OF(folder(*state, "one", "new"), cubby_value_ref(two)));
    fixture_expect(box, "cat /shared/one/f", "new");
    assert_int_equal(box_stop(box, WAIT, NULL), 0);
    fixture_expect(box, "cat /shared/one/f", "new");
    set_take(box, cubby_array());
    fixture_expect(box, "test ! -e /shared", "");
}

static void only_the_loss_of_a_shared_folder_ends_a_command(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_VALUE cubby_value *shared = folder(*state, "late", "1"),
                                 *skill = folder(*state, "skill", "2");
    cubby_object_set_take(skill, "path", cubby_string("/skills/a"));
    fixture_expect(box, "touch /tmp/k", "");
    set_take(box, CUBBY_ARRAY_OF(cubby_value_ref(skill)));
    fixture_expect(box, "test -e /tmp/k -a ! -e /skills", "");

    const process_spec waiting = {.script = cubby_text_of("cat"), .open_stdin = true};
    AUTO_PROCESS process *first = fixture_start(box, &waiting);
    set_take(box, CUBBY_ARRAY_OF(cubby_value_ref(skill), cubby_value_ref(shared)));
    assert_non_null(strstr(fixture_run(box, "true").status.notice, "has the old one"));
    cubby_object_set_take(skill, "needed", cubby_bool(true));
    CUBBY_AUTO_VALUE cubby_value *both =
        CUBBY_ARRAY_OF(cubby_value_ref(skill), cubby_value_ref(shared));
    assert_int_equal(box_set_folders(box, both, WAIT, NULL), CUBBY_BUSY);
    process_close_stdin(first);
    assert_int_equal(fixture_finish(first).status.end, PROCESS_EXITED);
    set_take(box, cubby_value_ref(both));
    fixture_expect(box, "cat /shared/late/f /skills/a/f", "12");

    AUTO_PROCESS process *second = fixture_start(box, &waiting);
    set_take(box, cubby_array());
    assert_int_equal(fixture_finish(second).status.end, PROCESS_LOST);
}

static void an_unfit_folder_costs_only_itself(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
    cubby_value *closed = folder(fixture, "closed", ""), *piped = folder(fixture, "piped", "");
    assert_int_equal(chmod("closed", 0) | mkfifo("piped/in", 0666), 0);
    cubby_value *good = folder(fixture, "good", "good");
    assert_int_equal(symlink(fixture->state_dir, "good/link"), 0);
    set_take(box, CUBBY_ARRAY_OF(closed, piped, good,
                                 CUBBY_OBJECT_OF({"source", cubby_string(fixture->folder)},
                                                 {"path", cubby_string("/shared/above")})));
    fixture_expect(box, "cd /shared; ls; cat good/f; test ! -r closed/f -a ! -e good/link/",
                   "closed\ngood\ngood");
    assert_int_equal(chmod("closed", 0700), 0);
}

static int open_descriptors(void) {
    struct dirent **entries = NULL;
    int count = scandir("/proc/self/fd", &entries, NULL, NULL);
    for (int i = 0; i < count; i++) {
        free(entries[i]);
    }
    free(entries);
    return count;
}

static void the_most_folders_fit_and_hold_no_descriptors(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_VALUE cubby_value *one = folder(*state, "many", "x"), *all = cubby_array();
    for (int i = 0; i < MAX_SHARED_FOLDERS + MAX_SKILL_FOLDERS; i++) {
        cubby_value *item = cubby_value_copy(one);
        cubby_object_set_take(item, "path",
                              cubby_string_printf("/%s/%d", i % 2 ? "shared" : "skills", i));
        cubby_array_push_take(all, item);
    }
    int before = open_descriptors();
    set_take(box, cubby_value_ref(all));
    fixture_expect(box, "cat /shared/*/f /skills/*/f | wc -c", "128\n");
    assert_true(open_descriptors() < before + 32);
    cubby_array_push_take(all, cubby_value_ref(one));
    assert_int_equal(box_set_folders(box, all, WAIT, NULL), CUBBY_INVALID);
}

static void only_the_local_operator_names_folders_and_only_in_their_place(void **state) {
    static const struct {
        bool is_local;
        const char *folders;
        int code;
    } rows[] = {
        {false, "[{'source': '/usr/share', 'path': '/shared/a'}]", CUBBY_DENIED},
        {false, "[]", 0},
        {true, "[{'source': '/usr/share', 'path': '/shared/a'}]", 0},
        {true, "[{'source': 'share', 'path': '/shared/a'}]", CUBBY_INVALID},
        {true, "[{'source': '/usr/share', 'path': '/workspace/a'}]", CUBBY_INVALID},
        {true, "[{'source': '/usr/share', 'path': '/shared/..'}]", CUBBY_INVALID},
        {true, "[{'source': '/usr/share', 'path': '/shared/a/b'}]", CUBBY_INVALID},
        {true, "'/usr/share'", CUBBY_INVALID},
    };
    api_service service = {((engine_fixture *)*state)->engine};
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        api_caller caller = {&service, {.is_local = rows[i].is_local}};
        CUBBY_AUTO_VALUE cubby_value *data = check_json("{'door': 'chat', 'name': 'a'}");
        CUBBY_AUTO_VALUE cubby_value *reply = NULL;
        cubby_object_set_take(data, "folders", check_json(rows[i].folders));
        assert_int_equal(action_open(&(api_request){&caller, data, WAIT}, &reply, NULL),
                         rows[i].code);
    }
}

static int setup(void **state) {
    umask(022);
    return engine_fixture_setup(state) ?: chdir(((engine_fixture *)*state)->folder);
}

static int teardown(void **state) {
    return chdir("/") | engine_fixture_teardown(state);
}

static int group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_box_restarts_only_when_its_folders_change),
        cmocka_unit_test(only_the_loss_of_a_shared_folder_ends_a_command),
        cmocka_unit_test(an_unfit_folder_costs_only_itself),
        cmocka_unit_test(the_most_folders_fit_and_hold_no_descriptors),
        cmocka_unit_test(only_the_local_operator_names_folders_and_only_in_their_place),
    };
    return cmocka_run_group_tests(tests, setup, teardown);
}

int main(void) {
    return fixture_as_each_user(group);
}
