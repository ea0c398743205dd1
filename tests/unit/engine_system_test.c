/* The system that a box shows its programs: its shell, its root folder and its clock. */
#include "box/engine/internal.h"
#include "box/engine/snapshot.h"
#include "sdk/core/file.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/expect.h"

#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define WAIT cubby_wait_for(60000)

static run_result run_in_bash(box *box, const char *script) {
    return fixture_run_spec(box,
                            &(process_spec){.script = cubby_text_of(script), .prefer_bash = true});
}

static void a_script_that_prefers_bash_gets_it(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    run_result result =
        run_in_bash(box, "echo 'X=1' > v; source v; [[ -f v ]] && echo -e \"$X\\t\";"
                         "cat /proc/$PPID/comm; set -o pipefail; false | true");
    assert_string_equal(result.out, "1\t\ncubby-keeper\n");
    assert_int_equal(result.status.exit_code, 1);
}

static void a_box_without_bash_uses_sh(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_CLOSE int data = open("/etc/passwd", O_PATH | O_CLOEXEC);
    CUBBY_AUTO_FREE char *bash = realpath("/bin/bash", NULL);
    assert_int_equal(box_set_mounts(box, &(box_mount){data, bash}, 1, NULL), 0);
    assert_string_equal(run_in_bash(box, "echo $0").out, "/bin/sh\n");
}

static box *box_with_root(engine_fixture *fixture) {
    CUBBY_AUTO_VALUE cubby_value *spec =
        CUBBY_OBJECT_OF({"writable_root", cubby_bool(true)}, {"disk_bytes", cubby_int(4 << 20)});
    return engine_fixture_box(fixture, spec);
}

static void a_writable_root_lasts_and_is_the_boxs_own(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *first = box_with_root(fixture);
    AUTO_BOX box *other = box_with_root(fixture);
    AUTO_BOX box *plain = engine_fixture_box(fixture, NULL);
    fixture_expect(first, "mkdir /results /home/user; echo a > /results/1; echo b > /var/b", "");
    fixture_expect(first, "for f in /usr/x /etc/x /bin/x /dev/x; do ! touch $f || exit; done", "");
    fixture_expect(other, "test ! -e /results", "");
    fixture_expect(plain, "! mkdir /results", "");
    assert_int_equal(box_stop(first, WAIT, NULL), 0);
    fixture_expect(first, "cat /results/1 /var/b; ls / /var | grep -c moved || :", "a\nb\n0\n");

    CUBBY_AUTO_VALUE cubby_value *snapshot = NULL;
    CUBBY_AUTO_VALUE cubby_value *spec = CUBBY_OBJECT_OF({"writable_root", cubby_bool(true)});
    AUTO_BOX box *copy = NULL;
    assert_int_equal(snapshot_capture(first, "s", NULL, NULL, WAIT, &snapshot, NULL), 0);
    assert_int_equal(snapshot_restore(fixture->engine, snapshot, &(box_key){"test", "", "copy"},
                                      spec, WAIT, &copy, NULL),
                     0);
    fixture_expect(copy, "cat /results/1", "a\n");
}

static void a_writable_root_counts_as_disk(void **state) {
    AUTO_BOX box *box = box_with_root(*state);
    run_result result =
        fixture_run(box, "for n in $(seq 40); do head -c 1M /dev/zero > /$n; done; sleep 600");
    assert_string_equal(result.status.limit, "disk");
}

static void a_box_that_spoils_its_root_starts_again(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *box = box_with_root(fixture);
    char outside[128], script[512];
    snprintf(outside, sizeof outside, "%s/outside", fixture->folder);
    assert_int_equal(mkdir(outside, 0777), 0);
    snprintf(script, sizeof script,
             "mv /home /h; ln -s /oldroot%s /home; mv /run /r; ln -s %s /run; rm /var/tmp;"
             "mkdir /var/tmp; echo mine > /var/tmp/f; rm -f /sbin; chmod 0 /var /",
             outside, outside);
    fixture_expect(box, script, "");
    assert_int_equal(box_stop(box, WAIT, NULL), 0);
    fixture_expect(box, "touch ~/x /sbin/../../x; readlink /var/tmp; cat /var/tmp.moved-*/f",
                   "/tmp\nmine\n");
    assert_int_equal(rmdir(outside), 0);
}

