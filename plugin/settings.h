/* The run's settings, checked against the manifest, and what the host grants. Pure. */
#ifndef PLUGIN_SETTINGS_H
#define PLUGIN_SETTINGS_H

#include <cubby/value.h>

/* Borrows from the manifest and the context that it was read from. */
struct settings {
    const cubby_value *model, *prompt, *knowledge_bases, *key_template, *allowed_senders;
    const cubby_value *skill_publishers, *rerank_model, *time_zone;
    bool box_enabled, date_grounding, remove_think, serial;
    int64_t timeout_s; /* 0 for none. */
    int64_t retrieval_top_k, rerank_top_k, max_iterations, max_result_chars, history_limit;
    int64_t window_tokens, reserve_tokens, keep_recent_tokens, summary_tokens;
};

/* A wrong type, or a number below its minimum, gives the manifest's default. */
struct settings settings_read(const cubby_value *manifest, const cubby_value *context);

/* The granted models to try, in order, as [{id, reasoning, streams}]. It may be empty. */
int settings_models(const struct settings *settings, const cubby_value *context,
                    cubby_value **models, cubby_error *error);

/* The granted ids, trimmed, once each and in order. The caller frees the list. */
cubby_value *settings_knowledge_bases(const struct settings *settings, const cubby_value *context);

/* The rerank model's id, or null. The caller frees it. */
cubby_value *settings_rerank_model(const struct settings *settings);

/* The tokens that one request may hold; 0 for no budget. */
int64_t settings_input_tokens(const struct settings *settings, const cubby_value *context);

/* The longest that a command may run: an hour, or a longer turn, up to a day. */
int64_t settings_command_limit_s(const struct settings *settings);

/* Whether one of `resources` allows an operation. One that lists none allows all. */
bool resource_allows(const cubby_value *resource, const char *operation);

#endif
