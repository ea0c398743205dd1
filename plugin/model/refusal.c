/* A host reports a failure in words only, and LangBot does so in the operator's language. */
#include "plugin/model/refusal.h"

#include <cubby/value.h>
#include <stdlib.h>
#include <string.h>

static const char STATED_WINDOW[] = "Context length exceeded (window: ";

static const char *const TOO_LONG[] = {
    "Context length exceeded",
    "上下文长度超限",
    "上下文長度超出限制",
    "コンテキスト長の上限を超えました",
    "Se superó el límite de contexto",
    "Превышена длина контекста",
    "Đã vượt quá độ dài ngữ cảnh",
    "ความยาวบริบทเกินขีดจำกัด",
};

/* Rate limits and timeouts also hit long requests and spare short ones, so a trial would mistake
 * them for a window. */
static const char *const UNRELATED[] = {
    "is limiting requests",
    "quota",
    "Rate limit exceeded",
    "请求过于频繁",
    "請求過於頻繁",
    "リクエスト制限を超えた",
    "Límite de solicitudes excedido",
    "Превышен лимит запросов",
    "Vượt giới hạn yêu cầu",
    "เกินขีดจำกัดคำขอ",
    "timed out",
    "TimeoutError",
    "请求超时",
    "請求逾時",
    "タイムアウトしました",
    "agotó el tiempo de espera",
    "Время ожидания запроса истекло",
    "hết thời gian chờ",
    "คำขอหมดเวลา",
};

static bool says_any(const cubby_error *error, const char *const *phrases, size_t count) {
    for (size_t i = 0; i < count; i++) {
        if (strstr(error->message, phrases[i])) {
            return true;
        }
    }
    return false;
}

enum refusal refusal_read(const cubby_error *error) {
    if (says_any(error, TOO_LONG, CUBBY_COUNT(TOO_LONG))) {
        return REFUSAL_TOO_LONG;
    }
    return error->code != CUBBY_REMOTE || says_any(error, UNRELATED, CUBBY_COUNT(UNRELATED))
               ? REFUSAL_UNRELATED
               : REFUSAL_UNEXPLAINED;
}

int64_t refusal_window(const cubby_error *error) {
    const char *stated = strstr(error->message, STATED_WINDOW);
    int64_t tokens = stated ? strtoll(stated + strlen(STATED_WINDOW), NULL, 10) : 0;
    return tokens > 0 && tokens <= INT32_MAX ? tokens : 0;
}
