/* MCP servers' settings, secrets, names, schemas and results. */
#include "tests/unit/support/expect.h"
#include "tests/unit/support/literal.h"
#include "tools/bot/mcp/result.h"
#include "tools/bot/mcp/schema.h"
#include "tools/bot/mcp/secrets.h"
#include "tools/bot/mcp/settings.h"
#include "tools/bot/mcp/tool.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <string.h>

/* It needs the headers above. */
#include <cmocka.h>

static int read_file(mcp_settings *settings, const char *example, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *text = requoted(example);
    return mcp_settings_parse(settings, cubby_as_text(text), "/folder", error);
}

static cubby_value *read_server(const char *example) {
    AUTO_MCP_SETTINGS mcp_settings settings = mcp_settings_init();
    cubby_error error;
    if (read_file(&settings, example, &error) < 0) {
        fail_msg("%s: %s", example, error.message);
    }
    return cubby_value_ref(cubby_at(settings.servers, 0));
}

static void other_clients_files_are_read(void **state) {
    (void)state;
    static const char *const examples[][3] = {
        {"\xEF\xBB\xBF{\r\n'mcpServers':{'a':{'command':'x','args':['-p',80],'autoApprove':[]}}}",
         "command", "['x','-p','80']"},
        {"{// Mine.\n'inputs':[],'servers':{'a':{'type':'stdio','command':'x',/* ' */},},}", "cwd",
         "'/folder'"},
        {"'mcpServers': {'a': {'command': 'npx -y  a'}},", "command", "['npx','-y','a']"},
        {"{'mcp':{'servers':{'a':{'command':['x','${workspaceFolder}/y']}}}}", "command",
         "['x','/folder/y']"},
        {"{'客户':{'command':'x','cwd':'sub'}}", "cwd", "'/folder/sub'"},
        {"{'a':{'command':'x','env':{'A':'${env:GIVEN},${UNSET:-b},$${GIVEN}'}}}", "env.A",
         "'value,b,${GIVEN}'"},
        {"{'a':{'command':'${UNSET}','Disabled':true}}", "disabled", "true"},
        {"{'a':{'url':'x','type':'sse','enabled':false}}", "disabled", "true"},
        {"{'servers':{'a':{'serverUrl':' http://h//mcp '}}}", "url", "'http://h//mcp'"},
        {"{'a':{'url':'http://h','type':'streamable-http','headers':{'K':'${GIVEN}'}}}", "headers",
         "['K: value']"},
        {"{'a':{'command':'/bin/uvx'}}", "env.PATH", "'/bin:/home/a/.local/bin'"},
        {"{'a':{'command':'~/nvm/npx'}}", "env.PATH", "'/home/a/nvm:/bin:/home/a/.local/bin'"},
        {"{'a':{'command':'/nvm/npx','env':{'PATH':'/own'}}}", "env.PATH", "'/own'"},
        {"{'a':{'command':'x','timeout':90}}", "timeout_ms", "90000"},
        {"{'a':{'command':'x','timeout':30000}}", "timeout_ms", "30000"},
        {"{'a':{'command':'x','disabledTools':['drop']}}", "without", "['drop']"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *server = read_server(examples[i][0]);
        expect_json(cubby_get_path(server, examples[i][1]), examples[i][2]);
    }
}

static void a_mistake_is_named(void **state) {
    (void)state;
    static const char *const examples[][2] = {
        {"{\n/* A\nnote. */ 'mcpServers': oops}", "line 3"},
        {"\xFF\xFE{", "UTF-8"},
        {"{'tools':1}", "it needs {\"mcpServers\""},
        {"{'servers':{'a':{'comand':'x'}}}", "server a: it needs either a command or a url"},
        {"{'a':{'url':'http://h/sse','type':'SSE'}}", "the old HTTP+SSE transport"},
        {"{'a':{'url':'h/mcp'}}", "starts with http://"},
        {"{'a':{'url':'http://h','headers':{'K':'a\\nb'}}}", "line break"},
        {"{'a':{'command':'x','env':{'K':'${UNSET}'}}}", "the variable UNSET is not set"},
        {"{'a':{'command':'x','env':{'K':'${input:key}'}}}", "nobody can be asked"},
        {"{'a':{'command':'x','env':{'K':'${SANDBOX_ENV_K:-}'}}}", "every box gets SANDBOX_ENV_K"},
        {"{'a':{'command':'cd x && y'}}", "no shell"},
        {"{'a':{'command':'x','timeout':0}}", "timeout takes seconds"},
        {"{'a':{'command':'x'},'A':{'command':'x'}}", "two MCP servers"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        AUTO_MCP_SETTINGS mcp_settings settings = mcp_settings_init();
        cubby_error error;
        assert_int_equal(read_file(&settings, examples[i][0], &error), CUBBY_INVALID);
        expect_text_holds(error.message, examples[i][1]);
    }
}

static void secrets_are_hidden_and_other_values_stay(void **state) {
    (void)state;
    static const char *const examples[][3] = {
        {"'command':'x','env':{'DB_PASSWORD':'open sesame'}", "open sesame, open%20sesame",
         "[hidden], [hidden]"},
        {"'command':'x','env':{'TZ':'Europe/Berlin','JIRA_PROJECT_KEY':'HELPDESK'}",
         "HELPDESK-1 in Europe/Berlin", "HELPDESK-1 in Europe/Berlin"},
        {"'command':'x','env':{'BASE_ID':'a1b2c3d4e5f6a1b2c3'}", "a1b2c3d4e5f6a1b2c3",
         "a1b2c3d4e5f6a1b2c3"},
        {"'command':'x','env':{'CRM':'a1b2c3d4e5f6a1b2c3'}", "a1b2c3d4e5f6a1b2c3", "[hidden]"},
        {"'command':'x','env':{'DB':'Host=server;Password=sesame'}", "server sesame",
         "server [hidden]"},
        {"'command':'x','args':['postgres://member:sesame@db/sales']", "member sesame",
         "member [hidden]"},
        {"'command':'x','args':['--api-key','sesame','--token=barley']", "sesame barley",
         "[hidden] [hidden]"},
        {"'command':'x','args':['--header','Authorization: Bearer sesame']", "sesame", "[hidden]"},
        {"'command':'x','args':['${CRM_SECRET}','/srv/reports-2026-q1']", "sesame reports-2026-q1",
         "[hidden] reports-2026-q1"},
        {"'url':'http://h/Zx81kQp0aB3dE9fG2h/mcp?token=sesame&lang=german'",
         "Zx81kQp0aB3dE9fG2h sesame german", "[hidden] [hidden] german"},
        {"'url':'http://h','headers':{'Authorization':'Basic c2VzYW1l'}", "c2VzYW1l", "[hidden]"},
        {"'command':'x','args':['qWeRtZuiOpaSdFgHjK']", "qWeRtZuiOpaSdFgHjK", "[hidden]"},
        {"'url':'https://a1b2c3d4e5f6a1b2c3@h/mcp'", "a1b2c3d4e5f6a1b2c3", "[hidden]"},
        {"'command':'x','args':['postgres://postgres:postgres@db']", "postgresql.conf"},
        {"'command':'x','env':{'USE_AUTH':'disabled','SORT_KEY':'created_at'}",
         "disabled, created_at"},
        {"'command':'x','env':{'DB':'ReportsOfAcmeFinanceDepartment'}",
         "ReportsOfAcmeFinanceDepartment"},
        {"'command':'x','env':{'PGHOST':'ep-dark-a1b2c3d4e5.example'}",
         "ep-dark-a1b2c3d4e5.example"},
        {"'url':'https://k3x9a1b2c3d4e5f6g7.example/mcp'", "https://k3x9a1b2c3d4e5f6g7.example/a"},
        {"'command':'x','args':['/mnt/3f2a9c1e-7b4d-4e8a/new']", "/mnt/3f2a9c1e-7b4d-4e8a/new/a"},
        {"'command':'x','args':['--project-ref','k3x9a1b2c3d4e5f6g7']", "k3x9a1b2c3d4e5f6g7"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *file = cubby_string_printf("{'a':{%s}}", examples[i][0]);
        CUBBY_AUTO_VALUE cubby_value *server = read_server(cubby_as_text(file).data);
        CUBBY_AUTO_VALUE cubby_value *said = cubby_string(examples[i][1]);
        CUBBY_AUTO_VALUE cubby_value *shown = mcp_secrets_hide(cubby_get(server, "secrets"), said);
        assert_string_equal(cubby_as_text(shown).data, examples[i][2] ?: examples[i][1]);
    }
}

static void names_are_plain_and_differ(void **state) {
    (void)state;
    static const char long_name[] =
        "a_name_that_goes_on_and_on_and_on_well_past_what_any_provider_takes";
    const char *const parts[] = {"a",   "a_",   "_a",   "a__a", "a.a",     "a a",
                                 "a_a", "客户", "订单", "1a",   long_name, long_name + 1};
    CUBBY_AUTO_VALUE cubby_value *seen = cubby_object();
    for (size_t i = 0; i < CUBBY_COUNT(parts) * CUBBY_COUNT(parts); i++) {
        CUBBY_AUTO_VALUE cubby_value *made =
            mcp_tool_name(parts[i / CUBBY_COUNT(parts)], parts[i % CUBBY_COUNT(parts)]);
        const char *name = cubby_as_text(made).data;
        assert_in_range(strlen(name), 4, 64);
        assert_in_range(*name, 'a', 'z');
        assert_int_equal(strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789_"), strlen(name));
        assert_non_null(strstr(name, "__"));
        assert_null(cubby_get(seen, name));
        cubby_object_set_take(seen, name, cubby_null());
    }
}

static void schemas_are_simplified(void **state) {
    (void)state;
    static const char *const examples[][2] = {
        {"null", "{}"},
        {"{'$schema':'x','properties':{'a':true,'b':{'type':'array','title':'B'}}}",
         "{'a':{},'b':{'type':'array','items':{}}}"},
        {"{'properties':{'a':{'type':'int','required':true,'exclusiveMinimum':true,'pattern':'x+'}}"
         "}",
         "{'a':{'description':'Pattern: x+'}}"},
        {"{'properties':{'a':{'$ref':'#/$defs/"
         "N'}},'$defs':{'N':{'required':['n','gone','n'],'properties':{'n':{'$ref':'#/$defs/"
         "N'}}}}}",
         "{'a':{'properties':{'n':{}},'required':['n']}}"},
        {"{'oneOf':[{'properties':{'k':{'const':1}}},{'properties':{'k':{'const':2},'b':{}}}]}",
         "{'k':{'anyOf':[{'enum':[1]},{'enum':[2]}]},'b':{}}"},
        {"{'allOf':[{'properties':{'a':{}}},{'properties':{'b':{'items':[{'type':'null'}]}}}]}",
         "{'a':{},'b':{'items':{'anyOf':[{'type':'null'}]}}}"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *given = literal(examples[i][0]);
        CUBBY_AUTO_VALUE cubby_value *made = mcp_schema_simplify(given);
        expect_json(cubby_get(made, "type"), "'object'");
        expect_json(cubby_get(made, "properties"), examples[i][1]);
        assert_int_equal(cubby_count(made), 2);
    }
}

static void only_a_read_only_tool_changes_nothing(void **state) {
    (void)state;
    static const char *const examples[][2] = {
        {"{'name':'t'}", "true"}, {"{'name':'t','annotations':{'readOnlyHint':true}}", "false"}};
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *listed = literal(examples[i][0]);
        CUBBY_AUTO_VALUE cubby_value *tool = mcp_tool_read("s", listed);
        expect_json(cubby_get(tool, "changes"), examples[i][1]);
    }
}

static int save(void *user, const char *name, cubby_text content, cubby_value **path,
                cubby_error *error) {
    (void)user, (void)error;
    *path = cubby_string_printf("%s=%s", name, content.data);
    return 0;
}

static void results_become_text(void **state) {
    (void)state;
    static const char *const examples[][2] = {
        {"{'content':[]}", "The tool gave no output."},
        {"{'content':[{'text':'a'},{'resource':{'text':'b'}}]}", "a\nb"},
        {"{'content':[{'text':'7 of them'}],'structuredContent':{'result':7}}", "7 of them"},
        {"{'content':[{'text':'Found one.'}],'structuredContent':{'id':7}}",
         "Found one.\n{'id':7}"},
        {"{'structuredContent':{'sesame':true}}", "{'[hidden]':true}"},
        {"{'content':[{'type':'resource_link','uri':'a:b'}]}",
         "{'type':'resource_link','uri':'a:b'}"},
        {"{'content':[{'data':'c2VzYW1l','mimeType':'audio/mpeg'}]}",
         "[Saved in the box as t.mp3=[hidden] (audio/mpeg, 8 bytes).]"},
        {"{'content':[{'resource':{'uri':'file:///../q1.pdf?v=2','blob':'YQ=='}}]}",
         "[Saved in the box as q1.pdf=a (a file, 1 bytes).]"},
    };
    CUBBY_AUTO_VALUE cubby_value *secrets = literal("{'sesame':true}");
    for (size_t i = 0; i < CUBBY_COUNT(examples); i++) {
        CUBBY_AUTO_VALUE cubby_value *result = literal(examples[i][0]),
                                     *wanted = requoted(examples[i][1]);
        CUBBY_AUTO_VALUE cubby_value *text =
            mcp_result_text(result, &(mcp_result_options){"t", secrets, save});
        assert_string_equal(cubby_as_text(text).data, cubby_as_text(wanted).data);
    }
}

int main(void) {
    setenv("GIVEN", "value\r\n", 1);
    setenv("PATH", "/bin", 1);
    setenv("HOME", "/home/a", 1);
    setenv("CRM_SECRET", "sesame", 1);
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(other_clients_files_are_read),
        cmocka_unit_test(a_mistake_is_named),
        cmocka_unit_test(secrets_are_hidden_and_other_values_stay),
        cmocka_unit_test(names_are_plain_and_differ),
        cmocka_unit_test(schemas_are_simplified),
        cmocka_unit_test(only_a_read_only_tool_changes_nothing),
        cmocka_unit_test(results_become_text),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
