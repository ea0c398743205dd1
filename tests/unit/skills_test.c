/* Reading skills as people write them, and which folders are fit for a box. */
#include "sdk/core/file.h"
#include "tests/unit/support/tool_check.h"
#include "tools/bot/skills/catalog.h"
#include "tools/bot/skills/skill_folder.h"
#include "tools/bot/skills/skill_text.h"

#include <cubby/encoding.h>
#include <fcntl.h>
#include <ftw.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>

#define SKILL(name) "---\nname: " name "\ndescription: Does it.\n---\nDo it.\n"

static char top[64];

static int remove_one(const char *path, const struct stat *status, int type, struct FTW *place) {
    (void)status, (void)type, (void)place;
    return remove(path);
}

static int enter(void **state) {
    (void)state;
    umask(022);
    snprintf(top, sizeof top, "/tmp/cubby-skills-XXXXXX");
    return mkdtemp(top) && chmod(top, 0755) == 0 ? chdir(top) : -1;
}

static int leave(void **state) {
    (void)state;
    return nftw(top, remove_one, 16, FTW_DEPTH | FTW_PHYS);
}

static void put(const char *folder, const char *name, const char *text) {
    CUBBY_AUTO_CLOSE int fd = -1;
    assert_int_equal(folder_open_made(AT_FDCWD, folder, 0755, &fd, NULL), 0);
    CUBBY_AUTO_CLOSE int file = openat(fd, name, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0644);
    assert_int_equal(fd_write_all(file, cubby_text_of(text), cubby_wait_forever(), name, NULL), 0);
}

static cubby_value *catalog_of(const char *below, const cubby_value *earlier) {
    CUBBY_AUTO_VALUE cubby_value *secrets = CUBBY_ARRAY_OF(cubby_string("all/secret/bot.yaml"));
    CUBBY_AUTO_VALUE cubby_value *folder = cubby_string_printf("%s/%s", top, below);
    return catalog_read(cubby_as_string(folder, ""), &(shared_folder_terms){"state", secrets},
                        earlier);
}

static void expect_names(const cubby_value *catalog, const char *expected) {
    CUBBY_AUTO_BUFFER cubby_buffer names = cubby_buffer_init(4096);
    const cubby_value *skills = cubby_get(catalog, "skills");
    for (size_t i = 0; i < cubby_count(skills); i++) {
        cubby_buffer_printf(&names, "%s ", cubby_get_string(cubby_at(skills, i), "name", ""));
    }
    assert_string_equal(cubby_buffer_text(&names).data, expected);
}

static void expect_said(const cubby_value *catalog, const char *kind, const char *part) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_json_string(cubby_get(catalog, kind));
    check_holds(cubby_as_text(text).data, part);
}

static void front_matter_is_read_as_its_author_meant(void **state) {
    (void)state;
    static const char *const rows[][3] = {
        {"---\nname: a\ndescription: One two\n---\nBody", "a", "One two"},
        {"\xEF\xBB\xBF---\r\nname: a\r\ndescription: One\r\n  two\r\n---\r\nBody\r\n", "a",
         "One two"},
        {"\n--- \nName: a\nDescription: >-\n  One\n\n  two\n---\n\nBody", "a", "One two"},
        {"---\nname: 'a'\ndescription: |\n  One\n  ---\n  two\n---\nBody", "a", "One --- two"},
        {"---\nname: a # b\ndescription: \"One\n\\\"two\\\"\\e\"\n---\nBody", "a", "One \"two\""},
        {"---\nname: a\ndescription: Use when: one\n  or two\nx: y\n---\nBody", "a",
         "Use when: one or two"},
        {"---\nname: \"a\"\nhint: [x] [y]\ndescription: >\n  One\n---\nBody", "a", "One"},
        {"---\nname: a\ndescription: \"One\" two\n---\nBody", "a", "\"One\" two"},
        {"---\nname: a\ndescription: [One, two]\n---\nBody", "a", "[One, two]"},
        {"---\nmetadata: {name: b, description: c}\nx: name\nname: a\ndescription: "
         "${HOME}\n---\nBody",
         "a", "${HOME}"},
        {"---\nname：报销\ndescription：填写报销单\n---\nBody", "报销", "填写报销单"},
        {"---\nname: 007\ndescription:\n---\nBody", "007", "Body"},
        {"---\n---\nBody", "", "Body"},
        {"Body", "", "Body"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *skill = NULL;
        assert_int_equal(skill_text_parse(cubby_text_of(rows[i][0]), &skill, NULL), 0);
        assert_string_equal(cubby_get_text(skill, "name").data, rows[i][1]);
        assert_string_equal(cubby_get_text(skill, "description").data, rows[i][2]);
        assert_string_equal(cubby_get_text(skill, "instructions").data, "Body");
    }
}

static void what_is_no_skill_is_refused_with_its_cause(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"", "empty"},
        {"\xFF\xFE-", "UTF-8"},
        {"---\nname: a\nBody", "second line of ---"},
        {"---", "second line of ---"},
        {"---\nname: a\n---\n\n", "no instructions"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        cubby_value *skill = NULL;
        cubby_error error;
        assert_int_equal(skill_text_parse(cubby_text_of(rows[i][0]), &skill, &error),
                         CUBBY_INVALID);
        check_holds(error.message, rows[i][1]);
    }
}

