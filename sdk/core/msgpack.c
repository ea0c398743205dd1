/* Values as msgpack, on msgpack-c. Its ready-made unpacker stops at a depth of 32 and allocates
 * whatever count a header claims, so its parser template is instantiated here to build values. */
#include "sdk/core/msgpack.h"

#include "sdk/core/codec_limits.h"

#include <assert.h>

#define MSGPACK_EMBED_STACK_SIZE CUBBY_MAX_DEPTH
#include <msgpack/pack.h>
#include <msgpack/unpack.h>
#include <msgpack/unpack_define.h>

/* The template's stack owns the containers that are still open, and their waiting keys. */
typedef struct reader {
    size_t count; /* As in JSON, keys do not count. */
    cubby_error *error;
    int failure;
} reader;

static int keep(reader *from, cubby_value *value, cubby_value **out) {
    *out = value;
    return value->failed ? from->failure = cubby_fail_memory(from->error) : 0;
}

static int keep_container(reader *from, cubby_type type, unsigned count, cubby_value **out) {
    from->count += count;
    if (from->count >= CUBBY_MAX_VALUES) {
        return from->failure = codec_fail_count(from->error);
    }
    return keep(from, value_container(type, count), out);
}

#define READ_SCALAR(name, type, make)                                    \
    static int on_##name(reader *from, type number, cubby_value **out) { \
        return keep(from, make, out);                                    \
    }
READ_SCALAR(uint8, uint8_t, cubby_int(number))
READ_SCALAR(uint16, uint16_t, cubby_int(number))
READ_SCALAR(uint32, uint32_t, cubby_int(number))
READ_SCALAR(uint64, uint64_t,
            number > INT64_MAX ? cubby_float((double)number) : cubby_int((int64_t)number))
READ_SCALAR(int8, int8_t, cubby_int(number))
READ_SCALAR(int16, int16_t, cubby_int(number))
READ_SCALAR(int32, int32_t, cubby_int(number))
READ_SCALAR(int64, int64_t, cubby_int(number))
READ_SCALAR(float, float, cubby_float(number))
READ_SCALAR(double, double, cubby_float(number))

static int refuse(reader *from, const char *why) {
    return from->failure = cubby_fail(from->error, CUBBY_INVALID, "bad msgpack: %s", why);
}

static int refuse_extension(reader *from, cubby_value **out) {
    *out = NULL;
    return refuse(from, "extension types are not supported");
}

static int add_item_take(cubby_value *array, cubby_value *item) {
    cubby_array_push_take(array, item);
    return 0;
}

static int add_member_take(reader *from, cubby_value *object, cubby_value **key,
                           cubby_value *member) {
    if ((*key)->type != CUBBY_STRING) {
        cubby_value_free(member);
        return refuse(from, "a map key is not a string");
    }
    object_set_string_take(object, CUBBY_MOVE(*key), member);
    return 0;
}

#define on_root(from) NULL
#define on_nil(from, out) keep(from, cubby_null(), out)
#define on_true(from, out) keep(from, cubby_bool(true), out)
#define on_false(from, out) keep(from, cubby_bool(false), out)
#define on_str(from, base, data, size, out) keep(from, codec_string(data, size), out)
#define on_bin(from, base, data, size, out) keep(from, cubby_bytes(data, size), out)
#define on_ext(from, base, data, size, out) refuse_extension(from, out)
#define on_array(from, count, out) keep_container(from, CUBBY_ARRAY, count, out)
#define on_map(from, count, out) keep_container(from, CUBBY_OBJECT, count, out)
#define on_array_item(from, array, item) add_item_take(*(array), item)
#define on_map_item(from, object, key, member) add_member_take(from, *(object), &(key), member)

#define msgpack_unpack_struct(name) struct unpack##name
#define msgpack_unpack_func(result, name) __attribute__((unused)) static result unpack##name
#define msgpack_unpack_callback(name) on##name
#define msgpack_unpack_object cubby_value *
#define msgpack_unpack_user reader
#include <msgpack/unpack_template.h>

int value_from_msgpack(cubby_text bytes, cubby_value **value, cubby_error *error) {
    struct unpack_context context = {.user = {.error = error}};
    unpack_init(&context);
    size_t used = 0;
    int result = bytes.size == 0 ? 0 : unpack_execute(&context, bytes.data, bytes.size, &used);
    CUBBY_AUTO_VALUE cubby_value *made = result > 0 ? unpack_data(&context) : NULL;
    for (unsigned i = 0; i < context.top; i++) {
        cubby_value_free(context.stack[i].obj);
        cubby_value_free(context.stack[i].map_key);
    }
    CUBBY_TRY(context.user.failure);
    if (result == MSGPACK_UNPACK_NOMEM_ERROR) {
        return codec_fail_depth(error);
    }
    if (result <= 0 || used != bytes.size) {
        return cubby_fail(error, CUBBY_INVALID, "bad msgpack: %s at byte %zu",
                          result < 0    ? "an unknown type"
                          : result == 0 ? "it is cut off"
                                        : "more follows the value",
                          used);
    }
    if (cubby_value_failed(made)) {
        return cubby_fail_memory(error);
    }
    *value = CUBBY_MOVE(made);
    return 0;
}

static int write_bytes(void *out, const char *data, size_t size) {
    codec_append(out, data, size);
    return 0;
}

static int write_mended(msgpack_packer *packer, cubby_text text, cubby_error *error) {
    CUBBY_AUTO_BUFFER cubby_buffer clean = cubby_buffer_init(3 * text.size);
    cubby_buffer_append_utf8(&clean, text);
    msgpack_pack_str_with_body(packer, cubby_buffer_text(&clean).data, clean.size);
    return cubby_buffer_check(&clean, "a string", error);
}

static int write_value(msgpack_packer *packer, const cubby_value *value, int depth,
                       cubby_error *error) {
    CUBBY_TRY(codec_check(value, depth, error));
    switch (value->type) {
    case CUBBY_NULL:
        return msgpack_pack_nil(packer);
    case CUBBY_BOOL:
        return (value->truth ? msgpack_pack_true : msgpack_pack_false)(packer);
    case CUBBY_INT:
        return msgpack_pack_int64(packer, value->integer);
    case CUBBY_FLOAT:
        return msgpack_pack_double(packer, value->number);
    case CUBBY_STRING:
        return value_is_constant(value) || cubby_text_is_utf8(cubby_as_text(value))
                   ? msgpack_pack_str_with_body(packer, value->data, value->size)
                   : write_mended(packer, cubby_as_text(value), error);
    case CUBBY_BYTES:
        return msgpack_pack_bin_with_body(packer, value->data, value->size);
    case CUBBY_ARRAY:
        msgpack_pack_array(packer, value->count);
        break;
    case CUBBY_OBJECT:
        msgpack_pack_map(packer, value->count);
        break;
    }
    for (const value_slot *slot = value->slots; slot < value->slots + value->count; slot++) {
        if (slot->key != NULL) {
            msgpack_pack_str_with_body(packer, slot->key->data, slot->key->size);
        }
        CUBBY_TRY(write_value(packer, slot->value, depth + 1, error));
    }
    return 0;
}

int value_to_msgpack(cubby_buffer *out, const cubby_value *value, cubby_error *error) {
    msgpack_packer packer;
    msgpack_packer_init(&packer, out, write_bytes);
    CUBBY_TRY(write_value(&packer, value ?: cubby_null(), 0, error));
    return cubby_buffer_check(out, "the message", error);
}
