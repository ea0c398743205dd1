/* The stored value is {next, notes: [{number, text, by}]}. A number is never used twice, so that
 * one from an old list cannot erase another note. */
#include "plugin/memory/notes.h"

#include "plugin/box/reuse_key.h"
#include "plugin/box/senders.h"
#include "plugin/memory/store.h"

#include <ctype.h>
#include <cubby/encoding.h>
#include <cubby/log.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#define MAX_NOTES 50
#define MAX_NOTE_CHARS 500
#define MAX_LIST_CHARS 5000
#define MAX_AUTHORS 4
#define MAX_NAME_CHARS 64

static const struct store_name NOTES = {"notes", 1, .lasts = true};

struct change {
    const cubby_value *authors;
    cubby_text add;
    const cubby_value *erase; /* Numbers. */
    bool erase_all;
    cubby_text only_by;   /* If not empty, the author whose notes may be erased. */
    cubby_value *outcome; /* The stored value afterwards. */
};

static void append_quoted(cubby_buffer *out, cubby_text text) {
    CUBBY_AUTO_VALUE cubby_value *string = cubby_string_text(text);
    cubby_json_write(out, string, NULL);
}

/* A line for each. Texts and names are quoted, so that none can pose as a line or an author. */
static cubby_value *list_of(const cubby_value *stored) {
    const cubby_value *all = cubby_get(stored, "notes");
    CUBBY_AUTO_BUFFER cubby_buffer out = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    for (size_t i = 0; i < cubby_count(all); i++) {
        const cubby_value *note = cubby_at(all, i), *by = cubby_get(note, "by");
        cubby_buffer_printf(&out, "%s%" PRId64 ". ", i > 0 ? "\n" : "",
                            cubby_get_int(note, "number", 0));
        append_quoted(&out, cubby_get_text(note, "text"));
        for (size_t at = 0; at < cubby_count(by); at++) {
            cubby_buffer_append_string(&out, at == 0 ? " by " : " or ");
            append_quoted(&out, cubby_as_text(cubby_at(by, at)));
            cubby_buffer_append_string(&out, ", id ");
            append_quoted(&out, cubby_key_at(by, at));
        }
    }
    return cubby_string_take(&out);
}

static void show(struct notes *notes, const cubby_value *stored) {
    cubby_value_free(notes->context->notes);
    notes->context->notes = cubby_count(cubby_get(stored, "notes")) > 0 ? list_of(stored) : NULL;
}

static void add_author(cubby_value *authors, const cubby_value *actor) {
    CUBBY_AUTO_VALUE cubby_value *id = sender_name(cubby_get(actor, "actor_id"));
    cubby_text key = cubby_text_head_chars(cubby_as_text(id), MAX_NAME_CHARS);
    cubby_text name = cubby_text_head_chars(cubby_get_text(actor, "actor_name"), MAX_NAME_CHARS);
    if (key.size == 0 || cubby_get_text_key(authors, key)) {
        return;
    }
    if (cubby_count(authors) < MAX_AUTHORS) {
        cubby_object_set_text_take(authors, key, cubby_string_text(name));
    } else {
        cubby_object_set_take(authors, "?", cubby_string("another member"));
    }
}

/* In a group, all who have spoken in the run, as {id: name}: any of them may have asked for a note,
 * and the model's word on which cannot be trusted. NULL in a chat with one person. */
static cubby_value *authors_of(const struct notes *notes) {
    const cubby_value *run = notes->link->context, *turn = notes->context->turn;
    if (cubby_text_equals(cubby_as_text(reuse_key_name(run, "launcher_type")), "person")) {
        return NULL;
    }
    cubby_value *authors = cubby_object();
    add_author(authors, cubby_get(run, "actor"));
    for (size_t i = 0; i < cubby_count(turn); i++) {
        add_author(authors, cubby_get(cubby_at(turn, i), "actor"));
    }
    return authors;
}

static cubby_value *notes_tool(void) {
    cubby_value *numbers =
        CUBBY_OBJECT_OF({"type", cubby_string("array")},
                        {"items", CUBBY_OBJECT_OF({"type", cubby_string("integer")})});
    cubby_value *properties = CUBBY_OBJECT_OF(
        {"add", CUBBY_OBJECT_OF({"type", cubby_string("string")})}, {"erase", numbers});
    CUBBY_AUTO_VALUE cubby_value *schema =
        CUBBY_OBJECT_OF({"type", cubby_string("object")}, {"properties", properties});
    return catalog_describe(NOTES_TOOL,
                            "When asked to remember something, add a note: later conversations "
                            "see it. Erase by number. No arguments lists them.",
                            schema);
}

