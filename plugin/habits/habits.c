/* Every slip gets a bounded number of remarks, so that none of them can keep a run going. */
#include "plugin/habits/habits.h"

#include "plugin/context/message.h"
#include "plugin/habits/claim.h"
#include "plugin/tools/order.h"

#include <cubby/encoding.h>
#include <string.h>

#define REPEATS_UNTIL_TOLD 2
#define REPEATS_UNTIL_STOPPED 4
#define MAX_WRITTEN_CALLS 2

static const char LOOP_REMARK[] =
    "You have made this call before, with the same result. Do something else, or answer the user "
    "now. To wait for something, sleep between checks.";
static const char LOOP_ENDING[] = "I stopped, because I kept making the same tool call with the "
                                  "same result. Tell me how you would like to go on.";
static const char CALL_REMARK[] =
    "You wrote a tool call as text, or an empty one, so nothing ran and the user saw nothing. If "
    "it was only an example, put it in a code block, after your words. Otherwise call a tool now, "
    "with valid JSON.";
static const char CALL_NOTICE[] =
    "I could not finish: the model keeps writing its tool calls as text, so they do not run. Its "
    "server may not be set up for tool calls.";
static const char EMPTY_REMARK[] =
    "Your answer was empty. Call a tool to go on with the task, or tell the user what came of it.";
static const char EMPTY_NOTICE[] = "The model gave no answer. Please ask again.";
static const char FILES_NOTICE[] = "The files are attached.";
static const char SEND_REMARK[] =
    "The user has not received %1$s. Call " EXPORT_TOOL
    " with {\"paths\":[\"%1$s\"]} now. Only if they want no file, answer again and offer none.";
static const char MAKE_REMARK[] =
    "The user has not received any file. Make it with a tool now, then call " EXPORT_TOOL
    ". Only if they want no file, answer again and offer none.";
static const char FIND_REMARK[] =
    "The user has not received any file. Find what the job made, and call " EXPORT_TOOL
    " now. Only if they want no file, answer again and offer none.";
static const char RUN_REMARK[] =
    "Code in an answer does not run, so you have no result. Run it with a tool now. Only if the "
    "user asked for the code itself, answer again.";
static const char FILE_NOTICE[] =
    "(No file was sent with this answer. Ask me for it if you want it.)";

void habits_clear(struct habits *habits) {
    repeats_clear(&habits->repeats);
    cubby_value_clear(&habits->work);
    cubby_value_clear(&habits->made);
    cubby_value_clear(&habits->set_aside);
}

/* A plot is for the user. Another document that more work follows may only have been a step. */
static void note_cell(struct habits *habits, cubby_text text) {
    if (!cubby_text_ends_with(cubby_as_text(habits->made), ".png")) {
        cubby_value_clear(&habits->made);
    }
    CUBBY_AUTO_VALUE cubby_value *result = NULL;
    cubby_json_parse(text, &result, NULL);
    const cubby_value *files = cubby_get(result, "files");
    for (size_t i = 0; i < cubby_count(files); i++) {
        if (claim_is_document(cubby_as_string(cubby_at(files, i), ""))) {
            cubby_value_free(habits->made);
            habits->made = cubby_value_ref(cubby_at(files, i));
        }
    }
}

static void note_work(struct habits *habits, const cubby_value *round) {
    const cubby_value *calls = cubby_get(cubby_at(round, 0), "tool_calls");
    habits->work = habits->work ? habits->work : cubby_array();
    for (size_t i = 0; i < cubby_count(calls); i++) {
        const cubby_value *function = cubby_get(cubby_at(calls, i), "function");
        const char *name = cubby_get_string(function, "name", "");
        if (strcmp(name, EXPORT_TOOL) != 0) {
            cubby_value_clear(&habits->set_aside);
        }
        if (strcmp(name, "python") == 0) {
            note_cell(habits, cubby_get_text(cubby_at(round, i + 1), "content"));
        }
        if (!tool_only_looks(name)) {
            cubby_text result = cubby_get_text(cubby_at(round, i + 1), "content");
            habits->has_run |= !cubby_text_starts_with(result, "{\"ok\":false");
            cubby_array_push_take(habits->work, cubby_value_ref(cubby_get(function, "arguments")));
        }
    }
}

