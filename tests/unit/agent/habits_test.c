/* What counts as a promised file, a call written as text, and an argument of the wrong type. */
#include "plugin/habits/claim.h"
#include "plugin/habits/written_call.h"
#include "plugin/tools/convert.h"
#include "tests/unit/support/literal.h"

static void a_claim_is_told_from_talk_about_a_file(void **state) {
    (void)state;
    static const char *const claims[] = {"Here is your file.",
                                         "Here's the chart of revenue by region!",
                                         "The plot was saved as /workspace/plot.png",
                                         "[Download](sandbox:/workspace/r.csv)",
                                         "![chart](/workspace/图.png)",
                                         "Done.\n\nI've attached the result.",
                                         "You can download `North Q1.XLSX` now.",
                                         "图表已保存为 /workspace/销售.png。",
                                         "Voici le fichier.",
                                         "Here is a chart of sales:\n| a | b |",
                                         "I have converted your data into an Excel file.",
                                         "```python\nexport_box_files(['/workspace/a.csv'])\n```"};
    static const char *const talk[] = {
        "The total in sales.csv is 20,770.94.",
        "Here is a summary of the file: it has 40 rows.",
        "Here is what the chart shows.",
        "Here is the file:\n\n```c\nint saved = open(\"a.txt\");\n```",
        "Here is the spreadsheet:\n| a | b |",
        "Download it from https://example.org/a.zip",
        "The file that you attached is empty.",
        "You saved 3.50 EUR.",
        "There are 3 files, and there is no chart.",
        "Where is the file?",
        "The column is present in sales.csv.",
        "The sales.csv you sent has 40 rows.",
        "The attached sales.csv has 40 rows.",
        "I couldn't download prices.csv: the network is off.",
        "I downloaded prices.csv, and its total is 7.",
        "Here are the files in the zip:",
        "Download Node.js first.",
        "把代码保存为 app.py。",
        "这是一个 CSV 文件。",
        "这是文件的内容:三行。",
        ""};
    for (size_t i = 0; i < CUBBY_COUNT(claims); i++) {
        assert_string_equal(claim_is_made(cubby_text_of(claims[i]), false) ? claims[i] : "",
                            claims[i]);
    }
    for (size_t i = 0; i < CUBBY_COUNT(talk); i++) {
        assert_string_equal(claim_is_made(cubby_text_of(talk[i]), false) ? talk[i] : "", "");
    }
    assert_true(claim_is_made(cubby_text_of("I saved it as clean.py."), true));
    CUBBY_AUTO_VALUE cubby_value *names =
        claim_names(cubby_text_of("See (/workspace/a.b.png), **r.csv**. v1.2\n```\nx.py\n```"));
    expect_json(names, "['/workspace/a.b.png', 'r.csv']");
}

/* Each text is cut into chunks of every size, and must give the same start every time. */
static void a_written_call_is_found_however_it_is_streamed(void **state) {
    (void)state;
    static const struct {
        const char *before, *call;
    } rows[] = {
        {"", "<tool_call>{\"name\": \"exec\", \"arguments\": {}}</tool_call>"},
        {"Let me look. ", "<|tool_call|>[{\"name\": \"x\""},
        {"好的 ", "[TOOL_CALLS]exec[ARGS]{}"},
        {"", "<function=exec><parameter=command>ls"},
        {"", "{\"name\": \"bash\", \"arguments\": {\"command\": \"ls\"}}"},
        {"", "[ {\n  \"arguments\": {\"code\": \"1\"}, \"name\": \"exec\"}]"},
        {"Now:\n", "```json\n{\"name\": \"exec\", \"parameters\": {\"command\": \"ls\"}}\n```"},
        {"<think>`I could use <tool_call></think>", "<tool_call>"},
        {"```\n<tool_call>\n```\n", "<tool_call>"},
        {"Qwen writes `<tool_call>`, a < b, [1] and {\"name\": \"Ann\"}. <tool", ""},
        {"```json\n{\"name\": \"get_weather\", \"arguments\": {}}\n```", ""}};
    CUBBY_AUTO_VALUE cubby_value *tools = literal("[{'name': 'exec'}]");
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *all =
            cubby_string_printf("%s%s", rows[i].before, rows[i].call);
        cubby_text text = cubby_as_text(all);
        for (size_t chunk = 1; chunk <= text.size; chunk++) {
            struct written_call scan = {tools};
            for (size_t size = chunk; size < text.size; size += chunk) {
                written_call_scan(&scan, (cubby_text){text.data, size}, false);
            }
            written_call_scan(&scan, text, true);
            assert_int_equal(scan.clean, strlen(rows[i].before));
            assert_int_equal(scan.found, *rows[i].call != 0);
        }
    }
}

static void arguments_are_converted_by_their_schema(void **state) {
    (void)state;
    static const char LIST[] = "{'type': 'array', 'items': {'type': 'string'}}";
    static const char MEMBERS[] = "{'type': 'object', 'required': ['a'], 'properties': "
                                  "{'a': {'type': 'integer'}, 'b': {'type': 'integer'}}}";
    static const struct {
        const char *schema, *given, *wanted;
    } rows[] = {
        {LIST, "'[\\'/a\\', 7]'", "['/a', '7']"},
        {LIST, "'/a'", "['/a']"},
        {LIST, "'[broken'", "'[broken'"},
        {"{'type': 'boolean'}", "'True'", "true"},
        {"{'type': 'boolean'}", "'yes'", "'yes'"},
        {"{'type': 'integer'}", "' 30.0'", "30"},
        {"{'type': 'integer'}", "1.5", "1.5"},
        {"{'type': 'number'}", "'1.5'", "1.5"},
        {"{'type': 'string'}", "'true'", "'true'"},
        {"{'type': 'string'}", "{'a': 1}", "'{\\'a\\':1}'"},
        {"{'type': 'string'}", "['ls', '-l']", "['ls', '-l']"},
        {"{'type': ['string', 'integer']}", "'7'", "'7'"},
        {"{'anyOf': [{'type': 'null'}, {'type': 'array', 'items': {'type': 'integer'}}]}", "'3'",
         "[3]"},
        {"{}", "'7'", "'7'"},
        {MEMBERS, "'{\\'a\\': \\'1\\', \\'b\\': null, \\'c\\': \\'2\\'}'", "{'a': 1, 'c': '2'}"},
        {MEMBERS, "{'a': null, 'b': ''}", "{'a': null}"}};
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *schema = literal(rows[i].schema),
                                     *given = literal(rows[i].given);
        CUBBY_AUTO_VALUE cubby_value *converted = convert_by_schema(given, schema);
        expect_json(converted, rows[i].wanted);
    }
    CUBBY_AUTO_VALUE cubby_value *schema = literal(LIST), *python = cubby_string("['/a', '/b']");
    CUBBY_AUTO_VALUE cubby_value *converted = convert_by_schema(python, schema);
    expect_json(converted, "['/a', '/b']");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_claim_is_told_from_talk_about_a_file),
        cmocka_unit_test(a_written_call_is_found_however_it_is_streamed),
        cmocka_unit_test(arguments_are_converted_by_their_schema),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
