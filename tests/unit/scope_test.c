/* Scopes: their mistakes, how they combine, and who may enter which box. */
#include "box/tree/tree.h"
#include "tools/cli/bot/config_parts.h"
#include "tools/host/internal.h"
#include "tools/host/store/box_owners.h"

#include <fcntl.h>
#include <setjmp.h>
#include <string.h>
#include <sys/stat.h>

#include <cmocka.h>
#include <stdio.h>

#define START                                          \
    "model: {url: 'http://127.0.0.1:1/v1', name: m}\n" \
    "mcpServers: {crm: {command: 'true'}}\n"           \
    "platforms:\n"                                     \
    "  - {type: telegram, token: '123456:abcdefghijklmnopqrstuvwxyz012345678'}\n"
#define SECOND "  - {type: onebot, name: qq, url: 'ws://127.0.0.1:1'}\n"
#define RULE "network_rules: {match_hosts: a.test, headers: {Authorization: SECRET}}"

static char folder[] = "/tmp/cubby-scope-XXXXXX";
static database *tables;
static cubby_error error;

static int set_up(void **state) {
    (void)state;
    assert_non_null(mkdtemp(folder));
    assert_int_equal(chdir(folder), 0);
    assert_int_equal(mkdir("all", 0755) | mkdir("all/inner", 0755) | mkdir("state", 0700), 0);
    FILE *servers = mkdir("keys", 0755) ? NULL : fopen("keys/mcp.json", "we");
    assert_non_null(servers);
    assert_true(fputs("{\"mcpServers\": {\"erp2\": {\"command\": \"true\"}}}", servers) > 0);
    assert_int_equal(fclose(servers), 0);
    return host_open_database("state", &tables, &error);
}

static int tear_down(void **state) {
    (void)state;
    database_clear(&tables);
    CUBBY_AUTO_CLOSE int tmp = open("/tmp", O_DIRECTORY | O_CLOEXEC);
    return tree_remove(tmp, strrchr(folder, '/') + 1, cubby_wait_forever(), &error);
}

static void parse(const char *rest, bot_config *config) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_printf(START "%s", rest);
    bot_config_parse(&(bot_paths){"f", "state"}, cubby_as_text(text), config);
}

static void assert_json(const cubby_value *value, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_json_string(value);
    assert_string_equal(cubby_as_text(text).data, expected);
}

static void a_mistake_is_named(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"scopes: [a]", "scopes takes lines"},
        {"scopes: {chats: [-1]}", "each scope is a name"},
        {"scopes: {a: {tools: crm}}", "needs `people` or `chats`"},
        {"scopes: {a: {chat: -1}}", "Did you mean chats?"},
        {"scopes: {a: {chats: -1}, a: {chats: -2}}", "twice"},
        {"scopes: {a: {people: SECRET}}", "people is not an id"},
        {"scopes: {a: {people: -1}}", "Put it under chats"},
        {"scopes: {a: {chats: 1}}", "Put it under people"},
        {"scopes: {a: {people: '*'}}", "needs no scope"},
        {SECOND "scopes: {a: {people: 1}}", "several accounts"},
        {SECOND "scopes: {a: {people: 1, account: telegarm}}", "Did you mean telegram?"},
        {"scopes: {a: {people: 1, tools: [crm, shedule]}}", "item 2 of tools matches nothing. Did"},
        {"scopes: {a: {people: 1, tools: crm__search}}", "SERVER/TOOL"},
        {"scopes: {a: {people: 1, tools: erp/search}}", "matches nothing"},
        {"scopes: {a: {people: 1, skills: SECRET}}", "The bot has none"},
        {"scopes: {a: {people: 1, image: SECRET}}", "no such image"},
        {"scopes: {a: {people: 1, variables: {TZ: UTC}}}", "one time zone"},
        {"scopes: {a: {people: 1, folders: absent}}", "cannot open the folder"},
        {"scopes: {a: {people: 1, folders: state}}", "the state folder"},
        {"mcp: [keys/mcp.json]\nboxes: {folders: keys}", "mcp.json"},
        {"scopes: {a: {people: 1, folders: {../x: all}}}", "no slash"},
        {"scopes: {a: {people: 1, folders: [all, all/]}}", "a name of its own"},
        {"boxes: {folders: all}\nscopes: {a: {people: 1, folders: all/inner}}",
         "other boxes can read"},
        {"boxes: {folders: all, url: 'http://127.0.0.1:1', token: t}", "box service"},
        {"scopes: {a: {people: 1, " RULE "}}", "with the network off"},
        {"boxes: {network_rules: {headers: {A: SECRET}}}", "needs match_hosts and headers"},
        {"boxes: {network_rules: {match_hosts: a.test, headers: {Host: SECRET}}}", "rule 1"},
        {"scopes: {a: {people: 1, model: {name: x, url: SECRET}}}", "URL"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        AUTO_BOT_CONFIG bot_config config = {0};
        parse(cases[i][0], &config);
        CUBBY_AUTO_VALUE cubby_value *all = cubby_json_string(config.file.mistakes);
        const char *said = cubby_as_text(all).data;
        if (cubby_count(config.file.mistakes) != 1 || !strstr(said, cases[i][1]) ||
            strstr(said, "SECRET")) {
            fail_msg("wanted %s, and got %s", cases[i][1], said);
        }
    }
}

