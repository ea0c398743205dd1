/* The API's answers, errors and pages. */
#include "box/doors/langsmith/call.h"

#include <sys/param.h>

#define MAX_PAGE_SIZE 500

/* Clients repeat a call on 429 and 503, so only what comes before any action may get them. */
static const struct {
    int code, status;
    const char *error_type;
} failures[] = {
    {CUBBY_INVALID, 422, "InvalidRequest"},
    {CUBBY_DENIED, 403, "PermissionDenied"},
    {CUBBY_NOT_FOUND, 404, "NotFound"},
    {CUBBY_TIMED_OUT, 408, "Timeout"},
    {CUBBY_EXISTS, 409, "Conflict"},
    {CUBBY_TOO_LARGE, 413, "TooLarge"},
    {CUBBY_LIMIT, 429, "QuotaExceeded"},
    {CUBBY_BUSY, 503, "ServiceUnavailable"},
    {CUBBY_UNAVAILABLE, 503, "ServiceUnavailable"},
    {0, 401, "Unauthorized"},
    {0, 405, "MethodNotAllowed"},
};

int api_fail_as(api_call *call, int status, const char *error_type, int code) {
    call->status = status;
    call->error_type = error_type;
    return code;
}

cubby_value *api_refusal(int status, const char *error_type, const cubby_error *error) {
    for (size_t i = 0; !error_type && i < CUBBY_COUNT(failures); i++) {
        error_type = failures[i].status == status ? failures[i].error_type : NULL;
    }
    return CUBBY_OBJECT_OF(
        {"detail", CUBBY_OBJECT_OF({"error", cubby_string(error_type ? error_type : "ServerError")},
                                   {"message", cubby_string(error->message)})});
}

int api_reject(api_call *call, cubby_error *error) {
    int status = call->status;
    for (size_t i = 0; !status && i < CUBBY_COUNT(failures); i++) {
        status = failures[i].code == error->code ? failures[i].status : 0;
    }
    status = status ? status : 500;
    if (status == 503) {
        door_set_header(call->request, "Retry-After", "1");
    }
    return api_reply_take(call, status, api_refusal(status, call->error_type, error), error);
}

int api_reply_take(api_call *call, int status, cubby_value *body, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *owned = body;
    call->answered = true;
    return owned ? door_reply_json(call->request, status, owned, error)
                 : door_reply(call->request, status, NULL, cubby_text_of(""), error);
}

int api_reply_stream(api_call *call, int status, const char *content_type, int64_t size,
                     cubby_error *error) {
    call->answered = true;
    return door_reply_stream(call->request, status, content_type, size, error);
}

/* If the parameter is absent, `number` stays as it is. */
static int query_number(const api_call *call, const char *name, int64_t least, int64_t most,
                        int64_t *number, cubby_error *error) {
    const char *text = door_query(call->request, name);
    if (!text || !*text) {
        return 0;
    }
    char *end;
    *number = strtoll(text, &end, 10);
    if (*end || *number < least || *number > most) {
        return cubby_fail(error, CUBBY_INVALID, "%s must be a whole number from %lld to %lld", name,
                          (long long)least, (long long)most);
    }
    return 0;
}

int api_reply_page(api_call *call, const char *key, const cubby_value *all, int64_t default_size,
                   cubby_error *error) {
    int64_t size = default_size, offset = 0, count = (int64_t)cubby_count(all);
    CUBBY_TRY(query_number(call, "limit", 1, MAX_PAGE_SIZE, &size, error));
    CUBBY_TRY(query_number(call, "page_size", 1, MAX_PAGE_SIZE, &size, error));
    CUBBY_TRY(query_number(call, "offset", 0, INT32_MAX, &offset, error));
    CUBBY_TRY(query_number(call, "cursor", 0, INT32_MAX, &offset, error));
    int64_t end = MIN(offset + size, count);
    cubby_value *page = cubby_array();
    for (int64_t i = offset; i < end; i++) {
        cubby_array_push_take(page, cubby_value_ref(cubby_at(all, (size_t)i)));
    }
    cubby_value *cursor = end < count ? cubby_string_printf("%lld", (long long)end) : cubby_null();
    return api_reply_take(call, 200,
                          CUBBY_OBJECT_OF({key, page}, {"items", cubby_value_ref(page)},
                                          {"offset", cubby_int(end < count ? end : 0)},
                                          {"next_cursor", cursor}),
                          error);
}
