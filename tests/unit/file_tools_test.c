/* `read`, `write`, `edit`, `glob` and `grep`, and the file calls below them, in real boxes. */
#include "box/files/files.h"
#include "sdk/core/file.h"
#include "tests/unit/support/engine_fixture.h"
#include "tests/unit/support/tool_check.h"

#include <fcntl.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static box *box_with(void **state, const char *script) {
    box *box = engine_fixture_box(*state, NULL);
    fixture_expect(box, script, "");
    return box;
}

static void reads_pages_ranges_and_folders(void **state) {
    AUTO_BOX box *box =
        box_with(state, "printf '\\357\\273\\277one\\r\\n\\r\\n三\\nfour' > a;"
                        "mkdir d; : > empty; seq 300000 > long;"
                        "(head -c 9000000 /dev/zero | tr '\\0' x; echo; echo y) > wide");
    tool_expect(
        box, "read", "{'path': '/workspace/a'}",
        "{'ok': true, 'content': 'one\\n\\n三\\nfour', 'end_line': 4, 'next_offset': null}");
    tool_expect(box, "read", "{'path': 'a', 'offset': 2, 'limit': 2}",
                "{'content': '\\n三', 'truncated_by': 'lines', 'start_line': 2, 'next_offset': 4}");
    tool_expect(box, "read", "{'path': 'long', 'offset': 299998, 'max_bytes': 13}",
                "{'content': '299998\\n299999', 'truncated_by': 'bytes', 'next_offset': 300000}");
    tool_expect(box, "read", "{'path': 'wide', 'max_bytes': 2}",
                "{'content': 'xx', 'truncated_by': 'bytes', 'next_column': 3}");
    tool_expect(box, "read", "{'path': 'wide', 'offset': 2}", "{'content': 'y', 'end_line': 2}");
    tool_expect(box, "read", "{'path': 'empty'}", "{'content': '', 'truncated': false}");
    tool_expect(box, "read",
                "{'path': 'a', 'encoding': 'base64', 'byte_offset': 3, 'max_bytes': 3}",
                "{'content': 'b25l', 'has_more': true, 'next_byte_offset': 6, 'size_bytes': 18}");
    tool_expect(box, "read", "{'path': '/workspace/'}",
                "{'is_directory': true, 'content': 'a\\nd\\nempty\\nlong\\nwide', 'total': 5}");
}

static void says_why_text_in_another_encoding_looks_wrong(void **state) {
    AUTO_BOX box *box =
        box_with(state, "printf '\\377\\376a\\0' > wide; printf '\\261\\250' > gbk");
    tool_expect(box, "read", "{'path': 'wide'}", "{'content': 'a', 'charset': 'UTF-16LE'}");
    CUBBY_AUTO_VALUE cubby_value *result =
        tool_result_take(box, "read", check_json("{'path':'gbk'}"));
    check_holds(cubby_get_string(result, "notice", ""), "not UTF-8");
}

static void an_exact_name_wins_and_a_near_one_is_named(void **state) {
    AUTO_BOX box *box = box_with(state, "echo 1 > 5月账单.csv; mkdir Data; : > Data/x;"
                                        "echo narrow > 'shot 9.00\u202fAM.png'");
    tool_expect_refusal(box, "read", "{'path': '/workspace/5 月账单.csv'}",
                        "near match is \"/workspace/5月账单.csv\"");
    tool_expect_refusal(box, "read", "{'path': 'shot 9.00 AM.png'}",
                        "9.00\u202fAM.png\" (its name");
    tool_expect_refusal(box, "grep", "{'pattern': 'a', 'path': 'data/x'}", "\"/workspace/Data/x\"");
    fixture_expect(box, "echo plain > 'shot 9.00 AM.png'", "");
    tool_expect(box, "read", "{'path': 'shot 9.00 AM.png'}", "{'content': 'plain'}");
    tool_expect(box, "read", "{'path': 'shot 9.00\\u202fAM.png'}", "{'content': 'narrow'}");
}

