/* The bot's file: what it is read as, and what is said of each mistake. */
#include "tools/cli/bot/config_parts.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <string.h>

#include <cmocka.h>

#define SECRET "123456:SECRET-abcdefghijklmnopqrstuvwxyz01"
#define TELEGRAM "platforms:\n  - type: telegram\n    token: " SECRET "\n"
#define MODEL "model:\n  url: http://127.0.0.1:1/v1\n  name: m\n"

static void read_text(cubby_text text, bot_config *config) {
    if (bot_config_parse(&(bot_paths){"f", "state"}, text, config)) {
        config_read_agent(config, section_get(config->file.root, "agent"));
    }
}

static void assert_json(const cubby_value *value, const char *expected) {
    CUBBY_AUTO_VALUE cubby_value *text = cubby_json_string(value);
    assert_string_equal(cubby_as_text(text).data, expected);
}

static void read_good(const char *text, bot_config *config) {
    read_text(cubby_text_of(text), config);
    assert_json(config->file.mistakes, "[]");
}

static void assert_one_mistake(cubby_text text, const char *start) {
    AUTO_BOT_CONFIG bot_config config = {0};
    read_text(text, &config);
    cubby_text first = cubby_as_text(cubby_at(config.file.mistakes, 0));
    if (cubby_count(config.file.mistakes) != 1 || !cubby_text_starts_with(first, start) ||
        strstr(first.data, "SECRET")) {
        CUBBY_AUTO_VALUE cubby_value *all = cubby_json_string(config.file.mistakes);
        fail_msg("wanted %s, and got %s", start, cubby_as_text(all).data);
    }
}

