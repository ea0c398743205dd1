/* Matrix says who is mentioned, but not where. Each client writes a mention into the plain body in
 * its own way, and older ones have only a link in the HTML, a "pill", or a name. */
#include "tools/bot/platforms/matrix/event.h"

#include <ctype.h>
#include <string.h>

#define PILL_START "https://matrix.to/#/"

enum {
    MAX_PEOPLE = 20, /* Further mentions stay plain text. */
    MAX_ID_BYTES = 255,
};

typedef struct mention {
    char id[MAX_ID_BYTES + 1];
    cubby_text label; /* Of their pill. */
    cubby_text found; /* In the body. */
    bool is_listed;
} mention;

typedef struct mention_list {
    mention people[MAX_PEOPLE]; /* The bot is the first. */
    size_t count;
} mention_list;

cubby_text matrix_name_of(const cubby_value *members, const char *user_id) {
    const char *name = cubby_get_string(members, user_id, ""), *first = user_id + (*user_id == '@');
    return *name ? cubby_text_of(name) : (cubby_text){first, strcspn(first, ":")};
}

static void add(mention_list *list, const char *id, cubby_text label) {
    size_t i = 0;
    while (i < list->count && strcmp(list->people[i].id, id) != 0) {
        i++;
    }
    if (i < MAX_PEOPLE && id[0] == '@' && strlen(id) <= MAX_ID_BYTES) {
        list->count += i == list->count;
        memcpy(list->people[i].id, id, strlen(id) + 1);
        list->people[i].is_listed = true;
        list->people[i].label = label.size > 0 ? label : list->people[i].label;
    }
}

static void add_pills(mention_list *list, const char *html) {
    html = strstr(html, "</mx-reply>") ?: html;
    while ((html = strstr(html, PILL_START))) {
        char id[MAX_ID_BYTES + 1] = "";
        html += strlen(PILL_START);
        for (size_t size = 0; size < MAX_ID_BYTES && !strchr("\"'?", *html); size++) {
            id[size] = *html++;
            if (id[size] == '%' && isxdigit((unsigned char)html[0]) &&
                isxdigit((unsigned char)html[1])) {
                id[size] = (char)strtol((char[]){html[0], html[1], '\0'}, NULL, 16);
                html += 2;
            }
        }
        html += strcspn(html, "<>");
        if (*html == '>') {
            cubby_text label = {html + 1, strcspn(html + 1, "<")};
            add(list, id, label);
            html = label.data + label.size;
        }
    }
}

static bool is_in_word(char c) {
    return isalnum((unsigned char)c) || c == '_' || c == '-';
}

/* The first place where the three stand as a whole word, in any letter case. */
static cubby_text find(cubby_text body, const char *before, cubby_text name, const char *after) {
    if (name.size == 0 || name.size > MAX_ID_BYTES) {
        return (cubby_text){0};
    }
    CUBBY_AUTO_VALUE cubby_value *word =
        cubby_string_printf("%s%.*s%s", before, (int)name.size, name.data, after);
    cubby_text wanted = cubby_as_text(word);
    for (const char *at = body.data, *end = at + body.size;
         wanted.size > 0 && (at = strcasestr(at, wanted.data)) && at + wanted.size <= end;
         at += wanted.size) {
        const char *next = at + wanted.size;
        bool is_other_id = next[0] == ':' && is_in_word(next[1]);
        if ((at == body.data || !is_in_word(at[-1])) && !is_in_word(*next) && !is_other_id) {
            return (cubby_text){at, wanted.size};
        }
    }
    return (cubby_text){0};
}

/* A bare name counts only for a pill, or where it opens the message as in "name: hello". */
static cubby_text locate(cubby_text body, const mention *person, cubby_text name) {
    cubby_text label = person->label.size > 0 ? person->label : name;
    CUBBY_AUTO_VALUE cubby_value *link = cubby_string_printf("](" PILL_START "%s)", person->id);
    cubby_text found = find(body, "[", label, cubby_as_text(link).data);
    found = found.data ? found : find(body, "", cubby_text_of(person->id), "");
    found = found.data ? found : find(body, "@[", name, "]");
    found = found.data ? found : find(body, "@", name, "");
    found = found.data ? found : find(body, "", person->label, "");
    if (found.data) {
        return found;
    }
    found = find(body, "", name, "");
    bool opens = found.data == body.data &&
                 incoming_stop_size((cubby_text){body.data + found.size, body.size - found.size});
    return opens || person->label.size > 0 ? found : (cubby_text){0};
}

static const mention *next_from(const mention_list *list, const char *at) {
    const mention *next = NULL;
    for (const mention *one = list->people; one < list->people + list->count; one++) {
        if (one->found.data && one->found.data >= at &&
            (!next || one->found.data < next->found.data)) {
            next = one;
        }
    }
    return next;
}

cubby_value *matrix_mentions_read(const cubby_value *content, cubby_text body,
                                  const cubby_value *members, const char *bot_id) {
    mention_list list = {0};
    add(&list, bot_id, (cubby_text){0});
    list.people[0].is_listed = false;
    const cubby_value *ids = cubby_get(cubby_get(content, "m.mentions"), "user_ids");
    for (size_t i = 0; i < cubby_count(ids); i++) {
        add(&list, cubby_as_string(cubby_at(ids, i), ""), (cubby_text){0});
    }
    add_pills(&list, cubby_get_string(content, "formatted_body", ""));
    body = cubby_text_trim(body);
    for (mention *one = list.people; body.size > 0 && one < list.people + list.count; one++) {
        one->found = locate(body, one, matrix_name_of(members, one->id));
    }
    incoming_words words = incoming_words_init();
    words.addressed = list.people[0].is_listed || list.people[0].found.data;
    const char *at = body.data;
    for (const mention *next; (next = next_from(&list, at));) {
        incoming_add_text(&words, (cubby_text){at, (size_t)(next->found.data - at)});
        at = next->found.data + next->found.size;
        if (next == list.people) {
            incoming_add_bot(&words);
        } else {
            incoming_add_mention_take(&words, next->found, cubby_string(next->id),
                                      cubby_string_text(matrix_name_of(members, next->id)));
        }
    }
    incoming_add_text(&words, (cubby_text){at, (size_t)(body.data + body.size - at)});
    return incoming_words_take(&words);
}
