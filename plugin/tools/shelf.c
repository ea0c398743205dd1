/* Once there is a shelf, the list of names gets an eighth of a request, and what is found a fifth.
 */
#include "plugin/tools/shelf.h"

#include "plugin/context/tokens.h"

#include <string.h>

#define MAX_FOUND 5
#define MAX_WORDS 16
#define MAX_WORD_BYTES 64
#define GAPS " ,;\n"

static const char *name_of(const cubby_value *tool) {
    return cubby_get_string(tool, "name", "");
}

static bool is_shelvable(const struct catalog *catalog, const cubby_value *tool) {
    return box_tool_is_outside(cubby_get(cubby_get(catalog->by_name, name_of(tool)), "grant"));
}

static void withdraw(struct catalog *catalog, bool with_own) {
    for (size_t i = cubby_count(catalog->offered); i-- > 0;) {
        const cubby_value *tool = cubby_at(catalog->offered, i);
        if (is_shelvable(catalog, tool) || (with_own && strcmp(name_of(tool), SHELF_TOOL) == 0)) {
            cubby_array_remove(catalog->offered, i, 1);
        }
    }
}

static cubby_value *own_tool(const struct catalog *catalog) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_printf(&text,
                        "You have %zu more tools. Look up the ones you need, then call them.",
                        cubby_count(catalog->shelf));
    int64_t room = catalog->shelf_tokens / 8;
    for (size_t i = 0; room >= 0 && i < cubby_count(catalog->shelf); i++) {
        const char *name = name_of(cubby_at(catalog->shelf, i));
        room -= tokens_in_text(cubby_text_of(name)) + 1;
        cubby_buffer_printf(&text, "%s %s", i > 0 ? "," : "", room >= 0 ? name : "and others");
    }
    cubby_value *words =
        CUBBY_OBJECT_OF({"type", cubby_string("string")},
                        {"description", cubby_string("Their names, or keywords.")});
    CUBBY_AUTO_VALUE cubby_value *schema = CUBBY_OBJECT_OF(
        {"type", cubby_string("object")}, {"properties", CUBBY_OBJECT_OF({"words", words})},
        {"required", CUBBY_ARRAY_OF(cubby_string("words"))});
    return catalog_describe(SHELF_TOOL, cubby_buffer_text(&text).data, schema);
}

bool shelf_fit(struct catalog *catalog, int64_t max_tokens) {
    if (max_tokens <= 0 || (catalog->shelf && max_tokens >= catalog->shelf_tokens)) {
        return false;
    }
    if (!catalog->shelf) {
        CUBBY_AUTO_VALUE cubby_value *tools = cubby_array();
        for (size_t i = 0; i < cubby_count(catalog->offered); i++) {
            if (is_shelvable(catalog, cubby_at(catalog->offered, i))) {
                cubby_array_push_take(tools, cubby_value_ref(cubby_at(catalog->offered, i)));
            }
        }
        if (cubby_count(tools) == 0 || tokens_estimate(tools) <= max_tokens / 3) {
            return false;
        }
        catalog->shelf = CUBBY_MOVE(tools);
    }
    catalog->shelf_tokens = max_tokens;
    withdraw(catalog, true);
    cubby_object_remove(catalog->by_name, SHELF_TOOL);
    catalog_add_take(catalog, own_tool(catalog));
    return true;
}

static int score_of(const cubby_value *tool, const char *words) {
    int score = 0;
    for (int i = 0; i < MAX_WORDS && *(words += strspn(words, GAPS)); i++) {
        size_t size = strcspn(words, GAPS);
        char word[MAX_WORD_BYTES + 1] = "";
        memcpy(word, words, size < MAX_WORD_BYTES ? size : MAX_WORD_BYTES);
        words += size;
        score += strcasecmp(name_of(tool), word) == 0 ? 100
                 : strcasestr(name_of(tool), word)
                     ? 3
                     : strcasestr(cubby_get_string(tool, "description", ""), word) != NULL;
    }
    return score;
}

/* Takes the best match out of `tools`. NULL if none matches. */
static cubby_value *take_best(cubby_value *tools, const char *words) {
    size_t best = 0;
    int best_score = 0;
    for (size_t i = 0; i < cubby_count(tools); i++) {
        int score = score_of(cubby_at(tools, i), words);
        if (score > best_score) {
            best = i;
            best_score = score;
        }
    }
    if (best_score == 0) {
        return NULL;
    }
    cubby_value *found = cubby_value_ref(cubby_at(tools, best));
    cubby_array_remove(tools, best, 1);
    return found;
}

cubby_value *shelf_find(struct catalog *catalog, const cubby_value *parameters) {
    CUBBY_AUTO_VALUE cubby_value *left = cubby_value_copy(catalog->shelf);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    int64_t room = catalog->shelf_tokens / 5;
    for (int i = 0; i < MAX_FOUND; i++) {
        CUBBY_AUTO_VALUE cubby_value *tool =
            take_best(left, cubby_get_string(parameters, "words", ""));
        room -= tokens_estimate(tool);
        if (!tool || (i > 0 && room < 0)) {
            break;
        }
        if (i == 0) {
            withdraw(catalog, false);
        }
        cubby_buffer_printf(&text, "%s %s", i > 0 ? "," : "You can now call:", name_of(tool));
        cubby_array_push_take(catalog->offered, CUBBY_MOVE(tool));
    }
    return text.size > 0 ? cubby_string_take(&text)
                         : cubby_string("No tool matches. Try other words, in English too.");
}
