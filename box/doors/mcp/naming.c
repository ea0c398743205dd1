/* A chat application fills ids into a template such as {{USER_ID}}/{{CHAT_ID}}. Where it has no id,
 * it leaves the placeholder, nothing or a stock word, and all its users would meet in that box. */
#include "box/doors/mcp/naming.h"

#include "box/doors/mcp/door.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <string.h>

#define DEFAULT_HEADER "cubby-box"
#define MAX_ID_BYTES 200
#define JOINERS "-_:"

/* A part that begins or ends with a joiner has lost an id, unless it is long enough to be a random
 * one, which may begin or end with - or _. */
#define RANDOM_ID_BYTES 20

/* LibreChat's chat that is not saved yet, Open WebUI's temporary one of old, and missing values as
 * JavaScript and Python print them. */
static const char *const stock_words[] = {"new", "local", "undefined", "null", "none"};

static bool is_joiner(char letter) {
    return strchr(JOINERS ".@", letter) != NULL;
}

/* The text after the last of `marks`, or all of it. */
static cubby_text tail_after(cubby_text text, const char *marks) {
    size_t start = text.size;
    while (start > 0 && strchr(marks, text.data[start - 1]) == NULL) {
        start--;
    }
    return (cubby_text){text.data + start, text.size - start};
}

static bool is_filled(cubby_text part) {
    if (part.size == 0) {
        return false;
    }
    cubby_text word = tail_after(part, JOINERS);
    for (size_t i = 0; i < CUBBY_COUNT(stock_words); i++) {
        if (cubby_text_is_word(word, stock_words[i])) {
            return false;
        }
    }
    cubby_text last = tail_after(part, ":");
    bool is_uuid_and_joiner = last.size == CUBBY_UUID_SIZE;
    bool may_be_random = last.size >= RANDOM_ID_BYTES && !is_uuid_and_joiner;
    return may_be_random || !(is_joiner(part.data[0]) || is_joiner(part.data[part.size - 1]));
}

static int id_check(const char *id, const char *header, cubby_error *error) {
    bool filled = strpbrk(id, "{}$") == NULL;
    for (const char *rest = id; filled; rest++) {
        cubby_text part = {rest, strcspn(rest, "/")};
        filled = is_filled(part);
        rest += part.size;
        if (*rest == '\0') {
            break;
        }
    }
    /* A space also marks a header that was sent twice, or one that holds a token. */
    if (strlen(id) > MAX_ID_BYTES || strpbrk(id, " \t") || !cubby_text_is_utf8(cubby_text_of(id))) {
        return cubby_fail(
            error, CUBBY_INVALID,
            "the header %.60s must be one id of up to %d bytes of UTF-8, with no space", header,
            MAX_ID_BYTES);
    }
    return filled
               ? 0
               : cubby_fail(error, CUBBY_INVALID,
                            "nothing was run, because the header %.60s is \"%s\": the client has "
                            "not filled in the id that keeps one user's box from another's. Its "
                            "operator must correct the headers of this MCP server",
                            header, id);
}

int mcp_box_name(const door_request *request, cubby_value **name, cubby_error *error) {
    /* Some clients add a slash to a URL, which must not lead to another box. */
    cubby_text base = cubby_text_of(door_part(request, "box"));
    base.size -= cubby_text_ends_with(base, "/");
    base = base.size > 0 ? base : cubby_text_of(MCP_DEFAULT_BOX);

    const char *required = door_query(request, "header");
    CUBBY_AUTO_FREE char *header = strdup(required ?: DEFAULT_HEADER);
    if (header == NULL) {
        return cubby_fail_memory(error);
    }
    for (char *letter = header; *letter; letter++) {
        *letter = (char)tolower((unsigned char)*letter);
    }
    const char *given = door_header(request, header);
    if (given == NULL && required == NULL) {
        *name = cubby_string_text(base);
    } else {
        CUBBY_AUTO_VALUE cubby_value *trimmed =
            cubby_string_text(cubby_text_trim(cubby_text_of(given)));
        const char *id = cubby_as_string(trimmed, "");
        CUBBY_TRY(id_check(id, header, error));
        *name = cubby_string_printf("%.*s/%s", (int)base.size, base.data, id);
    }
    return cubby_value_failed(*name) ? cubby_fail_memory(error) : 0;
}
