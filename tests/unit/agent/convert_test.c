/* Arguments that a schema allows reach the tool as they were written. */
#include "plugin/tools/convert.h"
#include "tests/unit/support/literal.h"

static void what_the_schema_allows_is_not_changed(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {"{'oneOf': [{'type': 'object', 'properties': {'id': {'type': 'integer'}}},"
         " {'type': 'object', 'properties': {'id': {'type': 'string'}}}]}",
         "{'id': '7'}"},
        {"{'anyOf': [{'type': 'array', 'items': {'type': 'string'}},"
         " {'type': 'array', 'items': {'type': 'integer'}}]}",
         "[7]"},
        {"{'properties': {'due': {'type': 'string', 'nullable': true}}}", "{'due': null}"},
        {"{'prefixItems': [{'type': 'string'}], 'items': {'type': 'integer'}}", "['7', 8]"},
        {"{'patternProperties': {'^s': {}}, 'additionalProperties': {'type': 'integer'}}",
         "{'s': '7'}"}};
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *schema = literal(rows[i][0]), *given = literal(rows[i][1]);
        CUBBY_AUTO_VALUE cubby_value *converted = convert_by_schema(given, schema);
        expect_json(converted, rows[i][1]);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {cmocka_unit_test(what_the_schema_allows_is_not_changed)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