static void a_mistake_is_named_with_its_line(void **state) {
    (void)state;
    static const char *const cases[][2] = {
        {"\nmodle: {}", "f:2: the file has no key \"modle\". Did you mean model?"},
        {"platform: []", "f:1: the file has no key \"platform\". Did you mean platforms?"},
        {"zebra: 1", "f:1: the file has no key \"zebra\". Choose from: confirm, plugin, "},
        {MODEL "  api_key: " SECRET, "f:4: model has no key \"api_key\". Did you mean key?"},
        {TELEGRAM "    admin: 1", "f:4: a platform has no key \"admin\". Did you mean admins?"},
        {"boxes: {memroy: 1G}", "f:1: boxes has no key \"memroy\". Did you mean memory?"},
        {"agent: {timout: 1}", "f:1: agent has no key \"timout\". Did you mean timeout?"},
        {"platforms: [{type: telegarm}]",
         "f:1: there is no such type of platform. Did you mean tel"},
        {"confirm: yes\nconfirm: no", "f:2: confirm is given twice; it is also on line 1"},
        {"boxes:\n  idle_stop: 1\n  Idle-Stop: 2", "f:3: idle_stop is given twice; it is also on "},
        {"confirm: " SECRET, "f:1: confirm takes true or false"},
        {"listen: " SECRET, "f:1: listen, or CUBBY_LISTEN, takes HOST:PORT"},
        {"boxes:\n  memory: lots", "f:2: memory takes a size such as 512M or 2G"},
        {"boxes:\n  memory: [1G]", "f:2: memory takes one value"},
        {"boxes:\n  cpu: 50\n  memory: 1", "f:3: memory must be at least "},
        {"boxes:\n  cpu: 50\n  max_boxes: 0", "f:3: max_boxes must be at least 1"},
        {"boxes:\n  cpu: 50\n  upstream_proxy: x://a:" SECRET "@b", "f:3: upstream_proxy"},
        {"boxes:\n  cpu: 50\n  network: a b", "f:3: "},
        {"boxes:\n  cpu: 50\n  network_rules: none.json", "f:3: cannot "},
        {"boxes:\n  variables:\n    1A: " SECRET, "f:3: a variable takes one value"},
        {"boxes: {url: 'http://127.0.0.1:1'}", "f:1: a box service needs a token"},
        {"agent:\n  timeout: " SECRET, "f:2: timeout takes a whole number"},
        {"agent:\n  tool_execution_mode: x", "f:2: tool-execution-mode is one of parallel, serial"},
        {"agent:\n  box_session_id_template: {global}", "f:2: box-session-id-template takes text"},
        {"agent:\n  timeout: -1", "f:2: timeout cannot be negative"},
        {"agent:\n  time_zone: Beijing", "f:2: time-zone takes a zone that this machine has"},
        {"plugin: ./none.so", "f:1: cannot load the plugin"},
        {"model: qwen3", "f:1: model takes lines of the form"},
        {"model: {name: m}", "f:1: model needs a url"},
        {"model:\n  name: m\n  url: " SECRET, "f:3: the model's URL is not valid"},
        {MODEL "  api: " SECRET, "f:4: the model's API is "},
        {MODEL "  reasoning: " SECRET, "f:4: the reasoning level is "},
        {MODEL "  key: 密" SECRET, "f:4: the model's key holds "},
        {MODEL "  fields:\n    messages: []", "f:5: Cubby sets the field \"messages\" itself"},
        {MODEL "  fallbacks:\n    - {reasoning: low}", "f:5: a fallback needs a name"},
        {"platforms: [telegram]", "f:1: a platform takes lines of the form"},
        {"platforms:\n  - type: telegram", "f:2: telegram needs a token"},
        {"platforms:\n  - {type: onebot, url: ''}", "f:2: onebot needs a url"},
        {"platforms:\n  - type: telegram\n    token: SECRET", "f:3: "},
        {TELEGRAM "    name: My Bot", "f:4: an account's name is 1 to 64 of"},
        {TELEGRAM "  - {type: telegram, token: '" SECRET "'}", "f:4: an earlier platform has the "},
        {TELEGRAM "    admins: [1, admin]", "f:4: item 2 of admins is not a person's id. A person"},
        {TELEGRAM "    admins: -1001234", "f:4: item 1 of admins is not a person's id"},
        {TELEGRAM "    allow: ['@member']", "f:4: item 1 of allow is not an id. A person"},
        {TELEGRAM "    allow: [1e5]", "f:4: item 1 of allow is not an id"},
        {TELEGRAM "    admins: '*'", "f:4: admins takes people's ids"},
        {TELEGRAM "    allow:\n      - 1\n      - [2]",
         "f:6: each item of allow must be one value"},
        {TELEGRAM "    allow: [@admin:x]", "f:4: YAML gives a meaning to @"},
        {TELEGRAM "    allow:\n      - @admin:x", "f:5: YAML gives a meaning to @"},
        {TELEGRAM "    allow: !room:x", "f:4: YAML gives a meaning to @"},
        {TELEGRAM "    allow: [!room:x]", "f:4: YAML gives a meaning to @"},
        {TELEGRAM "    allow: [!room:x, 1]", "f:4: YAML gives a meaning to @"},
        {TELEGRAM "    allow: *\n", "f:4: YAML gives a meaning to @"},
        {"# 机器人\n" TELEGRAM "    allow: [*]", "f:5: YAML gives a meaning to @"},
        {"boxes: {network: *.example.org}", "f:1: YAML gives a meaning to @"},
        {"model:\n\turl: x", "f:2: YAML does not allow a tab here"},
        {MODEL "\tkey: x", "f:4: YAML does not allow a tab here"},
        {MODEL "  key：" SECRET "\n  api: chat",
         "f:5: this line, or the one before it, has the wide"},
        {"boxes: {token:" SECRET "}", "f:1: put a space after the colon"},
        {"boxes: {" SECRET "}", "f:1: boxes has no such key"},
        {"model: {key: ${KEY}}", "f:1: between [ ] or { }, put a variable in quotes"},
        {MODEL "  key: ${NOT_SET}", "f:4: the variable NOT_SET is not set"},
        {MODEL "  key: ${" SECRET "}", "f:4: a variable is written ${NAME}"},
        {MODEL "  key: \"" SECRET, "f:4: this is not valid YAML: "},
        {MODEL "  key: \"a\\0b\"", "f:4: a value cannot hold the character"},
        {"\n\nplugin: \xb2\xe2", "f:3: this is not plain text in UTF-8"},
        {"confirm: on\n---\nconfirm: off", "f:2: a second document starts here"},
        {SECRET, "f:1: the file takes lines of the form"},
        {"a: &a [*a]", "f:1: YAML gives a meaning to @"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        assert_one_mistake(cubby_text_of(cases[i][0]), cases[i][1]);
    }
}

static void ids_are_text_however_they_are_typed(void **state) {
    (void)state;
    AUTO_BOT_CONFIG bot_config config = {0};
    read_good(TELEGRAM
              "    admins: 007\n    allow: [-001234, 18446744073709551617, ' 5 ', \"*\"]\n",
              &config);
    assert_json(config.access[0].admins, "[\"007\"]");
    assert_json(config.access[0].allow, "[\"-001234\",\"18446744073709551617\",\"5\",\"*\"]");
}

static void a_file_is_read_as_people_save_it(void **state) {
    (void)state;
    setenv("BOT_TOKEN", "\xEF\xBB\xBF" SECRET "\r\n", 1);
    AUTO_BOT_CONFIG bot_config config = {0};
    read_good("\xEF\xBB\xBF---\r\nPlatforms:\r\n- Type:\tTelegram\t# 机器人\r\n"
              "  URL: http://127.0.0.1:1//\r\n  token: ${BOT_TOKEN}\r\n  allow: &all [1, 2]\r\n"
              "  admins:\r\n- {type: telegram, name: two, token: '${BOT_TOKEN}', admins: *all}\r\n"
              "boxes:\r\n  Idle-Stop: 5m\r\n  network: false\r\nagent:\r\n---\r\n",
              &config);
    assert_int_equal(config.host.account_count, 2);
    assert_string_equal(config.accounts[0].name, "telegram");
    assert_string_equal(config.accounts[1].name, "two");
    assert_string_equal(config.logins[0].url, "http://127.0.0.1:1");
    assert_string_equal(config.logins[0].token, SECRET);
    assert_json(config.access[1].admins, "[\"1\",\"2\"]");
    assert_int_equal(config.engine.idle_stop_ms, 300000);
    assert_true(proxy_policy_is_off(config.host.network));
}

static void values_get_the_types_of_their_settings(void **state) {
    (void)state;
    setenv("ODD", "a: [${B}]\nc", 1);
    AUTO_BOT_CONFIG bot_config config = {0};
    read_good(MODEL "  vision: no\n  fallbacks: [b, {name: m, url: 'http://127.0.0.1:2'}]\n"
                    "agent:\n  timeout: '90'\n  Remove_Think: yes\n  box-session-id-template: 007\n"
                    "  skill_publishers: 1e5\n  prompt: Costs $5, or $${PRICE}.\n"
                    "boxes:\n  network: [a.example, '*.b.example']\n  allow_port: 8080\n"
                    "  variables:\n    N: 1.50\n    ODD: <${ODD}>\n",
              &config);
    assert_json(config.settings,
                "{\"timeout\":90,\"remove-think\":true,\"box-session-id-template\":\"007\","
                "\"skill-publishers\":[\"1e5\"],"
                "\"prompt\":[{\"role\":\"system\",\"content\":\"Costs $5, or ${PRICE}.\"}]}");
    assert_json(config.models.ids, "[\"m\",\"b\",\"m#3\"]");
    assert_true(!config.models.items[1].vision && config.models.items[2].vision);
    assert_json(cubby_get(config.host.network, "allow"), "[\"a.example\",\"*.b.example\"]");
    assert_json(config.engine.proxy.ports, "[\"8080\"]");
    assert_json(config.host.variables, "{\"N\":\"1.50\",\"ODD\":\"<a: [${B}]\\nc>\"}");
}

static void no_word_for_on_or_off_is_taken_for_a_host(void **state) {
    (void)state;
    static const char *const cases[][2] = {{"boxes: {network: Off}", "off"},
                                           {"boxes: {network: []}", "off"},
                                           {"boxes: {network: true}", "public"},
                                           {"boxes: {network: Public}", "public"},
                                           {"boxes:", "off"}};
    for (size_t i = 0; i < CUBBY_COUNT(cases); i++) {
        AUTO_BOT_CONFIG bot_config config = {0};
        read_good(cases[i][0], &config);
        assert_string_equal(cubby_get_text(config.host.network, "mode").data, cases[i][1]);
    }
}

static void assert_repeated(const char *start, const char *part, size_t times, const char *wanted) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * DOCUMENT_MAX_BYTES);
    cubby_buffer_append_string(&text, start);
    for (size_t i = 0; i < times; i++) {
        cubby_buffer_append_string(&text, part);
    }
    assert_one_mistake(cubby_buffer_text(&text), wanted);
}