void notes_offer(struct notes *notes, struct catalog *catalog) {
    notes->offered = store_is_there(notes->link) && !cubby_get(catalog->by_name, NOTES_TOOL);
    if (notes->offered) {
        catalog_add_take(catalog, notes_tool());
    }
    show(notes, store_get(notes->link, &NOTES));
}

/* The position of the note whose `key` has this value, or the count. */
static size_t find(const cubby_value *all, const char *key, const cubby_value *value) {
    size_t at = 0;
    while (at < cubby_count(all) && !cubby_value_equals(cubby_get(cubby_at(all, at), key), value)) {
        at++;
    }
    return at;
}

static bool may_erase(const struct change *change, const cubby_value *note) {
    return change->only_by.size == 0 || cubby_get_text_key(cubby_get(note, "by"), change->only_by);
}

static int erase(cubby_value *all, const struct change *change, cubby_error *error) {
    const cubby_value *numbers = change->erase;
    CUBBY_AUTO_VALUE cubby_value *before = cubby_value_copy(all);
    for (size_t at = cubby_count(all); change->erase_all && at-- > 0;) {
        cubby_array_remove(all, at, may_erase(change, cubby_at(all, at)));
    }
    for (size_t i = 0; i < cubby_count(numbers); i++) {
        if (find(before, "number", cubby_at(numbers, i)) == cubby_count(before)) {
            return cubby_fail(error, CUBBY_NOT_FOUND, "there is no note %" PRId64,
                              cubby_as_int(cubby_at(numbers, i), 0));
        }
        size_t at = find(all, "number", cubby_at(numbers, i));
        if (at < cubby_count(all) && !may_erase(change, cubby_at(all, at))) {
            return cubby_fail(error, CUBBY_DENIED,
                              "only its author or an admin can erase note %" PRId64,
                              cubby_as_int(cubby_at(numbers, i), 0));
        }
        if (at < cubby_count(all)) {
            cubby_array_remove(all, at, 1);
        }
    }
    return 0;
}

static int apply(const cubby_value *present, void *state, cubby_value **changed,
                 cubby_error *error) {
    struct change *change = state;
    const cubby_value *before = cubby_get(present, "notes");
    CUBBY_AUTO_VALUE cubby_value *text = cubby_string_text(change->add);
    CUBBY_AUTO_VALUE cubby_value *all = before ? cubby_value_copy(before) : cubby_array();
    CUBBY_TRY(erase(all, change, error));
    int64_t next = cubby_get_int(present, "next", 1);
    if (change->add.size > 0 && find(all, "text", text) == cubby_count(all)) {
        cubby_value *by = change->authors ? cubby_value_copy(change->authors) : NULL;
        cubby_array_push_take(all, CUBBY_OBJECT_OF({"number", cubby_int(next)},
                                                   {"text", CUBBY_MOVE(text)}, {"by", by}));
        next++;
    }
    change->outcome = CUBBY_OBJECT_OF({"next", cubby_int(next)}, {"notes", cubby_value_ref(all)});
    CUBBY_AUTO_VALUE cubby_value *list = list_of(change->outcome);
    if (cubby_count(all) > MAX_NOTES ||
        cubby_text_count_chars(cubby_as_text(list)) > MAX_LIST_CHARS) {
        return cubby_fail(error, CUBBY_TOO_LARGE,
                          "the notes are full (%d notes, or %d characters in all). Choose one "
                          "to erase first",
                          MAX_NOTES, MAX_LIST_CHARS);
    }
    bool same = before ? cubby_value_equals(all, before) : cubby_count(all) == 0;
    *changed = same ? NULL : cubby_value_ref(change->outcome);
    return 0;
}

/* What was done, in words that suit both the model and the chat. */
static cubby_value *account_of(const struct change *change) {
    const cubby_value *all = cubby_get(change->outcome, "notes");
    bool erased = change->erase_all || cubby_count(change->erase) > 0;
    if (change->add.size > 0) {
        CUBBY_AUTO_VALUE cubby_value *text = cubby_string_text(change->add);
        return cubby_string_printf(
            "%sSaved as note %" PRId64 ".", erased ? "Erased. " : "",
            cubby_get_int(cubby_at(all, find(all, "text", text)), "number", 0));
    }
    if (change->erase_all && cubby_count(all) > 0) {
        return cubby_string("Your own notes are erased. Only an admin can erase the others.");
    }
    if (change->erase_all) {
        return cubby_string("All notes are erased. Messages and files are kept.");
    }
    if (erased) {
        return cubby_string("Erased.");
    }
    return cubby_count(all) > 0 ? list_of(change->outcome) : cubby_string("There are no notes.");
}