const char *habits_check_round(struct habits *habits, const cubby_value *round, bool waited) {
    note_work(habits, round);
    /* A model that makes real calls between its slips is getting on. */
    habits->written_calls = 0;
    habits->asked_for_answer = false;
    int repeats = repeats_note(&habits->repeats, round, waited);
    if (repeats == REPEATS_UNTIL_TOLD) {
        context_add_remark(habits->context, LOOP_REMARK);
    }
    return repeats >= REPEATS_UNTIL_STOPPED ? LOOP_ENDING : NULL;
}

/* Whether `name` ends a path in inbox or inbox-XXXXXXXX. It may be the last word of a file's name.
 */
static bool is_attachment(const char *text, const char *name) {
    const char *at = name;
    while (at > text && !strchr("/.\"';&|>", at[-1])) {
        at--;
    }
    if (at == text || at[-1] != '/' || (at < name && name[-1] != ' ')) {
        return false;
    }
    for (at--; at > text && !strchr("/\"' ", at[-1]);) {
        at--;
    }
    return strncmp(at, "inbox", strlen("inbox")) == 0;
}

static bool follows_job(const struct habits *habits) {
    return cubby_as_bool(cubby_get_path(habits->exports->box->link->context, "metadata.job_ended"),
                         false);
}

/* Whether this run's work named the file, other than as an attachment. A job may have made any. */
static bool worked_on(const struct habits *habits, const char *path) {
    const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;
    if (is_attachment(path, name)) {
        return false;
    }
    bool named = follows_job(habits);
    for (size_t i = 0; i < cubby_count(habits->work); i++) {
        const char *arguments = cubby_as_string(cubby_at(habits->work, i), "");
        const char *at = strstr(arguments, name);
        if (at && is_attachment(arguments, at)) {
            return false;
        }
        named |= at != NULL;
    }
    return named;
}

/* A remark is the agent's own voice, so it quotes only a name that cannot read as words. */
static bool is_plain_path(const char *path) {
    return *path && strlen(path) < 200 && !strpbrk(path, " \t\r\n<>\"\\");
}

/* The remark for a file that the user should perhaps have got, or NULL. The caller frees it. */
static cubby_value *reminder(const struct habits *habits, cubby_text answer, bool claimed) {
    CUBBY_AUTO_VALUE cubby_value *names = claim_names(answer);
    const char *file = cubby_as_string(habits->made, "");
    for (size_t i = 0; i < cubby_count(names); i++) {
        const char *name = cubby_as_string(cubby_at(names, i), "");
        if ((claimed || claim_is_document(name)) && worked_on(habits, name)) {
            file = cubby_text_ends_with(cubby_text_of(file), name) ? file : name;
            break;
        }
    }
    if (is_plain_path(file)) {
        return cubby_string_printf(SEND_REMARK, file);
    }
    return claimed && !habits->told_to_make
               ? cubby_string(follows_job(habits) ? FIND_REMARK : MAKE_REMARK)
               : NULL;
}

static cubby_value *ask_again(struct habits *habits, const cubby_value *said, const char *remark) {
    context_add(habits->context, said);
    context_add_remark(habits->context, remark);
    return NULL;
}

static cubby_value *joined(const cubby_value *message, cubby_text first, cubby_text second) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&text, first);
    cubby_buffer_append_string(&text, first.size > 0 && second.size > 0 ? "\n\n" : "");
    cubby_buffer_append_text(&text, second);
    cubby_value *answer = cubby_value_copy(message);
    cubby_object_set_take(answer, "content", cubby_string_take(&text));
    return answer;
}