static void size_depth_and_aliases_are_bounded(void **state) {
    (void)state;
    assert_repeated("", "#", DOCUMENT_MAX_BYTES + 1, "f: the file is over 1 MiB");
    assert_repeated("a: ", "[", 1000000, "f:1: the file is nested more than 32 levels");
    assert_repeated("a: [&a [1,1,1,1,1,1,1,1,1]", ",*a", 20000, "f:1: with its aliases, the file");
    assert_repeated("a: [&a [[[[[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]]]],", "[[[[[[[[[[[[[[[*a", 1,
                    "f:1: the file is nested more than 32 levels");
    char large[100000] = "";
    memset(large, 'x', sizeof large - 1);
    setenv("LARGE", large, 1);
    assert_repeated("a: [&a '${LARGE}'", ",*a", 50, "f:1: with its aliases and variables");
    assert_repeated("a: ", "${LARGE}", 50, "f:1: with its aliases and variables");
}

int main(void) {
    unsetenv("CUBBY_LISTEN");
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_is_named_with_its_line),
        cmocka_unit_test(ids_are_text_however_they_are_typed),
        cmocka_unit_test(a_file_is_read_as_people_save_it),
        cmocka_unit_test(values_get_the_types_of_their_settings),
        cmocka_unit_test(no_word_for_on_or_off_is_taken_for_a_host),
        cmocka_unit_test(size_depth_and_aliases_are_bounded),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
