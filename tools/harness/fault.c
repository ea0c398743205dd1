/* Stands in for the host on one call. */
#include "tools/harness/fault.h"

cubby_value *merge_deeply(const cubby_value *base, const cubby_value *over) {
    if (!cubby_value_is(base, CUBBY_OBJECT) || !cubby_value_is(over, CUBBY_OBJECT)) {
        return cubby_value_ref(over ? over : base);
    }
    cubby_value *merged = cubby_value_copy(base);
    for (size_t i = 0; i < cubby_count(over); i++) {
        cubby_text key = cubby_key_at(over, i);
        cubby_object_set_text_take(merged, key,
                                   merge_deeply(cubby_get_text_key(base, key), cubby_at(over, i)));
    }
    return merged;
}

int fault_apply(const cubby_value *fault, host_call *call, cubby_value **reply,
                cubby_error *error) {
    const cubby_value *stream = cubby_get(fault, "stream");
    bool hang = cubby_get_bool(fault, "hang", false);
    bool disconnect = cubby_get_bool(fault, "disconnect", false);
    bool replaces =
        stream || hang || disconnect || cubby_get(fault, "reply") || cubby_get(fault, "error");
    bool first = cubby_get_bool(fault, "perform", false);
    cubby_wait wait = host_call_wait(call);
    CUBBY_AUTO_VALUE cubby_value *served = NULL;
    if (first) {
        CUBBY_TRY(host_call_serve(call, &served, error));
    }
    CUBBY_TRY(cubby_wait_sleep(wait, cubby_get_int(fault, "delay_ms", 0), "a slow call", error));
    if (!first && !replaces) {
        CUBBY_TRY(host_call_serve(call, &served, error));
    }
    for (size_t i = 0; i < cubby_count(stream); i++) {
        CUBBY_TRY(host_call_send(call, cubby_at(stream, i), error));
    }
    if (disconnect) {
        host_call_disconnect(call);
    }
    if (hang || disconnect) {
        CUBBY_TRY(cubby_wait_sleep(wait, INT32_MAX, "an unanswered call", error));
    }
    if (cubby_get(fault, "error")) {
        return host_call_refuse(call, cubby_get_text(fault, "error"),
                                cubby_get(fault, "error_data"), error);
    }
    if (cubby_get(fault, "reply")) {
        *reply = cubby_value_ref(cubby_get(fault, "reply"));
    } else if (served && !stream) {
        *reply = merge_deeply(served, cubby_get(fault, "merge"));
    }
    return 0;
}
