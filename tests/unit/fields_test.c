/* The checker of a value against a table of fields. */
#include "sdk/core/fields.h"
#include "tests/unit/support/tool_check.h"

#include <cubby/encoding.h>
#include <setjmp.h>

#include <cmocka.h>

static bool is_even(const cubby_value *value) {
    return cubby_as_int(value, 1) % 2 == 0;
}

static int refuse_size(const cubby_value *value, cubby_error *error) {
    return cubby_count(value) > 1 ? cubby_fail(error, CUBBY_TOO_LARGE, "one is the limit") : 0;
}

static const field mount_fields[] = {
    {"path", FIELD_TEXT | FIELD_REQUIRED},
    {"mode", FIELD_TEXT, FIELD_ONE_OF("rw", "ro")},
    {0},
};

static const field table[] = {
    {"raw", FIELD_ANY_STRING},
    {"string", FIELD_STRING, .maximum = 2},
    {"text", FIELD_TEXT},
    {"count", FIELD_INT},
    {"big", FIELD_INT, .minimum = -5, .maximum = (int64_t)1 << 53},
    {"share", FIELD_NUMBER, .maximum = 1},
    {"either", FIELD_BOOL | FIELD_ARRAY | FIELD_NULL | FIELD_NOT_EMPTY},
    {"any", FIELD_ANY},
    {"even", FIELD_INT | FIELD_NULL, .test = is_even, .wanted = "an even number"},
    {"env", FIELD_OBJECT, FIELD_EACH(FIELD_STRING), .check = refuse_size},
    {"mounts", FIELD_ARRAY, .maximum = 2, FIELD_EACH(FIELD_OBJECT, .fields = mount_fields)},
    {"open", FIELD_OBJECT | FIELDS_OPEN, .fields = table},
    {0},
};