static void names_that_are_not_utf8_are_found_and_explained(void **state) {
    AUTO_BOX box *box = box_with(state, "echo hit > \"$(printf '\\326\\134.txt')\"");
    tool_expect(box, "glob", "{'pattern': '*.txt'}", "{'matches': ['/workspace/\\ufffd\\\\.txt']}");
    tool_expect(box, "grep", "{'pattern': 'hit', 'include': '*.txt'}", "{'total': 1}");
    tool_expect(box, "write", "{'path': '\\ufffd\\\\.txt', 'content': '2', 'mode': 'append'}",
                "{'ok': true}");
    tool_expect(box, "read", "{'path': '\\ufffd\\\\.txt'}", "{'content': 'hit\\n2'}");
    fixture_expect(box, "ls | wc -l; : > \"$(printf '\\327\\134.txt')\"", "1\n");
    tool_expect_refusal(box, "read", "{'path': '\\ufffd\\\\.txt'}",
                        "$'\\xd6\\x5c.txt' $'\\xd7\\x5c.txt'");
}

static void writing_keeps_modes_and_links_and_makes_parents(void **state) {
    AUTO_BOX box *box =
        box_with(state, "echo 'echo old' > run.sh; chmod 755 run.sh; mkdir -m 555 ro;"
                        "echo 1 > a; ln a hard; ln -s run.sh soft; : > locked;"
                        "chmod 444 locked");
    tool_expect(box, "edit", "{'path': 'soft', 'old_string': 'old', 'new_string': 'new'}",
                "{'ok': true, 'path': '/workspace/soft'}");
    tool_expect(box, "write", "{'path': 'new/dir/f', 'content': 'a\\u0000'}", "{'ok': true}");
    tool_expect(box, "write",
                "{'path': 'new/dir/f', 'content': '/w==', 'encoding': 'base64', 'mode': 'append'}",
                "{'ok': true}");
    tool_expect(box, "write", "{'path': 'a', 'content': '2'}", "{'ok': true}");
    tool_expect_refusal(box, "write", "{'path': 'ro/f', 'content': ''}", "Permission denied");
    tool_expect_refusal(box, "write", "{'path': 'locked', 'content': 'x'}", "Permission denied");
    tool_expect_refusal(box, "write", "{'path': 'new', 'content': ''}", "is a directory");
    tool_expect_refusal(box, "write", "{'path': '/usr/f', 'content': ''}", "Read-only");
    tool_expect_refusal(box, "write", "{'path': 'a', 'content': '*', 'encoding': 'base64'}",
                        "base64");
    fixture_expect(box, "./run.sh; stat -c %a run.sh new/dir/f; od -An -tx1 new/dir/f; cat hard",
                   "new\n755\n664\n 61 00 ff\n2");
}

static void editing_changes_only_the_match(void **state) {
    static const char *const rows[][4] = {
        {"k=1\r\nm=2\r\nz=3", "k=1\nm=2", "k=7\nm=8", "k=7\r\nm=8\r\nz=3"},
        {"\xEF\xBB\xBFk=1\r\nm=2\r\n", "k=1\nm=2", "k=7\nm=8", "\xEF\xBB\xBFk=7\r\nm=8\r\n"},
        {"a\nk=1\r\nm=2\nz\r\n", "k=1\nm=2\n", "k\nm\nn\n", "a\nk\r\nm\nn\nz\r\n"},
        {"a\r\nb", "b", "b\nc", "a\r\nb\r\nc"},
        {"a\r\nb\r\n", "\nb", "\nc", "a\r\nc\r\n"},
        {"a\r\nb\r\n", "a\r\n", "a\n", "a\nb\r\n"},
        {"\xFF a \xB1\xA8", "a", "", "\xFF  \xB1\xA8"},
    };
    AUTO_BOX box *box = engine_fixture_box(*state, NULL);
    AUTO_FILES files *files = NULL;
    cubby_wait wait = cubby_wait_for(60000);
    assert_int_equal(files_open(box, wait, &files, NULL), 0);
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        assert_int_equal(
            files_write(files, &(files_target){"f"}, cubby_text_of(rows[i][0]), wait, NULL), 0);
        files_change change = {"f", cubby_text_of(rows[i][2]), cubby_text_of(rows[i][1])};
        CUBBY_AUTO_VALUE cubby_value *outcome = NULL;
        assert_int_equal(files_apply(files, &change, wait, &outcome, NULL), 0);
        fixture_expect(box, "cat f", rows[i][3]);
    }
    fixture_expect(box, "printf 'aaa b b' > f", "");
    tool_expect_refusal(box, "edit", "{'path': 'f', 'old_string': 'b', 'new_string': ''}",
                        "2 places");
    tool_expect_refusal(box, "edit", "{'path': 'f', 'old_string': 'aa', 'new_string': ''}",
                        "2 places");
    tool_expect_refusal(box, "edit", "{'path': 'f', 'old_string': 'c', 'new_string': ''}",
                        "not found");
    tool_expect_refusal(box, "edit", "{'path': 'f', 'old_string': '', 'new_string': ''}", "empty");
    fixture_expect(box, "cat f", "aaa b b");
}

