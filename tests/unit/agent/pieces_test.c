/* What LangBot leaves of mentions and quotations. */
#include "plugin/context/pieces.h"

#include "plugin/context/message.h"
#include "tests/unit/support/literal.h"

static void a_pipelines_quotation_is_what_the_senders_text_lacks(void **state) {
    (void)state;
    static const struct {
        const char *texts, *own;
        bool group;
        const char *before_quoted_after;
    } rows[] = {
        {"['B costs ','900','explain']", "explain", false, "['','B costs 900','explain']"},
        {"['see','B','please']", "seeplease", false, "['see','B','please']"},
        {"['yes','yes']", "yes", false, "['','yes','yes']"},
        {"['only quoted']", "", false, "['','only quoted','']"},
        {"['[Image]','B','why']", "[Image]why", false, "['','[Image]B','why']"},
        {"['changed by a plugin']", "typed", false, "['','','changed by a plugin']"},
        {"['a','b']", NULL, true, "['','','ab']"},
        {"['',' ask ',' now']", " ask  now", true, "['','',' ask @(unknown) now']"},
        {"['交给',' 处理']", "交给 处理", true, "['','','交给@(unknown) 处理']"},
        {"['ask ',' now']", "ask  now", false, "['','','ask  now']"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *texts = literal(rows[i].texts), *parts = cubby_array();
        for (size_t at = 0; at < cubby_count(texts); at++) {
            cubby_array_push_take(parts, part_new_take(cubby_value_ref(cubby_at(texts, at))));
        }
        CUBBY_AUTO_VALUE cubby_value *own = cubby_string(rows[i].own), *found = cubby_array();
        CUBBY_AUTO_VALUE cubby_value *pieces = pieces_of_pipeline(parts, own, rows[i].group);
        for (size_t at = 0; at < cubby_count(pieces); at++) {
            cubby_array_push_take(found, cubby_value_ref(cubby_get(cubby_at(pieces, at), "text")));
        }
        expect_json(found, rows[i].before_quoted_after);
        assert_non_null(cubby_get(cubby_at(pieces, 1), "quote"));
    }
}

static void an_events_pieces_keep_the_operators_resources(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *run =
        literal("{'input':{'text':'x\\n\\nMCP resource context selected by LangBot host:\\nR'},"
                "'event':{'data':{'message_chain':[{'type':'Source'},{'type':'At','target':7,"
                "'display':'Cy'},{'type':'Plain','text':'see'},{'type':'Image'}]}}}");
    CUBBY_AUTO_VALUE cubby_value *pieces = pieces_of_event(run);
    expect_json(cubby_get(cubby_at(pieces, 1), "mention"), "{'id':7,'name':'Cy'}");
    expect_json(cubby_get(cubby_at(pieces, 2), "text"),
                "'see[Image]\\n\\nMCP resource context selected by LangBot host:\\nR'");
    assert_null(pieces_of_event(NULL));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_pipelines_quotation_is_what_the_senders_text_lacks),
        cmocka_unit_test(an_events_pieces_keep_the_operators_resources),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
