/* Providers have many words for a whole reply and invent more, so it is the others that are listed.
 */
#include "plugin/model/finish.h"

#include <cubby/cleanup.h>
#include <string.h>

static const struct {
    const char *notice;
    const char *words[12]; /* Any part of a reason, in any case. */
} cuts[] = {
    {"[The answer was cut off by the model's content filter.]",
     {"filter", "sensitive", "safety", "recitation", "refusal", "blocklist", "prohibited", "spii",
      "guardrail", "toxic"}},
    {"[The answer was cut off at the model's limit on length. Ask me to go on.]",
     {"length", "max_", "context_window", "limit"}},
    {"[The answer was cut off by a failure of the model's server. Ask me to go on.]",
     {"error", "abort", "insufficient", "timeout", "cancel", "incomplete", "malformed",
      "repetition", "other"}},
};

const char *finish_notice(const char *reason) {
    for (size_t i = 0; i < CUBBY_COUNT(cuts); i++) {
        for (const char *const *word = cuts[i].words; *word; word++) {
            if (strcasestr(reason, *word)) {
                return cuts[i].notice;
            }
        }
    }
    return NULL;
}