static void the_first_mistake_is_named(void **state) {
    (void)state;
    static const struct {
        const char *json;
        const char *message; /* NULL if it passes. */
        unsigned rules;
    } rows[] = {
        {"{}"},
        {"{'raw': '\\u0000', 'string': '', 'count': 0, 'share': 0.5, 'any': -1, 'even': 2}"},
        {"{'string': '箱子', 'big': 9007199254740992, 'share': 1, 'either': null, 'even': null}"},
        {"{'big': -5, 'either': [0], 'env': {'A': ''}, 'mounts': [{'path': 'a', 'mode': 'ro'}]}"},
        {"[]", "it must be of type object, not array"},
        {"null", "it must be of type object, not null"},
        {"{'raw': 1}", "\"raw\" must be of type string, not integer"},
        {"{'string': '\\u0000'}", "\"string\" must not hold a NUL character"},
        {"{'string': 'secret'}", "\"string\" must have at most 2 characters"},
        {"{'text': ''}", "\"text\" must not be empty"},
        {"{'count': -1}", "\"count\" must be at least 0"},
        {"{'count': 1.0}", "\"count\" must be of type integer, not number"},
        {"{'big': 9007199254740993}", "\"big\" must be from -5 to 9007199254740992"},
        {"{'big': -6}", "\"big\" must be from -5 to 9007199254740992"},
        {"{'share': 1.01}", "\"share\" must be from 0 to 1"},
        {"{'share': -0.01}", "\"share\" must be from 0 to 1"},
        {"{'either': 'secret'}", "\"either\" must be of type boolean or array, not string"},
        {"{'either': []}", "\"either\" must not be empty"},
        {"{'even': 3}", "\"even\" must be an even number"},
        {"{'even': 'secret'}", "\"even\" must be an even number"},
        {"{'env': {'A': 1}}", "\"env.A\" must be of type string, not integer"},
        {"{'mounts': [1, 2, 3]}", "\"mounts\" must have at most 2 members"},
        {"{'mounts': [{'path': 'a'}, {}]}", "\"mounts[1].path\" is required"},
        {"{'mounts': [{'path': 'a', 'mode': 'secret'}]}",
         "\"mounts[0].mode\" must be one of: rw, ro"},
        {"{'mounts': [{'pth': 'secret'}]}",
         "mounts[0]: unknown key \"pth\"; the keys here are: path, mode"},

        {"{'new': 1, 'mounts': [{'path': 'a', 'new': 1}]}", NULL, FIELDS_OPEN},
        {"{'open': {'new': 1, 'mounts': [{'path': 'a', 'new': 1}]}}"},
        {"{'open': {'count': true}}", "\"open.count\" must be of type integer, not boolean"},
        {"{'text': null}", "\"text\" must be of type string, not null"},
        {"{'text': null, 'new': null}", NULL, FIELDS_NULL_IS_ABSENT},
        {"null", NULL, FIELDS_NULL_IS_ABSENT},
        {"{'mounts': [{'path': null}]}", "\"mounts[0].path\" is required", FIELDS_NULL_IS_ABSENT},
        {"{'env': {'A': null}}", "\"env.A\" must be of type string, not null",
         FIELDS_NULL_IS_ABSENT},
        {"{'description': 1, 'mounts': [{'path': 'a', 'description': ''}]}", NULL,
         FIELDS_DESCRIBED},
        {"{'mounts': [{'description': ''}]}",
         "mounts[0]: unknown key \"description\"; the keys here are: path, mode"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *value = check_json(rows[i].json);
        cubby_error error = {0};
        int code = fields_check(value, table, rows[i].rules, &error);
        assert_string_equal(error.message, rows[i].message ? rows[i].message : "");
        assert_int_equal(code, rows[i].message ? CUBBY_INVALID : 0);
        assert_int_equal(fields_check(value, table, rows[i].rules, NULL), code);
    }
}

static void an_absent_object_counts_as_empty(void **state) {
    (void)state;
    cubby_error error;
    assert_int_equal(fields_check(NULL, table, 0, &error), 0);
    assert_int_equal(fields_check(NULL, mount_fields, 0, &error), CUBBY_INVALID);
    assert_string_equal(error.message, "\"path\" is required");
}

static void a_check_keeps_its_code_and_gets_the_place(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *value = check_json("{'env': {'A': '', 'B': ''}}");
    const field row = {"box", FIELD_OBJECT, .fields = table};
    cubby_error error;
    assert_int_equal(field_check(value, &row, &error), CUBBY_TOO_LARGE);
    assert_string_equal(error.message, "box.env: one is the limit");
}

static void depth_is_bounded(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *value = cubby_object();
    for (int depth = 1; depth <= CUBBY_MAX_DEPTH; depth++) {
        assert_int_equal(fields_check(value, table, 0, NULL), 0);
        value = CUBBY_OBJECT_OF({"open", value});
    }
    cubby_error error;
    assert_int_equal(fields_check(value, table, 0, &error), CUBBY_INVALID);
    assert_string_equal(error.message, "values are nested more than 64 deep");
}

static void defaults_fill_what_is_absent_or_null(void **state) {
    (void)state;
    static const field fields[] = {
        {"given", FIELD_INT, .default_number = 1},
        {"none", FIELD_INT},
        {"text", FIELD_STRING, .default_string = ""},
        {"count", FIELD_INT, .default_number = 30},
        {"zero", FIELD_INT | FIELD_DEFAULT_ZERO},
        {"share", FIELD_NUMBER, .default_number = 1},
        {"on", FIELD_BOOL, .default_number = true},
        {"off", FIELD_BOOL | FIELD_DEFAULT_ZERO},
        {"list", FIELD_ARRAY | FIELD_DEFAULT_ZERO},
        {"map", FIELD_OBJECT | FIELD_DEFAULT_ZERO},
        {0},
    };
    CUBBY_AUTO_VALUE cubby_value *given =
        check_json("{'other': 1, 'count': null, 'none': null, 'given': 0}");
    CUBBY_AUTO_VALUE cubby_value *filled = fields_with_defaults(given, fields);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(filled);
    assert_string_equal(cubby_as_text(json).data,
                        "{\"given\":0,\"text\":\"\",\"count\":30,\"zero\":0,\"share\":1.0,"
                        "\"on\":true,\"off\":false,\"list\":[],\"map\":{}}");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_mistake_is_named),
        cmocka_unit_test(an_absent_object_counts_as_empty),
        cmocka_unit_test(a_check_keeps_its_code_and_gets_the_place),
        cmocka_unit_test(depth_is_bounded),
        cmocka_unit_test(defaults_fill_what_is_absent_or_null),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