static void globs_match_at_any_depth_newest_first(void **state) {
    AUTO_BOX box *box =
        box_with(state, "mkdir -p s/t node_modules many; touch -d @1 a.py;"
                        "touch -d @3 s/b.py; touch -d @2 s/t/月.py s/c.js 's/[x'"
                        " node_modules/n.py; ln -s . loop; cd many; touch $(seq 120)");
    tool_expect(box, "glob", "{'pattern': '?.py'}",
                "{'matches': ['/workspace/s/b.py', '/workspace/s/t/月.py', '/workspace/a.py']}");
    tool_expect(box, "glob", "{'pattern': 's/**/*.{py,js}'}", "{'total': 3}");
    tool_expect(box, "glob", "{'pattern': '/workspace/*.py'}", "{'matches': ['/workspace/a.py']}");
    tool_expect(box, "glob", "{'pattern': './[!b].py'}", "{'matches': ['/workspace/a.py']}");
    tool_expect(box, "glob", "{'pattern': '[x', 'path': 's'}", "{'matches': ['/workspace/s/[x']}");
    tool_expect(box, "glob", "{'pattern': 'node_modules/*'}", "{'total': 1}");
    tool_expect(box, "glob", "{'pattern': 'many/*'}", "{'total': 120, 'truncated_by': 'matches'}");
    tool_expect_refusal(box, "glob", "{'pattern': '*', 'path': 'a.py'}", "not a directory");
}

static void grep_finds_lines_within_its_limits(void **state) {
    AUTO_BOX box *box =
        box_with(state, "printf '\\357\\273\\277总计 1\\r\\n\\377 总计 2\\n' > a.csv;"
                        "printf '总计\\0' > b.bin; seq 999 > n;"
                        "printf '%05000d needle\\n' 0 > wide;"
                        "printf 'aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!' > slow");
    tool_expect(box, "grep", "{'pattern': '^\\\\w+ 1$'}",
                "{'matches': [{'file': '/workspace/a.csv', 'line': 1, 'content': '总计 1'}]}");
    CUBBY_AUTO_VALUE cubby_value *both =
        tool_result_take(box, "grep", check_json("{'pattern': '总计'}"));
    check_members(both, "{'total': 2}");
    check_holds(cubby_get_string(both, "notice", ""), "missed: /workspace/a.csv.");
    check_holds(cubby_get_string(both, "notice", ""), "mark: /workspace/b.bin.");
    tool_expect(box, "grep", "{'pattern': '.', 'path': 'n'}",
                "{'total': 200, 'truncated_by': 'matches'}");
    CUBBY_AUTO_VALUE cubby_value *wide =
        tool_result_take(box, "grep", check_json("{'pattern': 'needle'}"));
    check_holds(cubby_get_string(cubby_at(cubby_get(wide, "matches"), 0), "content", ""),
                "0 needle");
    check_members(wide, "{'truncated_by': 'line'}");
    tool_expect_refusal(box, "grep", "{'pattern': '('}", "Invalid regex");
    tool_expect_refusal(box, "grep", "{'pattern': '^(a+)+$', 'path': 'slow'}", "too costly");
}

