/* A user's message in the history has `asked_in`, the id of the message that began its turn. A
 * woken turn has that id as its own. */
#include "tools/host/turn/origin.h"

#include "tools/host/internal.h"
#include "tools/host/store/talk.h"

#define MAX_QUOTED_BYTES 600

/* The message that asked, the four before it and its answer, from whichever of the chat's
 * conversations has it. Nothing if it is among the last six of the present one. */
static const char ROWS[] =
    "WITH RECURSIVE old (n) AS (SELECT conversations FROM chats WHERE launcher = ?1"
    "  UNION ALL SELECT n - 1 FROM old WHERE n > 1),"
    " asked AS (SELECT conversation, seq FROM history"
    "  WHERE conversation IN (SELECT ?1 UNION ALL SELECT n || '_' || ?1 FROM old)"
    "  AND instr(message, json_quote(?3)) AND json_extract(message, '$.asked_in') = ?3"
    "  ORDER BY seq DESC LIMIT 1)"
    " SELECT message FROM asked a JOIN history h USING (conversation)"
    " WHERE h.seq BETWEEN a.seq - 4 AND a.seq + 1 AND (conversation <> ?2"
    "  OR a.seq + 6 <= (SELECT max(seq) FROM history WHERE conversation = ?2)) ORDER BY h.seq";

static const char HEAD[] = "For background only, these earlier messages led to this turn.";

/* Without quotations, overheard talk, mentions and remarks. */
static cubby_value *own_words(const cubby_value *message) {
    const cubby_value *content = cubby_get(message, "content");
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&text, cubby_as_text(content));
    for (size_t i = 0; i < cubby_count(content); i++) {
        const cubby_value *part = cubby_at(content, i);
        if (!cubby_get(part, "quote") && !cubby_get(part, "overheard") &&
            !cubby_get(part, "mention") && !cubby_get(part, "remark")) {
            cubby_buffer_append_string(&text, text.size ? " " : "");
            cubby_buffer_append_text(&text, cubby_get_text(part, "text"));
        }
    }
    return talk_cut(cubby_text_trim(cubby_buffer_text(&text)), MAX_QUOTED_BYTES);
}

void origin_add(host_turn *turn, const cubby_value *woken, cubby_value *pieces) {
    const char *sender = cubby_get_string(woken, "sender", "");
    CUBBY_AUTO_VALUE cubby_value *rows = NULL;
    database_run_take(turn->host->database, ROWS,
                      CUBBY_ARRAY_OF(cubby_string(turn->chat->launcher),
                                     cubby_string(turn->conversation),
                                     cubby_string(cubby_get_string(woken, "id", ""))),
                      &rows, NULL);
    if (cubby_count(rows) > 0) {
        cubby_array_push_take(pieces, CUBBY_OBJECT_OF({"remark", cubby_string(HEAD)}));
    }
    bool is_theirs = false;
    for (size_t i = 0; i < cubby_count(rows); i++) {
        CUBBY_AUTO_VALUE cubby_value *message = NULL;
        cubby_json_parse(cubby_get_text(cubby_at(rows, i), "message"), &message, NULL);
        bool is_user = cubby_text_equals(cubby_get_text(message, "role"), "user");
        if (is_user) {
            is_theirs = cubby_text_equals(cubby_get_text(message, "actor_id"), sender);
        }
        CUBBY_AUTO_VALUE cubby_value *words = own_words(message);
        bool was_woken = is_user && !cubby_get(message, "asked_in");
        if (is_theirs && !was_woken && cubby_as_text(words).size > 0) {
            const char *name =
                is_user ? cubby_get_string(woken, "sender_name", "User") : "you, the assistant";
            cubby_array_push_take(pieces,
                                  CUBBY_OBJECT_OF({"quote", CUBBY_MOVE(words)},
                                                  {"sender", cubby_string(is_user ? sender : "")},
                                                  {"name", cubby_string(name)}));
        }
    }
}
