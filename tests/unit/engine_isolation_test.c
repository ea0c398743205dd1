/* What a box can and cannot reach. Every target is one that the test made. */
#include "sdk/core/file.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/expect.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <cmocka.h>

/* A folder of the test's, under its closed one, that holds a canary which anyone may read. */
static int folder_make(const engine_fixture *fixture, const char *name) {
    char path[128];
    snprintf(path, sizeof path, "%s/%s", fixture->folder, name);
    int fd = -1;
    assert_int_equal(folder_open_made(AT_FDCWD, path, 0777, &fd, NULL), 0);
    assert_int_equal(fchmod(fd, 0777), 0);
    assert_int_equal(file_replace(fd, "canary", cubby_text_of(name), 0644, NULL), 0);
    assert_int_equal(fchmodat(fd, "canary", 0644, 0), 0);
    return fd;
}

static void host_files_and_other_boxes_are_out_of_sight(void **state) {
    engine_fixture *fixture = *state;
    CUBBY_AUTO_CLOSE int home = folder_make(fixture, "home");
    AUTO_BOX box *other = engine_fixture_box(fixture, NULL);
    fixture_expect(other, "touch canary ~/canary /tmp/canary /dev/shm/canary; sleep 600 &", "");
    AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
    char script[512];
    snprintf(script, sizeof script,
             "find / \\( -path /usr -o -path /proc \\) -prune -o \\( -name canary -o -name "
             "boxes.db \\) -print; for path in %s /root /etc/shadow /etc/ssl/private; do "
             "test -e $path && echo $path; done; grep -l sleep /proc/[0-9]*/comm; ls /home",
             fixture->folder);
    fixture_expect(box, script, "box\n");
    fixture_expect(box, "cd /sys; find . ! -type d | sort",
                   "./devices/system/cpu/online\n./fs/cgroup/cpu.max\n./fs/cgroup/memory.max\n");
    assert_true(home >= 0);
}

static void the_environment_and_descriptors_are_clean(void **state) {
    CUBBY_AUTO_CLOSE int inheritable = open("/dev/null", O_RDONLY);
    assert_true(inheritable >= 0);
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "cat /proc/[0-9]*/environ 2>/dev/null | grep -c model-key; ls /proc/$$/fd",
                   "0\n0\n1\n2\n");
}

static void the_hosts_loopback_is_out_of_reach(void **state) {
    CUBBY_AUTO_CLOSE int server = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    assert_int_equal(bind(server, (struct sockaddr *)&address, size), 0);
    assert_int_equal(listen(server, 1), 0);
    assert_int_equal(getsockname(server, (struct sockaddr *)&address, &size), 0);
    char direct[128], proxied[128];
    snprintf(direct, sizeof direct, "curl -s --noproxy '*' http://127.0.0.1:%d; echo $?",
             ntohs(address.sin_port));
    snprintf(proxied, sizeof proxied, "curl -s --noproxy '' https://127.0.0.1:%d",
             ntohs(address.sin_port));

    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, direct, "7\n");
    CUBBY_AUTO_VALUE cubby_value *changes =
        CUBBY_OBJECT_OF({"network", CUBBY_OBJECT_OF({"mode", cubby_string("public")})});
    assert_int_equal(box_update(box, changes, NULL), 0);
    for (int start = 0; start < 2; start++) {
        fixture_expect(box, direct, "7\n");
        expect_text_holds(fixture_run(box, proxied).status.notice, "127.0.0.1");
        assert_string_equal(fixture_run(box, "true").status.notice, "");
        assert_int_equal(box_stop(box, cubby_wait_for(60000), NULL), 0);
    }
    assert_int_equal(accept(server, NULL, NULL), -1);
}

static void commands_have_no_privilege(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
    fixture_expect(box,
                   "grep -E '^(CapEff|CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2;"
                   "id -un; hostname; cat /proc/self/oom_score_adj; touch made",
                   "0000000000000000\n0000000000000000\n1\n2\nbox\nbox\n1000\n");
    fixture_expect(box,
                   "for folder in / /usr /etc /etc/alternatives /dev /run/cubby /home; do "
                   "touch $folder/x 2>/dev/null && echo $folder; done;"
                   "readlink /proc/1/fd/3 /proc/$PPID/fd/3 /proc/1/exe; true",
                   "");
    CUBBY_AUTO_CLOSE int workspace = -1;
    assert_int_equal(box_workspace_open(box, &workspace, NULL), 0);
    struct stat made;
    assert_int_equal(fstatat(workspace, "made", &made, 0), 0);
    uid_t uid;
    gid_t gid;
    engine_box_user(fixture->engine, &uid, &gid);
    assert_int_equal(made.st_uid, uid);
    assert_true(uid != 0 && uid != 65534);
}

static void every_namespace_is_the_boxs_own(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    const char *const kinds[] = {"user", "mnt", "pid", "ipc", "net", "uts"};
    for (size_t i = 0; i < CUBBY_COUNT(kinds); i++) {
        char path[32], ours[64] = "", script[160];
        snprintf(path, sizeof path, "/proc/self/ns/%s", kinds[i]);
        assert_true(readlink(path, ours, sizeof ours - 1) > 0);
        snprintf(script, sizeof script, "readlink %s | grep -cvF '%s'", path, ours);
        fixture_expect(box, script, "1\n");
    }
}

