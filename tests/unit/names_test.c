/* The names of people and chats: what is kept, how it is shown, and what finds it. */
#include "box/tree/tree.h"
#include "system/display_name.h"
#include "tools/host/store/names.h"

#include <fcntl.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

static char folder[] = "/tmp/cubby-names-XXXXXX";
static database *chats;
static cubby_error error;

static void note(chat_name chat, const char *sender, const char *name, const char *title) {
    names_note(
        chats,
        &(host_message){.chat = chat, .sender = sender, .sender_name = name, .chat_title = title});
}

static int set_up(void **state) {
    (void)state;
    assert_non_null(mkdtemp(folder));
    assert_int_equal(host_open_database(folder, &chats, &error), 0);
    note((chat_name){"matrix", "!a:x.org"}, "@ada:x.org", "Ада", "Not a group's");
    note((chat_name){"matrix", "!g:x.org", "$1", true}, "@eve:x.org", "@gone:x.org", "Before");
    note((chat_name){"matrix", "!g:x.org", NULL, true}, "@bo:x.org", "Bo", "财务 (EU)");
    note((chat_name){"matrix", "!g:x.org", NULL, true}, "@bo:x.org", NULL, NULL);
    note((chat_name){"qq", "77", NULL, true}, "77", "bo", "main");
    note((chat_name){"qq", "77"}, "77", NULL, NULL);
    static const char *const earlier[] = {
        "INSERT INTO history VALUES ('person_main', 1, 'e', '{}', 0), ('2_person_x', 1, 'e', '', "
        "0)",
        "INSERT INTO talk (launcher, account, chat, at_ms, kind, state, sender, text)"
        " VALUES ('tg:thread_3_a_b_group_-5', 'tg', '-5', 0, '', '', '9', '')"};
    for (size_t i = 0; i < CUBBY_COUNT(earlier); i++) {
        assert_int_equal(database_run_take(chats, earlier[i], NULL, NULL, &error), 0);
    }
    return 0;
}

static int tear_down(void **state) {
    (void)state;
    database_clear(&chats);
    CUBBY_AUTO_CLOSE int tmp = open("/tmp", O_DIRECTORY | O_CLOEXEC);
    return tree_remove(tmp, strrchr(folder, '/') + 1, cubby_wait_forever(), &error);
}

static void expect_take(cubby_value *given, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *text = given;
    assert_string_equal(cubby_as_text(text).data, expected);
}

static void a_name_is_one_harmless_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {" a\r\n\t b\x1b[2J ", "a b [2J"},
        {"a\xe2\x80\xae"
         "b\xe2\x80\x8b",
         "ab"},
        {"Ada (matrix @ada:x.org)", "Ada [matrix @ada:x.org]"},
        {"张（三）", "张[三]"},
        {"a\xff", "a\xef\xbf\xbd"},
        {"\xe3\x85\xa4", ""},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        expect_take(display_name_clean(cubby_text_of(cases[i][0])), cases[i][1]);
    }
    char many[1000];
    memset(many, 0xFF, sizeof many);
    CUBBY_AUTO_VALUE cubby_value *cut = display_name_clean((cubby_text){many, sizeof many});
    assert_int_equal(cubby_text_count_chars(cubby_as_text(cut)), DISPLAY_NAME_MAX_CHARS);
}

static void names_are_shown_beside_ids(void **state) {
    (void)state;
    expect_take(names_of_person(chats, "matrix", "@bo:x.org"), "Bo (matrix @bo:x.org)");
    expect_take(names_of_person(chats, "tg", "9\n"), "tg 9\\x0a");
    expect_take(names_of_chat(chats, "matrix", "!a:x.org"), "Ада (matrix !a:x.org)");
    expect_take(names_of_chat(chats, "matrix", "!g:x.org"), "财务 [EU] (matrix !g:x.org)");
    expect_take(names_of_chat(chats, NULL, "main"), "local main");
}

static void what_is_typed_finds_one_or_says_why_not(void **state) {
    (void)state;
    static const struct {
        bool is_chat;
        const char *typed, *key_or_error;
    } cases[] = {
        {false, " АДА", "matrix:@ada:x.org"},
        {false, "matrix:@bo:x.org", "matrix:@bo:x.org"},
        {false, "Bo (matrix @bo:x.org)", "matrix:@bo:x.org"},
        {false, "9", "tg:9"},
        {false, "main", "cubby:main"},
        {false, "@gone:x.org", "no person has the name or id \"@gone:x.org\""},
        {true, "#财务",
         "no chat has the name or id \"#财务\". Did you mean 财务 [EU] (matrix !g:x.org)?"},
        {false, "", "no person has the name or id \"\""},
        {false, "BO",
         "more than one person fits; name one by its id: matrix:@bo:x.org (Bo), qq:77 (bo)"},
        {true, "ада", "matrix:person_!a:x.org"},
        {true, "@ada:x.org", "matrix:person_!a:x.org"},
        {true, "财务 (eu)", "matrix:group_!g:x.org"},
        {true, "Before", "no chat has the name or id \"Before\""},
        {true, "tg:-5", "tg:group_-5"},
        {true, "local:main", "cubby:person_main"},
        {true, "qq:group_77", "qq:group_77"},
        {true, "77",
         "more than one chat fits; name one by its id: qq:group_77 (main), qq:person_77 (bo)"},
        {true, "main",
         "more than one chat fits; name one by its id: qq:group_77 (main), cubby:person_main"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        CUBBY_AUTO_VALUE cubby_value *found = NULL;
        (cases[i].is_chat ? names_find_chat : names_find_person)(chats, cases[i].typed, &found,
                                                                 &error);
        assert_string_equal(cubby_get_string(found, "key", error.message), cases[i].key_or_error);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_name_is_one_harmless_line),
        cmocka_unit_test(names_are_shown_beside_ids),
        cmocka_unit_test(what_is_typed_finds_one_or_says_why_not),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