static int perform(struct notes *notes, struct change change, cubby_value **result,
                   cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *authors = authors_of(notes);
    change.authors = authors;
    /* The run's own sender is the first. LangBot does not say who is an admin. */
    if (!cubby_as_bool(cubby_get_path(notes->link->context, "actor.metadata.is_admin"), true)) {
        change.only_by = cubby_key_at(authors, 0);
    }
    if (cubby_text_count_chars(change.add) > MAX_NOTE_CHARS) {
        return cubby_fail(error, CUBBY_TOO_LARGE, "a note holds %d characters at most",
                          MAX_NOTE_CHARS);
    }
    int status = store_update(notes->link, &NOTES, apply, &change, error);
    if (status == 0) {
        show(notes, change.outcome);
        *result = account_of(&change);
    }
    cubby_value_free(change.outcome);
    return status;
}

int notes_call(struct notes *notes, const cubby_value *parameters, cubby_value **result,
               cubby_error *error) {
    const cubby_value *add = cubby_get(parameters, "add"),
                      *numbers = cubby_get(parameters, "erase");
    bool valid = cubby_count(parameters) == (size_t)(add != NULL) + (numbers != NULL) &&
                 (cubby_value_is(add, CUBBY_STRING) || cubby_value_type(add) == CUBBY_NULL) &&
                 (cubby_value_is(numbers, CUBBY_ARRAY) || cubby_value_type(numbers) == CUBBY_NULL);
    for (size_t i = 0; i < cubby_count(numbers); i++) {
        valid &= cubby_value_is(cubby_at(numbers, i), CUBBY_INT);
    }
    if (!valid) {
        return cubby_fail(error, CUBBY_INVALID,
                          "nothing was changed: " NOTES_TOOL " takes only add, which is a text, "
                          "and erase, which is a list of note numbers");
    }
    struct change change = {.add = cubby_text_trim(cubby_as_text(add)), .erase = numbers};
    return perform(notes, change, result, error);
}

/* Whether the message is this command. `rest` gets what follows it. Chinese and Japanese keyboards
 * type a wide space there, or none. */
static bool is_command(cubby_text message, const char *name, cubby_text *rest) {
    static const char wide_space[] = "\u3000";
    size_t size = strlen(name);
    if (message.size < size || strncasecmp(message.data, name, size) != 0 ||
        (message.size > size && isgraph((unsigned char)message.data[size]))) {
        return false;
    }
    *rest = (cubby_text){message.data + size, message.size - size};
    size = cubby_text_starts_with(*rest, wide_space) ? strlen(wide_space) : 0;
    *rest = cubby_text_trim((cubby_text){rest->data + size, rest->size - size});
    return true;
}

/* An empty list unless the text is only numbers, with spaces or commas between. */
static cubby_value *numbers_in(cubby_text text) {
    cubby_value *numbers = cubby_array();
    bool plain = strspn(text.data, "0123456789, ") >= text.size;
    const char *at = text.data + strspn(text.data, ", ");
    while (plain && *at >= '0' && *at <= '9') {
        char *end = NULL;
        cubby_array_push_take(numbers, cubby_int(strtoll(at, &end, 10)));
        at = end + strspn(end, ", ");
    }
    return numbers;
}

cubby_value *notes_command(struct notes *notes) {
    const cubby_value *run = notes->link->context;
    cubby_text message = cubby_text_trim(cubby_as_text(cubby_get_path(run, "input.text"))), rest;
    CUBBY_AUTO_VALUE cubby_value *numbers = NULL;
    struct change change = {0};
    /* In an Agent run only a tool can speak, and only the model can deal with a file. */
    if (!cubby_as_bool(cubby_get_path(run, "delivery.automatic_reply"), false) ||
        cubby_count(cubby_get_path(run, "input.attachments")) > 0 || !store_is_there(notes->link)) {
        return NULL;
    }
    if (is_command(message, "/remember", &change.add)) {
        if (change.add.size == 0) {
            return cubby_string("Write the note after the command: /remember I prefer EUR");
        }
    } else if (is_command(message, "/forget", &rest)) {
        change.erase = numbers = numbers_in(rest);
        change.erase_all = cubby_text_is_word(rest, "all");
        if (cubby_count(numbers) == 0 && !change.erase_all) {
            return cubby_string("To erase a note, write /forget with a number from /notes. /forget "
                                "all erases all notes.");
        }
    } else if (!is_command(message, "/notes", &rest) || rest.size > 0) {
        return NULL;
    }
    cubby_value *result = NULL;
    cubby_error error = {0};
    int status = perform(notes, change, &result, &error);
    if (status == CUBBY_NOT_FOUND || status == CUBBY_DENIED || status == CUBBY_TOO_LARGE) {
        return cubby_string_printf("Nothing was changed: %s.", error.message);
    }
    if (status < 0) {
        cubby_log(CUBBY_LOG_WARNING, "run %s: the notes: %s", cubby_run_id(notes->link->run),
                  error.message);
        return cubby_string("I could not reach the notes. Please try again.");
    }
    return result;
}