static void a_broken_skill_costs_only_itself(void **state) {
    (void)state;
    put("all/a copy", "SKILL.md", SKILL("good"));
    put("all/good", "SKILL.md", SKILL("good"));
    put("all/good/inner", "SKILL.md", SKILL("inner"));
    put("all/group/报销", "skill.MD", "# Title\n\nFirst\nwords.\n\nMore.");
    put("all/my pdf", "SKILL.md", SKILL("../PDF Tools"));
    put("all/.git/x", "SKILL.md", SKILL("hidden"));
    put("all/manual", "SKILL.md", "---\ndisable-model-invocation: true\n---\nBody");
    put("all/empty", "SKILL.md", "");
    put("all/secret", "SKILL.md", SKILL("secret"));
    put("all/secret", "bot.yaml", "token: hush");
    put("all/pipe", "SKILL.md", SKILL("pipe"));
    put("all/thief", "README.md", "");
    put("elsewhere", "SKILL.md", SKILL("linked"));
    assert_int_equal(mkfifo("all/pipe/in", 0666) | symlink("../elsewhere", "all/linked") |
                         symlink("../secret/bot.yaml", "all/thief/SKILL.md") |
                         symlink("../nowhere", "all/dead") | symlink("..", "all/good/up"),
                     0);
    CUBBY_AUTO_VALUE cubby_value *catalog = catalog_of("all", NULL);
    expect_names(catalog, "good 报销 linked my-pdf ");
    check_members(cubby_at(cubby_get(catalog, "skills"), 1),
                  "{'description': 'Title First words.'}");
    assert_int_equal(cubby_count(cubby_get(catalog, "problems")), 6);
    expect_said(catalog, "problems", "all/good has the name good too");
    expect_said(catalog, "problems", "empty is left out: SKILL.md: it is empty");
    expect_said(catalog, "problems", "holds all/secret/bot.yaml");
    expect_said(catalog, "problems", "pipe/in is a named pipe");
    expect_said(catalog, "problems", "thief is left out: SKILL.md is a link out of its folder");
    expect_said(catalog, "problems", "dead is a link to nothing");
    expect_said(catalog, "notes", "manual is not offered");
    expect_said(catalog, "notes", "报销 has no description");
    expect_said(catalog, "notes", "cannot follow the link");
}

static void a_renamed_skill_keeps_its_earlier_names(void **state) {
    (void)state;
    put("one", "SKILL.md", SKILL("first"));
    CUBBY_AUTO_VALUE cubby_value *before = catalog_of("one", NULL);
    expect_names(before, "first ");
    put("one", "SKILL.md", SKILL("second"));
    CUBBY_AUTO_VALUE cubby_value *after = catalog_of("one", before);
    check_members(cubby_at(cubby_get(after, "skills"), 0),
                  "{'name': 'second', 'aliases': {'one': true, 'first': true, 'second': true}}");
}

static void counts_and_sizes_have_limits(void **state) {
    (void)state;
    for (int i = 0; i <= MAX_SKILL_FOLDERS; i++) {
        char folder[32];
        snprintf(folder, sizeof folder, "all/s%d", i);
        put(folder, "SKILL.md", "Body");
    }
    put("all/large", "SKILL.md", "Body");
    assert_int_equal(truncate("all/large/SKILL.md", SKILL_MAX_BYTES + 1), 0);
    CUBBY_AUTO_VALUE cubby_value *catalog = catalog_of("all", NULL);
    assert_int_equal(cubby_count(cubby_get(catalog, "skills")), MAX_SKILL_FOLDERS);
    expect_said(catalog, "problems", "s100 is left out: there may be 100 skills at most");
    expect_said(catalog, "problems", "at most 256 KiB");
}

static void the_model_gets_full_paths(void **state) {
    (void)state;
    put("one", "SKILL.md", "Run {baseDir}/a\r\nor ${CLAUDE_SKILL_DIR}/b with ${X}.");
    put("one/scripts", "fill.py", "");
    CUBBY_AUTO_FREE char *folder = realpath("one", NULL);
    CUBBY_AUTO_VALUE cubby_value *text = NULL;
    assert_int_equal(skill_folder_present(folder, "/skills/x", "", &text, NULL), 0);
    check_holds(cubby_as_text(text).data, "\n/skills/x/scripts/fill.py\n");
    check_holds(cubby_as_text(text).data, "Run /skills/x/a\nor /skills/x/b with ${X}.");
}

static void a_folder_must_be_apart_from_the_state(void **state) {
    (void)state;
    put("home/state/boxes", "file", "");
    put("home/state-2", "file", "");
    assert_int_equal(symlink("home/state/boxes", "link"), 0);
    static const char *const rows[][3] = {
        {"home", "home/state", "holds the state folder"},
        {"home/state", "home/state/", "holds the state folder"},
        {"link", "home/state", "is in the state folder"},
        {"home/state-2", "home/state-2/not/yet", "holds the state folder"},
        {"/proc/self", "home/state", "the kernel's"},
        {"missing", "home/state", "No such file"},
        {"home/state-2/file", "home/state", "Not a directory"},
        {"home/state-2", "home/state"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        cubby_error error = {0};
        int code =
            shared_folder_check(rows[i][0], &(shared_folder_terms){rows[i][1]}, NULL, &error);
        assert_int_equal(code < 0, rows[i][2] != NULL);
        check_holds(error.message, rows[i][2] ?: "");
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(front_matter_is_read_as_its_author_meant),
        cmocka_unit_test(what_is_no_skill_is_refused_with_its_cause),
        cmocka_unit_test_setup_teardown(a_broken_skill_costs_only_itself, enter, leave),
        cmocka_unit_test_setup_teardown(a_renamed_skill_keeps_its_earlier_names, enter, leave),
        cmocka_unit_test_setup_teardown(counts_and_sizes_have_limits, enter, leave),
        cmocka_unit_test_setup_teardown(the_model_gets_full_paths, enter, leave),
        cmocka_unit_test_setup_teardown(a_folder_must_be_apart_from_the_state, enter, leave),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
