/* Walking trees that a box may have written, as root and as whoever runs the tests. */
#include "box/tree/tree.h"

#include <cubby/buffer.h>
#include <fcntl.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define BOX_UID 54399
#define DEEP 3000

typedef struct ground {
    char path[64];
    int fd;
    int box_fd; /* Its folder "box", which belongs to the box's user. */
    tree_target target;
} ground;

/* Runs shell text in the test's folder; it must succeed. */
static void shell(const ground *ground, const char *script) {
    CUBBY_AUTO_BUFFER cubby_buffer line = cubby_buffer_init(4096);
    cubby_buffer_printf(&line, "set -e; cd %s; %s", ground->path, script);
    assert_int_equal(system(line.data), 0); // NOLINT(cert-env33-c): the test's own text.
}

static void hand_over(const ground *ground) {
    shell(ground, "[ $(id -u) != 0 ] || chown -hR 54399:54399 box copy");
}

static int ground_setup(void **state) {
    ground *ground = calloc(1, sizeof *ground);
    strcpy(ground->path, "/tmp/cubby-tree-XXXXXX");
    assert_non_null(mkdtemp(ground->path));
    shell(ground, "mkdir box copy outside; echo canary > outside/canary");
    hand_over(ground);
    ground->fd = open(ground->path, O_RDONLY | O_CLOEXEC);
    ground->box_fd = openat(ground->fd, "box", O_PATH | O_CLOEXEC);
    ground->target =
        (tree_target){openat(ground->fd, "copy", O_PATH | O_CLOEXEC), BOX_UID, BOX_UID};
    *state = ground;
    return 0;
}

static int ground_teardown(void **state) {
    CUBBY_AUTO_FREE ground *ground = *state;
    shell(ground, "[ \"$(ls outside)\" = canary ]; [ $(cat outside/canary) = canary ]");
    assert_int_equal(tree_empty(ground->fd, cubby_wait_forever(), NULL), 0);
    close(ground->fd);
    close(ground->box_fd);
    close(ground->target.folder_fd);
    return rmdir(ground->path);
}

static void fill(const ground *ground) {
    shell(ground,
          "cd box; mkdir -p a/locked; head -c 1048576 /dev/zero > a/locked/data;"
          "ln a/locked/data twin; ln -s ../outside out; ln -s \"$PWD/../outside/canary\" a/c;"
          "mkfifo pipe; truncate -s 1G sparse; echo end >> sparse; echo hi > a/run;"
          "touch -d @1000000000 a/run");
    hand_over(ground);
    shell(ground, "cd box; chmod 6755 a/run; chmod 000 a/locked/data a/locked; chmod 555 a");
}

static void measures_used_blocks_once_and_leaves_modes(void **state) {
    ground *ground = *state;
    fill(ground);
    tree_size size;
    assert_int_equal(tree_measure(ground->box_fd, cubby_wait_forever(), &size, NULL), 0);
    assert_int_equal(size.entries, 9);
    assert_in_range(size.bytes, 1 << 20, (1 << 20) + (128 << 10));
    shell(ground, "[ $(stat -c %a box/a/locked) = 0 ]");
}

static void removes_locked_folders_and_follows_no_link(void **state) {
    ground *ground = *state;
    fill(ground);
    assert_int_equal(tree_remove(ground->box_fd, "out", cubby_wait_forever(), NULL), 0);
    assert_int_equal(tree_remove(ground->box_fd, "..", cubby_wait_forever(), NULL), CUBBY_INVALID);
    assert_int_equal(tree_remove(ground->fd, "box", cubby_wait_forever(), NULL), 0);
    assert_int_equal(tree_remove(ground->fd, "box", cubby_wait_forever(), NULL), 0);
    shell(ground, "[ ! -e box ]");
}

static void copies_modes_links_and_holes_but_no_setuid_or_pipe(void **state) {
    ground *ground = *state;
    fill(ground);
    assert_int_equal(tree_clone(ground->box_fd, &ground->target, cubby_wait_forever(), NULL), 0);
    shell(ground, "cd copy; [ \"$(stat -c '%a %Y' a/run)\" = '755 1000000000' ]; [ ! -e pipe ];"
                  "[ $(readlink out) = ../outside ]; [ $(stat -c %a a) = 555 ];"
                  "[ $(stat -c %a a/locked) = 0 ]; [ \"$(stat -c '%a %s' twin)\" = '0 1048576' ];"
                  "[ $(tail -c 4 sparse) = end ]; [ $(stat -c %b sparse) -lt 1000 ];"
                  "[ $(stat -c %u a/run) = $(stat -c %u .) ]; [ $(stat -c %a ../box/twin) = 0 ]");
}

