/* JSON-RPC 2.0's replies, for the doors that speak it. Pure. An `id` of NULL is written as null. */
#ifndef BOX_SERVICE_JSON_RPC_H
#define BOX_SERVICE_JSON_RPC_H

#include <cubby/value.h>

enum {
    JSON_RPC_PARSE_ERROR = -32700,
    JSON_RPC_INVALID_REQUEST = -32600,
    JSON_RPC_NO_SUCH_METHOD = -32601,
    JSON_RPC_INVALID_PARAMS = -32602,
    JSON_RPC_INTERNAL_ERROR = -32603,
    JSON_RPC_SERVER_ERROR = -32000,
};

cubby_value *json_rpc_result_take(const cubby_value *id, cubby_value *result);
cubby_value *json_rpc_failure(const cubby_value *id, int code, const char *message);

#endif