/* The notice is streamed as a turn of its own, so that the answer is not streamed again. */
static cubby_value *with_notice(struct habits *habits, const cubby_value *message,
                                const char *notice) {
    cubby_text text = cubby_get_text(message, "content");
    output_add_text(habits->models->output, cubby_text_of(notice));
    return joined(message, cubby_text_trim(text).size > 0 ? text : cubby_text_of(""),
                  cubby_text_of(notice));
}

static cubby_value *check_written_call(struct habits *habits, const cubby_value *message) {
    if (habits->written_calls++ >= MAX_WRITTEN_CALLS) {
        return with_notice(habits, message, CALL_NOTICE);
    }
    habits->models->allows_examples = true;
    /* The message stops before the markup, which the model would only copy. */
    return ask_again(habits, message, CALL_REMARK);
}

/* Such an answer often goes on with what the code would print, made up. */
static bool shows_unrun_code(const struct habits *habits, cubby_text words) {
    const char *path =
        memmem(words.data, words.size, "/workspace/inbox", strlen("/workspace/inbox"));
    return habits->exports->box->needed && !habits->has_run && path && strstr(path, "print(");
}

static cubby_value *check_files(struct habits *habits, const cubby_value *message,
                                cubby_text words) {
    if (!habits->exports->box->needed || habits->work_goes_on ||
        cubby_count(habits->exports->ids) > 0) {
        return cubby_value_ref(message);
    }
    bool claimed = claim_is_made(words, cubby_count(habits->work) > 0 || follows_job(habits));
    CUBBY_AUTO_VALUE cubby_value *remark =
        habits->reminded ? NULL : reminder(habits, words, claimed);
    if (!remark) {
        return claimed ? with_notice(habits, message, FILE_NOTICE) : cubby_value_ref(message);
    }
    /* One that is told to make a file may then need telling to send it. */
    bool to_make = cubby_text_equals(cubby_as_text(remark), MAKE_REMARK);
    habits->told_to_make |= to_make;
    habits->reminded = !to_make;
    habits->set_aside = cubby_value_ref(cubby_get(message, "content"));
    return ask_again(habits, message, cubby_as_string(remark, ""));
}

/* A model that is reminded often adds only "Sent.", and many chats show only the last message. */
static cubby_value *with_set_aside(struct habits *habits, const cubby_value *message) {
    CUBBY_AUTO_VALUE cubby_value *earlier = CUBBY_MOVE(habits->set_aside);
    cubby_text first = cubby_as_text(earlier), second = cubby_get_text(message, "content");
    return second.size < first.size / 2 ? joined(message, first, second) : cubby_value_ref(message);
}

cubby_value *habits_check_answer(struct habits *habits, const cubby_value *message) {
    if (habits->models->wrote_call) {
        return check_written_call(habits, message);
    }
    /* The text of an Agent run reaches no chat. */
    if (!habits->exports->automatic_reply) {
        return cubby_value_ref(message);
    }
    CUBBY_AUTO_VALUE cubby_value *answer = with_set_aside(habits, message);
    CUBBY_AUTO_VALUE cubby_value *said = text_without_thinking(cubby_get_text(answer, "content"));
    cubby_text words = cubby_text_trim(cubby_as_text(said));
    if (!habits->asked_to_run && shows_unrun_code(habits, words)) {
        habits->asked_to_run = true;
        habits->set_aside = cubby_value_ref(cubby_get(answer, "content"));
        return ask_again(habits, answer, RUN_REMARK);
    }
    if (words.size > 0) {
        return check_files(habits, answer, words);
    }
    if (habits->asked_for_answer) {
        bool sent = cubby_count(habits->exports->ids) > 0;
        return with_notice(habits, answer, sent ? FILES_NOTICE : EMPTY_NOTICE);
    }
    habits->asked_for_answer = true;
    return ask_again(habits, answer, EMPTY_REMARK);
}
