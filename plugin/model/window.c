/* Learning by refusals costs little, since a server refuses before it works or charges. */
#include "plugin/model/window.h"

#include "plugin/context/message.h"
#include "plugin/context/tokens.h"
#include "plugin/memory/store.h"
#include "plugin/model/refusal.h"

#include <cubby/log.h>
#include <inttypes.h>

#define TRUSTED_S 3600
#define MAX_MODELS 16
#define MAX_FILLER_TOKENS 2000000
#define MAX_CUT_TOKENS 32768 /* Of a window that is looked for behind a silent cut. */
#define CUT_ROUNDING 64

/* {model: {tokens, holds, checked_at, reports_short, only_streams, setting}}, the latest last. */
static const struct store_name WINDOWS = {"windows", 1, true};

static const char *model_of(const struct window *window) {
    return cubby_get_string(window->choice, "id", "");
}

static int64_t now_s(void) {
    return cubby_epoch_ms() / 1000;
}

static bool is_recent(const struct window *window) {
    return window->checked_at > now_s() - TRUSTED_S && window->checked_at <= now_s();
}

struct window window_open(struct models *models, const struct settings *settings,
                          const cubby_value *choice) {
    struct window window = {models, settings, choice};
    const cubby_value *known = cubby_get(store_get(models->link, &WINDOWS), model_of(&window));
    /* An operator who changes the setting knows better. */
    if (cubby_get_int(known, "setting", -1) == settings->window_tokens) {
        window.tokens = cubby_get_int(known, "tokens", 0);
        window.checked_at = cubby_get_int(known, "checked_at", 0);
        window.reports_short = cubby_get_bool(known, "reports_short", false);
        window.only_streams =
            cubby_get_bool(known, "only_streams", false) && cubby_get_bool(choice, "streams", true);
        window.holds = is_recent(&window) ? cubby_get_int(known, "holds", 0) : 0;
    }
    return window;
}

static int add_model(const cubby_value *present, void *state, cubby_value **changed,
                     cubby_error *error) {
    (void)error;
    const struct window *window = state;
    *changed = cubby_value_is(present, CUBBY_OBJECT) ? cubby_value_copy(present) : cubby_object();
    cubby_object_remove(*changed, model_of(window));
    if (cubby_count(*changed) >= MAX_MODELS) {
        cubby_object_remove(*changed, cubby_key_at(present, 0).data);
    }
    cubby_object_set_take(*changed, model_of(window),
                          CUBBY_OBJECT_OF({"tokens", cubby_int(window->tokens)},
                                          {"holds", cubby_int(window->holds)},
                                          {"checked_at", cubby_int(window->checked_at)},
                                          {"reports_short", cubby_bool(window->reports_short)},
                                          {"only_streams", cubby_bool(window->only_streams)},
                                          {"setting", cubby_int(window->settings->window_tokens)}));
    return 0;
}

void window_store(struct window *window) {
    struct link *link = window->models->link;
    cubby_error error = {0};
    window->checked_at = now_s();
    if (store_is_there(link) && store_update(link, &WINDOWS, add_model, window, &error) < 0) {
        cubby_log(CUBBY_LOG_INFO, "run %s: the model's window was not stored: %s",
                  cubby_run_id(link->run), error.message);
    }
}

int64_t window_input_tokens(const struct window *window) {
    struct settings settings = *window->settings;
    if (window->tokens > 0 &&
        (settings.window_tokens == 0 || window->tokens < settings.window_tokens)) {
        settings.window_tokens = window->tokens;
    }
    return settings_input_tokens(&settings, window->models->link->context);
}

int window_ask_aside(struct window *window, const cubby_value *messages, cubby_value **text,
                     cubby_error *error) {
    cubby_model_query query = models_query(window->models, window->choice, messages, NULL);
    query.timeout_ms = query.timeout_ms / 2 + 1;
    CUBBY_AUTO_VALUE cubby_value *usage = NULL;
    CUBBY_TRY(models_ask_aside(window->models, &query, window->only_streams, text, &usage, error));
    window->read = cubby_get_int(usage, "prompt_tokens", 0);
    return 0;
}

/* Each of the words is one token to any tokenizer. */
static int try_filler(struct window *window, int64_t tokens, cubby_error *error) {
    static const char *const words[] = {" one", " two", " red", " sun", " day", " sea", " map"};
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&text, "This is a test of the connection.");
    for (size_t i = 0; i < (size_t)tokens && i < MAX_FILLER_TOKENS; i++) {
        cubby_buffer_append_string(&text, words[i % CUBBY_COUNT(words)]);
    }
    cubby_buffer_append_string(&text, "\nAnswer with the one word OK.");
    CUBBY_AUTO_VALUE cubby_value *answer = NULL;
    CUBBY_AUTO_VALUE cubby_value *messages =
        CUBBY_ARRAY_OF(message_new_take("user", cubby_string_take(&text)));
    return window_ask_aside(window, messages, &answer, error);
}

