/* Stands in for the host on one call. */
#include "tools/harness/fault.h"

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
        const cubby_value *over = cubby_get(fault, "merge");
        *reply = over ? host_merge_deeply(served, over) : CUBBY_MOVE(served);
    }
    return 0;
}

int faults_check_applied(const cubby_value *faults, const cubby_value *applied,
                         cubby_error *error) {
    for (size_t i = 0; i < cubby_count(faults); i++) {
        size_t at = 0;
        while (at < cubby_count(applied) && cubby_at(applied, at) != cubby_at(faults, i)) {
            at++;
        }
        if (at == cubby_count(applied)) {
            return cubby_fail(error, CUBBY_INVALID, "faults[%zu]: it applied to no call of %s", i,
                              cubby_get_string(cubby_at(faults, i), "action", ""));
        }
    }
    return 0;
}
