/* Values, and the two encodings that carry them. */
#include "sdk/core/msgpack.h"
#include "tests/unit/support/expect.h"

#include <cubby/encoding.h>
#include <setjmp.h>
#include <stdio.h>
#include <string.h>

#include <cmocka.h>

#define TEXT(literal) ((cubby_text){literal, sizeof(literal) - 1})
#define BAD "\xEF\xBF\xBD"

static void json_is_read_as_python_writes_it(void **state) {
    (void)state;
    static const char *const rows[][2] = {
        {" {\"b\": 1,\r\n \"a\": [true, null, \"中/\"]} ", "{\"b\":1,\"a\":[true,null,\"中/\"]}"},
        {"[NaN, Infinity, -Infinity]", "[null,null,null]"},
        {"\"a\\ud83db\"", "\"a" BAD "b\""},
        {"\"\\ud83d\\udcca\"", "\"📊\""},
        {"\"a\xFF\"", "\"a" BAD "\""},
        {"\"a\\u0000b\"", "\"a\\u0000b\""},
        {"{\"run_id\\u0000x\" : 1, \"run_id\": 2}", "{\"run_id" BAD "x\":1,\"run_id\":2}"},
        {"{\"a\\\\u0000\": 1}", "{\"a\\\\u0000\":1}"},
        {"[9223372036854775807, -9223372036854775808]",
         "[9223372036854775807,-9223372036854775808]"},
        {"[100000000000000000000, -9223372036854775809]", "[1e+20,-9.223372036854776e+18]"},
        {"[0.1, 2.0, 1798227722.602782]", "[0.1,2.0,1798227722.602782]"},
        {"7", "7"},
        {"null", "null"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *value = NULL;
        assert_int_equal(cubby_json_parse(cubby_text_of(rows[i][0]), &value, NULL), 0);
        CUBBY_AUTO_VALUE cubby_value *written = cubby_json_string(value);
        assert_string_equal(cubby_as_text(written).data, rows[i][1]);
    }
}

static void bad_json_is_refused_with_its_place(void **state) {
    (void)state;
    const struct {
        cubby_text text;
        const char *said;
    } rows[] = {
        {TEXT(" "), "empty"},           {TEXT("{\n  \"中\": oops}"), "line 2, column 8"},
        {TEXT("[1,]"), "line 1"},       {TEXT("{\"a\": \"cut"), "line 1"},
        {TEXT("{} {}"), "column 4"},    {TEXT("{}\0x"), "more follows"},
        {TEXT("{'a': 1}"), "column 2"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        cubby_value *value = NULL;
        cubby_error error;
        assert_int_equal(cubby_json_parse(rows[i].text, &value, &error), CUBBY_INVALID);
        expect_text_holds(error.message, rows[i].said);
    }
}

static void bad_msgpack_is_refused(void **state) {
    (void)state;
    const struct {
        cubby_text bytes;
        const char *said;
    } rows[] = {
        {TEXT(""), "cut off"},
        {TEXT("\x92\xA1x"), "cut off"},
        {TEXT("\xC1"), "unknown type"},
        {TEXT("\x01\x02"), "more follows"},
        {TEXT("\x81\x01\x02"), "not a string"},
        {TEXT("\xD4\x01\x02"), "extension"},
        {TEXT("\xDD\xFF\xFF\xFF\xFF"), "limit of 500000"},
    };
    for (size_t i = 0; i < CUBBY_COUNT(rows); i++) {
        cubby_value *value = NULL;
        cubby_error error;
        assert_true(value_from_msgpack(rows[i].bytes, &value, &error) < 0);
        expect_text_holds(error.message, rows[i].said);
    }
}

/* Both encodings must give `expected` for `depth` arrays around `count` zeros. */
static void check_limits(size_t depth, uint32_t count, int expected) {
    CUBBY_AUTO_BUFFER cubby_buffer json = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_BUFFER cubby_buffer packed = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    memset(cubby_buffer_extend(&json, depth), '[', depth);
    memset(cubby_buffer_extend(&packed, depth - 1), 0x91, depth - 1);
    uint8_t header[] = {0xDD, 0, (uint8_t)(count >> 16), (uint8_t)(count >> 8), (uint8_t)count};
    cubby_buffer_append(&packed, header, sizeof header);
    for (size_t i = 0; i < count; i++) {
        cubby_buffer_append_string(&json, i == 0 ? "0" : ",0");
        cubby_buffer_append(&packed, "", 1);
    }
    memset(cubby_buffer_extend(&json, depth), ']', depth);
    CUBBY_AUTO_VALUE cubby_value *from_json = NULL;
    CUBBY_AUTO_VALUE cubby_value *from_msgpack = NULL;
    assert_int_equal(cubby_json_parse(cubby_buffer_text(&json), &from_json, NULL), expected);
    assert_int_equal(value_from_msgpack(cubby_buffer_text(&packed), &from_msgpack, NULL), expected);
    assert_true(cubby_value_equals(from_json, from_msgpack));
}

static void both_encodings_have_the_same_limits(void **state) {
    (void)state;
    check_limits(CUBBY_MAX_DEPTH, 1, 0);
    check_limits(CUBBY_MAX_DEPTH, 0, 0);
    check_limits(CUBBY_MAX_DEPTH + 1, 0, CUBBY_TOO_LARGE);
    check_limits(1, CUBBY_MAX_VALUES - 1, 0);
    check_limits(1, CUBBY_MAX_VALUES, CUBBY_TOO_LARGE);
}

static uint64_t draw(uint64_t *seed) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return *seed ^ *seed >> 29;
}

static cubby_value *random_string(uint64_t *seed) {
    static const char pieces[][5] = {"a",    "\"",   "\\", "/", "\n",   "\x01", "中",
                                     "📊",    "",     ":",  "'", "\xFF", "\xE4", "\xED\xA0\x80",
                                     "𭠀", "u0000"};
    cubby_buffer text = cubby_buffer_init(1024);
    for (uint64_t left = draw(seed) % 8; left > 0; left--) {
        const char *piece = pieces[draw(seed) % CUBBY_COUNT(pieces)];
        cubby_buffer_append(&text, piece, piece[0] == '\0' ? 1 : strnlen(piece, 5));
    }
    return cubby_string_take(&text);
}

static cubby_value *random_value(uint64_t *seed, int depth) {
    uint64_t kind = draw(seed) % (depth < 5 ? 7 : 5);
    uint64_t bits = draw(seed);
    double number;
    memcpy(&number, &bits, sizeof number);
    switch (kind) {
    case 0:
        return bits % 3 == 0 ? cubby_null() : cubby_bool(bits % 3 == 1);
    case 1:
        return cubby_int((int64_t)bits >> draw(seed) % 64);
    case 2:
        return cubby_float(number);
    case 3:
    case 4:
        return random_string(seed);
    default:
        break;
    }
    cubby_value *container = kind == 5 ? cubby_array() : cubby_object();
    for (uint64_t left = bits % 6; left > 0; left--) {
        CUBBY_AUTO_VALUE cubby_value *key = random_string(seed);
        if (kind == 5) {
            cubby_array_push_take(container, random_value(seed, depth + 1));
        } else {
            cubby_object_set_text_take(container, cubby_as_text(key),
                                       random_value(seed, depth + 1));
        }
    }
    return container;
}

static void both_encodings_agree_on_seeded_values(void **state) {
    (void)state;
    for (uint64_t round = 1; round <= 5000; round++) {
        uint64_t seed = round;
        CUBBY_AUTO_VALUE cubby_value *value = random_value(&seed, 0);
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(value);
        CUBBY_AUTO_BUFFER cubby_buffer packed = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        CUBBY_AUTO_VALUE cubby_value *from_json = NULL;
        CUBBY_AUTO_VALUE cubby_value *from_msgpack = NULL;
        assert_true(cubby_text_is_utf8(cubby_as_text(json)));
        assert_int_equal(value_to_msgpack(&packed, value, NULL), 0);
        assert_int_equal(cubby_json_parse(cubby_as_text(json), &from_json, NULL), 0);
        assert_int_equal(value_from_msgpack(cubby_buffer_text(&packed), &from_msgpack, NULL), 0);
        CUBBY_AUTO_VALUE cubby_value *again = cubby_json_string(from_msgpack);
        assert_string_equal(cubby_as_text(again).data, cubby_as_text(json).data);
        assert_true(cubby_value_equals(from_json, from_msgpack));
    }
}

static void bytes_come_back_through_json(void **state) {
    (void)state;
    char data[9000];
    for (size_t i = 0; i < sizeof data; i++) {
        data[i] = (char)(i * 7);
    }
    static const size_t sizes[] = {0, 1, 2, 3, 47, 3071, 3072, 3073, sizeof data};
    for (size_t i = 0; i < CUBBY_COUNT(sizes); i++) {
        CUBBY_AUTO_VALUE cubby_value *sent = cubby_bytes(data, sizes[i]);
        CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(sent);
        CUBBY_AUTO_VALUE cubby_value *string = NULL;
        CUBBY_AUTO_VALUE cubby_value *bytes = NULL;
        assert_int_equal(cubby_json_parse(cubby_as_text(json), &string, NULL), 0);
        assert_int_equal(cubby_value_to_bytes(string, &bytes, NULL), 0);
        assert_true(cubby_value_equals(sent, bytes));
    }
    static const char *const broken[] = {"YQ", "YQ==YQ==", "YWJj-YWJj", "YW*j"};
    for (size_t i = 0; i < CUBBY_COUNT(broken); i++) {
        CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(64);
        assert_int_equal(cubby_base64_decode(&out, cubby_text_of(broken[i]), NULL), CUBBY_INVALID);
    }
}

static void a_large_object_keeps_its_order_and_finds_its_keys(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *object = cubby_object();
    char key[16];
    for (int i = 0; i < 2000; i++) {
        (void)snprintf(key, sizeof key, "k%d", i % 1000);
        cubby_object_set_take(object, key, cubby_int(i));
    }
    CUBBY_AUTO_VALUE cubby_value *copy = cubby_value_copy(object);
    cubby_object_remove(copy, "k0");
    assert_int_equal(cubby_count(object), 1000);
    assert_int_equal(cubby_get_int(object, "k0", -1), 1000);
    assert_null(cubby_get(copy, "k0"));
    assert_int_equal(cubby_get_int(copy, "k999", -1), 1999);
    assert_string_equal(cubby_key_at(copy, 0).data, "k1");
}

static void a_failed_part_spoils_the_message(void **state) {
    (void)state;
    CUBBY_AUTO_BUFFER cubby_buffer small = cubby_buffer_init(2);
    assert_int_equal(cubby_buffer_append_string(&small, "abc"), CUBBY_TOO_LARGE);
    CUBBY_AUTO_VALUE cubby_value *message =
        CUBBY_OBJECT_OF({"list", CUBBY_ARRAY_OF(cubby_string_take(&small))});
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(64);
    assert_int_equal(cubby_json_write(&out, message, NULL), CUBBY_NO_MEMORY);
    assert_int_equal(value_to_msgpack(&out, message, NULL), CUBBY_NO_MEMORY);
}

static void cuts_fall_between_characters(void **state) {
    (void)state;
    cubby_text text = cubby_text_of("a中📊");
    static const size_t heads[] = {0, 1, 1, 1, 4, 4, 4, 4, 8};
    static const size_t tails[] = {0, 0, 0, 0, 4, 4, 4, 7, 8};
    for (size_t most = 0; most <= text.size; most++) {
        assert_int_equal(cubby_text_head_bytes(text, most).size, heads[most]);
        assert_int_equal(cubby_text_tail_bytes(text, most).size, tails[most]);
    }
    assert_int_equal(cubby_text_head_chars(text, 2).size, 4);
    assert_int_equal(cubby_text_whole_chars(TEXT("a\xFF")).size, 2);
}

static void a_long_error_keeps_its_cause(void **state) {
    (void)state;
    cubby_error error;
    errno = ENOENT;
    assert_int_equal(cubby_fail_errno(&error, "cannot open %03000d", 1), CUBBY_NOT_FOUND);
    assert_true(cubby_text_ends_with(cubby_text_of(error.message), ": No such file or directory"));
}

static void keys_are_right_before_and_after_the_table_of_names_is_full(void **state) {
    (void)state;
    CUBBY_AUTO_VALUE cubby_value *object = cubby_object(), *again = NULL;
    for (int i = 0; i < 26 * 26 * 26; i++) {
        char key[] = {(char)('a' + i / 676), (char)('a' + i / 26 % 26), (char)('a' + i % 26), '\0'};
        cubby_object_set_take(object, key, cubby_string(key));
    }
    CUBBY_AUTO_BUFFER cubby_buffer packed = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    assert_int_equal(value_to_msgpack(&packed, object, NULL), 0);
    assert_int_equal(value_from_msgpack(cubby_buffer_text(&packed), &again, NULL), 0);
    assert_int_equal(cubby_count(again), 26 * 26 * 26);
    for (size_t i = 0; i < cubby_count(again); i++) {
        const char *key = cubby_key_at(again, i).data;
        assert_string_equal(cubby_get_string(again, key, ""), key);
        assert_string_equal(cubby_key_at(object, i).data, key);
    }
}

/* The leak checker sees whether what was half built is freed. */
static void msgpack_that_is_cut_anywhere_is_refused(void **state) {
    (void)state;
    for (uint64_t round = 1; round <= 300; round++) {
        uint64_t seed = round;
        CUBBY_AUTO_VALUE cubby_value *value = random_value(&seed, 0), *read = NULL;
        CUBBY_AUTO_BUFFER cubby_buffer packed = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
        assert_int_equal(value_to_msgpack(&packed, value, NULL), 0);
        for (cubby_text cut = {packed.data, 0}; cut.size < packed.size; cut.size++) {
            assert_int_equal(value_from_msgpack(cut, &read, NULL), CUBBY_INVALID);
        }
    }
}

static void a_word_is_whole_and_in_any_case(void **state) {
    (void)state;
    assert_true(CUBBY_TEXT_IS_ONE_OF(((cubby_text){"YEs!", 3}), "no", "yes"));
    assert_true(CUBBY_TEXT_IS_ONE_OF((cubby_text){0}, "no", ""));
    assert_false(CUBBY_TEXT_IS_ONE_OF(TEXT("ye"), "y", "yes"));
    assert_false(cubby_text_is_word(TEXT("y\0s"), "y"));
    assert_false(cubby_text_is_word(TEXT("y\0s"), "yes"));
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(json_is_read_as_python_writes_it),
        cmocka_unit_test(bad_json_is_refused_with_its_place),
        cmocka_unit_test(bad_msgpack_is_refused),
        cmocka_unit_test(both_encodings_have_the_same_limits),
        cmocka_unit_test(both_encodings_agree_on_seeded_values),
        cmocka_unit_test(bytes_come_back_through_json),
        cmocka_unit_test(a_large_object_keeps_its_order_and_finds_its_keys),
        cmocka_unit_test(keys_are_right_before_and_after_the_table_of_names_is_full),
        cmocka_unit_test(msgpack_that_is_cut_anywhere_is_refused),
        cmocka_unit_test(a_failed_part_spoils_the_message),
        cmocka_unit_test(cuts_fall_between_characters),
        cmocka_unit_test(a_word_is_whole_and_in_any_case),
        cmocka_unit_test(a_long_error_keeps_its_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