/* The window that the last filler was cut to, or 0. Ollama keeps all of it, or a little over half.
 */
static int64_t window_of_cut(const struct window *window, int64_t filler_tokens) {
    int64_t read = window->read, over = read % (WINDOW_MIN_TOKENS / 2);
    if (read < WINDOW_MIN_TOKENS / 2 || read > filler_tokens * 9 / 10) {
        return 0;
    }
    return over > 0 && over < CUT_ROUNDING ? 2 * (read - over) : read;
}

/* Half as much again, since a count of the chat's text may fall short of the model's own. Filler
 * that is taken costs as much as a request, so that is remembered. */
static bool refuses_more_than(struct window *window, int64_t tokens) {
    cubby_error error = {0};
    if (try_filler(window, tokens * 3 / 2, &error) < 0) {
        return refusal_read(&error) != REFUSAL_UNRELATED;
    }
    if (window_of_cut(window, tokens * 3 / 2) > 0) {
        return true;
    }
    window->holds = tokens * 3 / 2;
    window->tokens = window->tokens < window->holds ? 0 : window->tokens;
    window_store(window);
    return false;
}

bool window_answers(struct window *window) {
    cubby_error error = {0};
    window->answers = window->answers || try_filler(window, 0, &error) == 0;
    if (!window->answers && !window->only_streams && refusal_read(&error) == REFUSAL_UNEXPLAINED &&
        cubby_get_bool(window->choice, "streams", true)) {
        window->only_streams = true;
        window->answers = window->only_streams = try_filler(window, 0, NULL) == 0;
    }
    return window->answers;
}

bool window_may_be_cause(struct window *window, int64_t tokens, const cubby_error *error) {
    enum refusal refusal = refusal_read(error);
    if (refusal != REFUSAL_UNEXPLAINED) {
        return refusal == REFUSAL_TOO_LONG;
    }
    if (tokens <= WINDOW_MIN_TOKENS || tokens <= window->holds * 3 / 4) {
        return false;
    }
    return window_answers(window);
}

bool window_is_cause(struct window *window, int64_t tokens, const cubby_error *error) {
    return window_may_be_cause(window, tokens, error) &&
           (refusal_read(error) == REFUSAL_TOO_LONG || refuses_more_than(window, tokens));
}

/* Windows are mostly powers of two, or halfway between them. */
static int64_t usual_window_below(int64_t tokens) {
    int64_t power = WINDOW_MIN_TOKENS;
    while (power * 2 < tokens) {
        power *= 2;
    }
    return power * 3 / 2 < tokens ? power * 3 / 2 : power < tokens ? power : 0;
}

bool window_lower(struct window *window, int64_t tokens, const cubby_error *error) {
    struct window lower = *window;
    int64_t limit = window_input_tokens(window);
    lower.tokens = refusal_window(error);
    lower.holds = 0;
    /* A request that seemed to fit the stated window was counted short. */
    if (lower.tokens == 0 || window_input_tokens(&lower) >= tokens) {
        lower.tokens = usual_window_below(tokens);
    }
    if (lower.tokens == 0 || (limit > 0 && window_input_tokens(&lower) >= limit)) {
        return false;
    }
    *window = lower;
    cubby_log(CUBBY_LOG_INFO,
              "run %s: model %s refused about %" PRId64 " tokens; taking its window as %" PRId64,
              cubby_run_id(window->models->link->run), model_of(window), tokens, window->tokens);
    return true;
}

void window_check_cut(struct window *window, int64_t reported, const cubby_value *messages,
                      const cubby_value *tools) {
    if (window->reports_short || reported < WINDOW_MIN_TOKENS / 4 || reported > MAX_CUT_TOKENS ||
        reported >= tokens_at_least(messages) + tokens_at_least(tools)) {
        return;
    }
    int64_t tokens = tokens_estimate(messages) + tokens_estimate(tools);
    tokens = (tokens < MAX_CUT_TOKENS ? tokens : MAX_CUT_TOKENS) * 3 / 2;
    cubby_error error = {0};
    int status = try_filler(window, tokens, &error);
    if (status < 0 && refusal_read(&error) == REFUSAL_UNRELATED) {
        return;
    }
    int64_t cut = status < 0 ? 0 : window_of_cut(window, tokens);
    window->reports_short = cut == 0;
    if (cut > 0) {
        window->was_cut = true;
        window->tokens = cut > reported ? cut : reported;
        cubby_log(CUBBY_LOG_WARNING,
                  "run %s: the server of model %s cuts requests to %" PRId64
                  " tokens, so later ones "
                  "are kept within that; for Ollama, raise OLLAMA_CONTEXT_LENGTH",
                  cubby_run_id(window->models->link->run), model_of(window), window->tokens);
    }
    window_store(window);
}

void window_check_growth(struct window *window) {
    if (window->tokens > 0 && !is_recent(window)) {
        window->checked_at = now_s();
        if (refuses_more_than(window, window->tokens)) {
            window_store(window);
        }
    }
}