/* Gives {tools, variables, network, notes} of a turn that is offered three tools of `crm`. */
static cubby_value *given_to(const char *file, chat_name name, const char *sender) {
    AUTO_BOT_CONFIG bot_config config = {0};
    parse(file, &config);
    assert_json(config.file.mistakes, "[]");
    CUBBY_AUTO_VALUE cubby_value *notes = cubby_array(), *folders = cubby_array();
    host_turn turn = {.host = &(host){.options = config.host},
                      .chat = &(chat){.account = &(account){.claim = -1}, .name = name},
                      .sender = sender,
                      .notes = notes,
                      .folders = folders};
    assert_int_equal(scope_settle(&turn, &error), 0);
    CUBBY_AUTO_VALUE cubby_value *owned = turn.scope, *tools = cubby_array();
    for (const char *const *own = (const char *[]){"add", "erase", "find", NULL}; *own; own++) {
        cubby_array_push_take(tools, CUBBY_OBJECT_OF({"name", cubby_string_printf("crm__%s", *own)},
                                                     {"group", cubby_string("crm")},
                                                     {"own_name", cubby_string(*own)}));
    }
    scope_choose_tools(&turn, tools);
    assert_true(cubby_count(tools) == 0 || scope_allows_tool(&turn, "crm", "crm"));
    cubby_value *names = cubby_array();
    for (size_t i = 0; i < cubby_count(tools); i++) {
        cubby_array_push_take(names, cubby_value_ref(cubby_get(cubby_at(tools, i), "own_name")));
    }
    scope_box box = scope_box_of(&turn);
    return CUBBY_OBJECT_OF({"tools", names}, {"variables", cubby_value_ref(box.variables)},
                           {"network", cubby_value_ref(box.network)},
                           {"notes", cubby_value_ref(notes)});
}

static void scopes_combine_as_the_manual_says(void **state) {
    (void)state;
#define BOTH(first, second) "scopes: {a: {people: [1, 2], " first "}, b: {people: 2, " second "}}"
#define ALL "[\"add\",\"erase\",\"find\"]"
    static const char *const cases[][4] = {
        {BOTH("tools: CRM", "tools: crm/erase"), "1", "tools", ALL},
        {BOTH("tools: CRM", "tools: crm/erase"), "3", "tools", "[]"},
        {BOTH("tools: crm/find", "tools: crm"), "1", "tools", "[\"find\"]"},
        {BOTH("tools: exec", "tools: crm/erase"), "1", "tools", "[\"add\",\"find\"]"},
        {BOTH("tools: crm/find", "tools: crm/earse"), "1", "tools", "[\"find\"]"},
        {BOTH("tools: crm/find", "tools: crm/earse"), "2", "tools", ALL},
        {BOTH("tools: crm/find", "tools: crm/earse"), "3", "tools", "[]"},
        {BOTH("variables: {A: 1, B: 1}", "variables: {B: 2}"), "2", "variables",
         "{\"A\":\"1\",\"B\":\"2\"}"},
        {BOTH("variables: {A: 1}", "network: public"), "3", "notes", "[]"},
        {"boxes: {network: a.test}\n" BOTH("network: public", "network: off"), "2", "network",
         "{\"mode\":\"off\"}"},
        {"boxes: {network: a.test}\n" BOTH("network: b.test", "tools: crm"), "2", "network.allow",
         "[\"b.test\"]"},
        {SECOND "scopes: {a: {people: 'qq:1', tools: crm}}", "1", "tools", "[]"},
        {SECOND "scopes: {a: {account: qq, people: [2, 'telegram:1'], tools: crm}}", "1", "tools",
         ALL},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        CUBBY_AUTO_VALUE cubby_value *given =
            given_to(cases[i][0], (chat_name){"telegram", cases[i][1]}, cases[i][1]);
        assert_json(cubby_get_path(given, cases[i][2]), cases[i][3]);
    }
}