static void a_copy_stops_at_its_limit(void **state) {
    ground *ground = *state;
    fill(ground);
    ground->target.max_bytes = 1500000;
    assert_int_equal(tree_clone(ground->box_fd, &ground->target, cubby_wait_forever(), NULL),
                     CUBBY_LIMIT);
    shell(ground, "[ $(stat -c %a box/a/locked) = 0 ]");
}

static void survives_a_tree_deeper_than_any_path(void **state) {
    ground *ground = *state;
    int fd = dup(ground->box_fd);
    for (int i = 0; i < DEEP; i++) {
        assert_int_equal(mkdirat(fd, "deeper", 0700) | mkdirat(fd, "beside", 0), 0);
        int next = openat(fd, "deeper", O_PATH | O_CLOEXEC);
        close(fd);
        fd = next;
    }
    close(fd);
    tree_size size;
    assert_int_equal(tree_clone(ground->box_fd, &ground->target, cubby_wait_forever(), NULL), 0);
    assert_int_equal(tree_measure(ground->target.folder_fd, cubby_wait_forever(), &size, NULL), 0);
    assert_int_equal(size.entries, 2 * DEEP);
    assert_int_equal(tree_measure(ground->box_fd, cubby_wait_for(-1), &size, NULL),
                     CUBBY_TIMED_OUT);
}

static int move(const ground *ground, int from_fd, const char *name, const char *path) {
    return tree_move(from_fd, name, &ground->target, path, cubby_wait_forever(), NULL);
}

static void moves_private_files_across_file_systems_to_the_box_user(void **state) {
    ground *ground = *state;
    char other[] = "/dev/shm/cubby-tree-XXXXXX";
    assert_non_null(mkdtemp(other));
    CUBBY_AUTO_CLOSE int other_fd = open(other, O_RDONLY | O_CLOEXEC);
    assert_int_equal(symlinkat(other, ground->fd, "other"), 0);
    shell(ground, "umask 077; mkdir other/run; echo figures > other/run/a.csv");
    assert_int_equal(move(ground, other_fd, "run", "inbox/run"), 0);
    assert_int_equal(move(ground, other_fd, "run", "inbox/run"), CUBBY_NOT_FOUND);
    assert_int_equal(rmdir(other), 0);
    shell(ground, "cd copy; [ $(cat inbox/run/a.csv) = figures ];"
                  "[ $(stat -c %u . inbox inbox/run inbox/run/a.csv | uniq | wc -l) = 1 ]");
}

static void a_refused_move_changes_nothing(void **state) {
    ground *ground = *state;
    shell(ground, "mkdir box/run copy/taken; echo 1 > box/run/a; ln -s ../outside box/link;"
                  "ln -s ../outside copy/inbox");
    hand_over(ground);
    assert_int_equal(move(ground, ground->box_fd, "run", "inbox/run"), CUBBY_INVALID);
    assert_int_equal(move(ground, ground->box_fd, "run", "../outside/run"), CUBBY_INVALID);
    assert_int_equal(move(ground, ground->box_fd, "link", "new"), CUBBY_INVALID);
    assert_int_equal(move(ground, ground->box_fd, "run", "taken"), CUBBY_EXISTS);
    shell(ground, "[ -f box/run/a ]; [ \"$(ls -A copy | xargs)\" = 'inbox taken' ]");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, ground_setup, ground_teardown)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(measures_used_blocks_once_and_leaves_modes),
        TEST(removes_locked_folders_and_follows_no_link),
        TEST(copies_modes_links_and_holes_but_no_setuid_or_pipe),
        TEST(a_copy_stops_at_its_limit),
        TEST(survives_a_tree_deeper_than_any_path),
        TEST(moves_private_files_across_file_systems_to_the_box_user),
        TEST(a_refused_move_changes_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
