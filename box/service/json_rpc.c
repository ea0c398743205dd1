/* The envelope of a reply. */
#include "box/service/json_rpc.h"

static cubby_value *reply_take(const cubby_value *id, const char *key, cubby_value *body) {
    return CUBBY_OBJECT_OF({"jsonrpc", cubby_string("2.0")}, {"id", cubby_value_ref(id)},
                           {key, body});
}

cubby_value *json_rpc_result_take(const cubby_value *id, cubby_value *result) {
    return reply_take(id, "result", result);
}

cubby_value *json_rpc_failure(const cubby_value *id, int code, const char *message) {
    return reply_take(
        id, "error",
        CUBBY_OBJECT_OF({"code", cubby_int(code)}, {"message", cubby_string(message)}));
}