/* Whatever keys are asked for, and however rights change. */
static void no_other_is_ever_in_a_box_that_is_given_something(void **state) {
    (void)state;
    static const char *const ids[] = {"a", "b", "c"};
    CUBBY_AUTO_VALUE cubby_value *names = cubby_array(), *entries = cubby_array();
    AUTO_TRANSACTION database *transaction = NULL;
    assert_int_equal(database_begin(tables, DATABASE_UNSYNCED, &transaction, &error), 0);
    unsigned seed = 17;
    for (int i = 0; i < 1000; i++) {
        box_user user = {&(chat_name){"x", ids[rand_r(&seed) % 3]}, ids[rand_r(&seed) % 3], "host",
                         rand_r(&seed) % 4 == 0, rand_r(&seed) % 4 == 0};
        user.is_personal = user.for_person || rand_r(&seed) % 2;
        bool is_known = i > 0 && rand_r(&seed) % 4 == 0, exact = is_known && rand_r(&seed) % 2;
        CUBBY_AUTO_VALUE cubby_value *name = NULL,
                                     *key = is_known ? cubby_value_ref(
                                                           cubby_at(names, (size_t)rand_r(&seed) %
                                                                               cubby_count(names)))
                                                     : cubby_string_printf("key%d", i / 10);
        int code = box_owners_enter(tables, &user, cubby_as_string(key, ""), exact, &name, &error);
        if (code < 0) {
            assert_true(code == CUBBY_DENIED && cubby_count(names) > 0);
            continue;
        }
        assert_true(!exact || cubby_value_equals(name, key));
        for (size_t at = 0; at < cubby_count(names); at++) {
            const cubby_value *earlier = cubby_at(entries, at);
            bool same = cubby_value_equals(cubby_at(names, at), name);
            if (same && (user.for_chat || cubby_get_bool(earlier, "for_chat", false))) {
                assert_string_equal(cubby_get_string(earlier, "chat", ""), user.chat->id);
            }
            if (same && (user.for_person || cubby_get_bool(earlier, "for_person", false))) {
                assert_string_equal(cubby_get_string(earlier, "sender", ""), user.sender);
            }
        }
        cubby_array_push_take(names, CUBBY_MOVE(name));
        cubby_array_push_take(entries,
                              CUBBY_OBJECT_OF({"chat", cubby_string(user.chat->id)},
                                              {"sender", cubby_string(user.sender)},
                                              {"for_chat", cubby_bool(user.for_chat)},
                                              {"for_person", cubby_bool(user.for_person)}));
    }
    assert_true(cubby_count(names) > 800);
}

static void a_box_that_an_earlier_release_shared_is_given_nothing(void **state) {
    (void)state;
    assert_int_equal(
        database_run_take(tables,
                          "INSERT INTO turns SELECT NULL, '', column1, '', column2, 0, '', 'k', 0, "
                          "0, 0, 0, 0, 0, 0, 0, NULL"
                          " FROM (VALUES ('x:thread_1_t_group_g', 'a'), ('x:group_g', 'b'))",
                          NULL, NULL, &error),
        0);
    chat_name own = {"x", "g"}, other = {"x", "h"};
    const box_user users[] = {
        {&own, "a", "", false, true, true}, {&other, "a", "", true}, {&own, "a", "", true}};
    for (size_t i = 0; i < CUBBY_COUNT(users); i++) {
        CUBBY_AUTO_VALUE cubby_value *name = NULL;
        assert_int_equal(box_owners_enter(tables, &users[i], "k", true, &name, &error),
                         i < 2 ? CUBBY_DENIED : 0);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(scopes_combine_as_the_manual_says),
        cmocka_unit_test(no_other_is_ever_in_a_box_that_is_given_something),
        cmocka_unit_test(a_box_that_an_earlier_release_shared_is_given_nothing),
    };
    return cmocka_run_group_tests(tests, set_up, tear_down);
}