static void sees_no_more_than_a_command_and_never_blocks(void **state) {
    engine_fixture *fixture = *state;
    CUBBY_AUTO_CLOSE int folder_fd = open(fixture->folder, O_RDONLY | O_CLOEXEC);
    assert_int_equal(file_replace(folder_fd, "canary", cubby_text_of("secret"), 0666, NULL), 0);
    CUBBY_AUTO_VALUE cubby_value *script = cubby_string_printf(
        "ln -s %s/canary link; mkfifo pipe; : > shut; chmod 0 shut", fixture->folder);
    AUTO_BOX box *box = box_with(state, cubby_as_text(script).data);
    tool_expect_refusal(box, "read", "{'path': 'link'}", "link to nothing");
    tool_expect_refusal(box, "write", "{'path': 'link', 'content': 'x'}", "link to nothing");
    tool_expect_refusal(box, "read", "{'path': 'pipe'}", "not a regular file");
    tool_expect_refusal(box, "read", "{'path': '/dev/zero'}", "not a regular file");
    tool_expect_refusal(box, "read", "{'path': 'shut'}", "Permission denied");
    tool_expect_refusal(box, "read", "{'path': '/proc/self/mem'}", "Permission denied");
    tool_expect_refusal(box, "write", "{'path': 'pipe', 'content': 'x'}", "not a regular file");
    tool_expect_refusal(box, "grep", "{'pattern': '.', 'path': 'pipe'}", "not a regular file");
    tool_expect(box, "grep", "{'pattern': '.'}", "{'ok': true, 'total': 0}");
    tool_expect_refusal(box, "glob", "{'pattern': '../*'}", "..");
    CUBBY_AUTO_BUFFER cubby_buffer canary = cubby_buffer_init(64);
    assert_int_equal(file_read(folder_fd, "canary", &canary, NULL), 0);
    assert_string_equal(canary.data, "secret");
}

static int gather(void *user, cubby_text bytes, cubby_error *error) {
    (void)error;
    return cubby_buffer_append_text(user, bytes);
}

static void serves_ranges_literal_searches_and_whole_uploads(void **state) {
    AUTO_BOX box *box = box_with(state, "seq 500000 > n; echo 'a.(b' > t; touch -d @5 t");
    AUTO_FILES files *files = NULL;
    cubby_wait wait = cubby_wait_for(60000);
    assert_int_equal(files_open(box, wait, &files, NULL), 0);
    file_info info;
    assert_int_equal(files_select(files, &(files_source){"n"}, wait, &info, NULL), 0);
    CUBBY_AUTO_BUFFER cubby_buffer range = cubby_buffer_init(8 << 20);
    assert_int_equal(files_download(files, 2, INT64_MAX, gather, &range, wait, NULL), 0);
    assert_int_equal(range.size, info.size - 2);
    assert_true(cubby_text_ends_with(cubby_buffer_text(&range), "\n500000\n"));

    CUBBY_AUTO_VALUE cubby_value *lines = NULL;
    CUBBY_AUTO_VALUE cubby_value *names = NULL;
    files_search search = {".", "t", .pattern = cubby_text_of(".("), .literal = true};
    assert_int_equal(files_grep(files, &search, wait, &lines, NULL), 0);
    check_members(lines, "{'matches': [{'path': '/workspace/t', 'line': 1, 'text': 'a.(b'}]}");
    assert_int_equal(files_glob(files, &search, wait, &names, NULL), 0);
    check_members(cubby_at(cubby_get(names, "matches"), 0), "{'size': 5, 'modified_ms': 5000}");

    assert_int_equal(files_upload_begin(files, &(files_target){"t"}, wait, NULL), 0);
    assert_int_equal(files_upload_write(files, cubby_buffer_text(&range), wait, NULL), 0);
    files_clear(&files);
    fixture_expect(box, "ls -A; cat t", "n\nt\na.(b\n");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(reads_pages_ranges_and_folders),
        cmocka_unit_test(says_why_text_in_another_encoding_looks_wrong),
        cmocka_unit_test(an_exact_name_wins_and_a_near_one_is_named),
        cmocka_unit_test(names_that_are_not_utf8_are_found_and_explained),
        cmocka_unit_test(writing_keeps_modes_and_links_and_makes_parents),
        cmocka_unit_test(editing_changes_only_the_match),
        cmocka_unit_test(globs_match_at_any_depth_newest_first),
        cmocka_unit_test(grep_finds_lines_within_its_limits),
        cmocka_unit_test(sees_no_more_than_a_command_and_never_blocks),
        cmocka_unit_test(serves_ranges_literal_searches_and_whole_uploads),
    };
    return cmocka_run_group_tests(tests, engine_fixture_setup, engine_fixture_teardown);
}