static void a_limit_is_named_by_the_setting_that_binds(void **state) {
    engine_fixture *fixture = *state;
    const engine_settings *most = &fixture->settings;
    const struct {
        limit limit;
        const char *key, *flag;
        int64_t ceiling;
    } limits[] = {{LIMIT_MEMORY, "memory_bytes", "--box-memory", most->memory_bytes},
                  {LIMIT_PROCESSES, "max_processes", "--box-processes", most->max_processes},
                  {LIMIT_CPU, "cpu_percent", "--box-cpu", most->cpu_percent},
                  {LIMIT_DISK, "disk_bytes", "--box-disk", most->disk_bytes}};
    for (size_t i = 0; i < CUBBY_COUNT(limits); i++) {
        for (int64_t halves = 0; halves < 4; halves++) {
            CUBBY_AUTO_VALUE cubby_value *spec = CUBBY_OBJECT_OF(
                {limits[i].key, cubby_int(limits[i].ceiling * halves / 2)},
                {"limit_names", CUBBY_OBJECT_OF({limits[i].key, cubby_string("theirs")})});
            AUTO_BOX box *box = engine_fixture_box(fixture, spec);
            char notice[NOTICE_SIZE], name[64];
            snprintf(name, sizeof name, "(%s%s)", halves == 1 ? "theirs" : limits[i].flag,
                     halves == 2 ? " and theirs" : "");
            limit_describe(box, limits[i].limit, notice);
            expect_text_holds(notice, name);
        }
    }
}

static void a_boxs_clock_is_in_the_services_zone(void **state) {
    engine_fixture *fixture = *state;
    char copy[128];
    snprintf(copy, sizeof copy, "%s/zone", fixture->folder);
    CUBBY_AUTO_BUFFER cubby_buffer zone = cubby_buffer_init(1 << 20);
    assert_int_equal(file_read(AT_FDCWD, "/usr/share/zoneinfo/Asia/Kolkata", &zone, NULL), 0);
    CUBBY_AUTO_CLOSE int fd = open(copy, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    assert_int_equal(fchmod(fd, 0644) | fd_write_all(fd, cubby_buffer_text(&zone), WAIT, "", NULL),
                     0);
    const char *const zones[][2] = {
        {"Asia/Tokyo", "+0900"}, {":Pacific/Honolulu", "-1000"},
        {"XXX-3", "+0300"},      {"/usr/share/zoneinfo/Asia/Shanghai", "+0800"},
        {copy, "+0530"},         {"", "+0000"}};
    for (size_t i = 0; i < CUBBY_COUNT(zones); i++) {
        engine_close(CUBBY_MOVE(fixture->engine));
        setenv("TZ", zones[i][0], 1);
        engine_fixture_reopen(fixture);
        AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
        fixture_expect(box, "printf %s $(date +%z)", zones[i][1]);
        CUBBY_AUTO_VALUE cubby_value *own =
            CUBBY_OBJECT_OF({"env", CUBBY_OBJECT_OF({"TZ", cubby_string("Asia/Dubai")})});
        assert_int_equal(box_update(box, own, NULL), 0);
        fixture_expect(box, "date +%z", "+0400\n");
    }
}

static int group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_script_that_prefers_bash_gets_it),
        cmocka_unit_test(a_box_without_bash_uses_sh),
        cmocka_unit_test(a_writable_root_lasts_and_is_the_boxs_own),
        cmocka_unit_test(a_writable_root_counts_as_disk),
        cmocka_unit_test(a_box_that_spoils_its_root_starts_again),
        cmocka_unit_test(a_limit_is_named_by_the_setting_that_binds),
        cmocka_unit_test(a_boxs_clock_is_in_the_services_zone),
    };
    return cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown);
}

int main(void) {
    return fixture_as_each_user(group);
}