/* Without the filter, each of these would fail in another way. */
static void the_filter_refuses_dangerous_calls(void **state) {
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    CUBBY_AUTO_VALUE cubby_value *script =
        cubby_string_printf("unshare --user true 2>&1; python3 -S - <<'END'\n"
                            "import ctypes, errno\n"
                            "libc = ctypes.CDLL(None, use_errno=True)\n"
                            "def call(*numbers):\n"
                            "    libc.syscall(*map(ctypes.c_long, numbers))\n"
                            "    print(errno.errorcode[ctypes.get_errno()])\n"
                            "call(%d, 0x10000200)\n"
                            "call(%d, 0, 0)\n"
                            "call(%d, 0, 0, 0, 0, 0)\n"
                            "call(%d, -1)\n"
                            "call(%d, 0, 0)\n"
                            "call(%d, -1, 1 << 32 | %d)\n"
                            "call(%d, 40, 1, 0)\n"
                            "END",
                            SYS_clone, SYS_clone3, SYS_mount, SYS_keyctl, SYS_io_uring_setup,
                            SYS_ioctl, TIOCSTI, SYS_socket);
    fixture_expect(box, cubby_as_text(script).data,
                   "unshare: unshare failed: Operation not permitted\n"
                   "EPERM\nENOSYS\nEPERM\nEPERM\nENOSYS\nEPERM\nEAFNOSUPPORT\n");
}

static void memory_that_no_limit_would_count_is_refused(void **state) {
    engine_fixture *fixture = *state;
    AUTO_BOX box *box = engine_fixture_box(fixture, NULL);
    CUBBY_AUTO_VALUE cubby_value *status = engine_status(fixture->engine);
    bool soft = cubby_text_equals(cubby_get_text(cubby_get(status, "limits"), "memory"), "soft");
    fixture_expect(box,
                   "for kind in -M4096 -S17 -M1048576 -S1000 -Q; do "
                   "ipcmk $kind >/dev/null 2>&1; printf $?; done",
                   soft ? "00111" : "00000");
}

static void a_process_gets_mounts_of_its_own(void **state) {
    CUBBY_AUTO_CLOSE int skill = folder_make(*state, "skill");
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, "echo shared > note", "");
    box_mount mount = {skill, "/workspace/.skills/技能"};
    process_spec spec = {.script = cubby_text_of(
                             "cat note .skills/*/canary; touch .skills/技能/x || echo ' denied'"),
                         .mounts = &mount,
                         .mount_count = 1};
    assert_string_equal(fixture_run_spec(box, &spec).out, "shared\nskill denied\n");
    fixture_expect(box, "ls .skills/技能; mv .skills moved; ln -s /tmp .skills", "");

    process *refused = NULL;
    cubby_error error;
    assert_int_equal(process_start(box, &spec, cubby_wait_for(60000), &refused, &error),
                     CUBBY_INVALID);
    expect_text_holds(error.message, "a link or a file is in the way");
    mount.path = "/workspace/../etc";
    assert_int_equal(process_start(box, &spec, cubby_wait_for(60000), &refused, &error),
                     CUBBY_INVALID);
}

static void a_link_swapped_in_during_a_start_cannot_move_a_mount(void **state) {
    CUBBY_AUTO_CLOSE int skill = folder_make(*state, "raced");
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    const char *swap = "mkdir -p way/in elsewhere/in; ln -s elsewhere link; python3 -S -c '\n"
                       "import ctypes, time\n"
                       "libc = ctypes.CDLL(None)\n"
                       "print(\"swapping\", flush=True)\n"
                       "while libc.renameat2(-100, b\"way\", -100, b\"link\", 2) == 0:\n"
                       "    time.sleep(0.001)'";
    AUTO_PROCESS process *swapper =
        fixture_start(box, &(process_spec){.script = cubby_text_of(swap)});
    fixture_await_output(swapper, "swapping");
    box_mount mount = {skill, "/workspace/way/in"};
    process_spec spec = {
        .script = cubby_text_of("ls elsewhere/in"), .mounts = &mount, .mount_count = 1};
    for (int i = 0; i < 40; i++) {
        AUTO_PROCESS process *started = NULL;
        if (process_start(box, &spec, cubby_wait_for(60000), &started, NULL) == 0) {
            assert_string_equal(fixture_finish(started).out, "");
        }
    }
    assert_int_equal(process_inspect(swapper).end, PROCESS_RUNNING);
    assert_int_equal(box_stop(box, cubby_wait_for(60000), NULL), 0);
}

static void a_mount_can_replace_the_workspace_and_hide_a_folder(void **state) {
    CUBBY_AUTO_CLOSE int shared = folder_make(*state, "shared");
    CUBBY_AUTO_CLOSE int inbox = folder_make(*state, "shared/inbox");
    assert_true(inbox >= 0);
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    box_mount mounts[] = {{-1, "/workspace/inbox"}, {shared, "/workspace", true}};
    assert_int_equal(box_set_mounts(box, mounts, 2, NULL), 0);
    fixture_expect(box, "cat canary; ls inbox; touch made; touch inbox/x || echo ' denied'",
                   "shared denied\n");
    assert_int_equal(faccessat(shared, "made", F_OK, 0), 0);
}

static int group(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(host_files_and_other_boxes_are_out_of_sight),
        cmocka_unit_test(the_environment_and_descriptors_are_clean),
        cmocka_unit_test(the_hosts_loopback_is_out_of_reach),
        cmocka_unit_test(commands_have_no_privilege),
        cmocka_unit_test(every_namespace_is_the_boxs_own),
        cmocka_unit_test(the_filter_refuses_dangerous_calls),
        cmocka_unit_test(memory_that_no_limit_would_count_is_refused),
        cmocka_unit_test(a_process_gets_mounts_of_its_own),
        cmocka_unit_test(a_link_swapped_in_during_a_start_cannot_move_a_mount),
        cmocka_unit_test(a_mount_can_replace_the_workspace_and_hide_a_folder),
    };
    return cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown);
}

int main(void) {
    setenv("OPENAI_API_KEY", "model-key", 1);
    umask(077);
    return fixture_as_each_user(group);
}
