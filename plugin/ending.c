/* The chat hears only the words in this file. A provider's or a host's own may hold a key or an
 * internal address, so they go to the operator. */
#include "plugin/ending.h"

#include <cubby/log.h>
#include <string.h>

#define REPLY_TOOL "event_reply"
#define REPLY_PATIENCE_MS 5000

static const struct {
    const char *code, *account;
} FAILURES[] = {
    [FAILED] = {"runner.error", "Something went wrong before I could finish. If it happens again, "
                                "ask the operator to look at the log."},
    [NO_MODEL] = {"runner.no_model", "No model is set up, so I cannot answer. The operator must "
                                     "choose one in my settings."},
    [NO_BOX] = {"runner.error", "I could not get a box to open your files in, so I did nothing. "
                                "Send them again later, or tell the operator."},
    [MODEL_FAILED] = {"runner.llm_error", "The model failed before I could finish. Try again, and "
                                          "tell the operator if it keeps failing."},
    [TOOL_FAILED] = {"runner.tool_error", "A tool failed in a way that I could not get past."},
    [TIMED_OUT] = {"runner.timeout",
                   "I ran out of time before I could finish. Ask me to go on, or for a smaller "
                   "step. The operator can raise my time limit."},
    [CANCELLED] = {"cancelled", "I was stopped before I could finish."},
    [REFUSED] = {"runner.refused", NULL}, /* The host has words for the chat. */
};

static const char OVERFLOW[] = "This is more than the model can read at once, even after I "
                               "shortened it. Send less, or start a new conversation.";

/* Hosts give a model's failure in words only: Cubby's, then LangBot's in English and Chinese. */
static const struct {
    const char *words[8], *account;
} MODEL_FAILURES[] = {
    {{"HTTP 401", "HTTP 403", "Invalid API key", "API 密钥"},
     "The model's provider refused my key. The operator must check it."},
    {{"HTTP 402", "HTTP 429", "Rate limit exceeded", "余额不足"},
     "The model's provider is limiting requests, or the account has no credit left. Try again "
     "later, and tell the operator if it lasts."},
    {{"HTTP 404", "Invalid model or endpoint", "模型或"},
     "The model's provider does not know the model that I am set to use. The operator must check "
     "my settings."},
    {{"cannot be reached", "is too slow", "Connection failed", "Request timed out", "连接失败",
      "请求超时"},
     "The model could not be reached, or did not answer in time. Try again later."},
};

static const char *account_of(const struct agent *agent, const cubby_error *error) {
    if (agent->failure == REFUSED) {
        return cubby_as_string(agent->link.refusal, "");
    }
    if (agent->failure == MODEL_FAILED && agent->models.overflowed) {
        return OVERFLOW;
    }
    for (size_t i = 0; agent->failure == MODEL_FAILED && i < CUBBY_COUNT(MODEL_FAILURES); i++) {
        for (const char *const *words = MODEL_FAILURES[i].words; *words; words++) {
            if (strstr(error->message, *words)) {
                return MODEL_FAILURES[i].account;
            }
        }
    }
    return FAILURES[agent->failure].account;
}

/* An Agent run's messages are only logged. Nobody waits for an answer to any other event. */
static void reply_in_agent_run(struct agent *agent, cubby_text text) {
    const cubby_value *context = agent->link.context;
    const char *event = cubby_as_string(cubby_get_path(context, "event.event_type"), "");
    if (text.size == 0 || agent->exports.automatic_reply || agent->link.cancelled ||
        strcmp(event, "message.received") != 0 || !catalog_grants(context, REPLY_TOOL)) {
        return;
    }
    CUBBY_AUTO_VALUE cubby_value *parameters = CUBBY_OBJECT_OF({"text", cubby_string_text(text)});
    CUBBY_AUTO_REQUEST cubby_request request = cubby_request_tool(REPLY_TOOL, parameters);
    cubby_error error = {0};
    if (link_call_patiently(&agent->link, &request, REPLY_PATIENCE_MS, NULL, &error) < 0) {
        cubby_log(CUBBY_LOG_WARNING, "run %s: the chat was not told how it ended: %s",
                  cubby_run_id(agent->link.run), error.message);
    }
}

/* What the chat must hear of running commands, and of messages that came during the run; or NULL.
 */
static cubby_value *closing_notice(const struct agent *agent) {
    CUBBY_AUTO_VALUE cubby_value *commands = running_notice(&agent->toolbox.running);
    CUBBY_AUTO_VALUE cubby_value *messages = steering_notice(&agent->steering);
    if (commands && messages) {
        return cubby_string_printf("%s\n%s", cubby_as_text(commands).data,
                                   cubby_as_text(messages).data);
    }
    return commands ? CUBBY_MOVE(commands) : CUBBY_MOVE(messages);
}

static void say(struct agent *agent, cubby_text text, const cubby_value *fields,
                const cubby_value *file_ids) {
    CUBBY_AUTO_VALUE cubby_value *notice = closing_notice(agent);
    CUBBY_AUTO_BUFFER cubby_buffer whole = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&whole, text);
    if (notice) {
        cubby_buffer_append_string(&whole, text.size > 0 ? "\n\n" : "");
        cubby_buffer_append_text(&whole, cubby_as_text(notice));
        /* After an answer that has been streamed, so that it is not streamed again. */
        output_add_text(&agent->output, cubby_as_text(agent->own_words ? NULL : notice));
    }
    reply_in_agent_run(agent, agent->own_words ? cubby_buffer_text(&whole) : cubby_as_text(notice));
    output_message(&agent->output, cubby_buffer_text(&whole), fields, file_ids);
}

static void append_stopped(cubby_buffer *text, const cubby_value *commands) {
    cubby_buffer_append_string(text, "I ended ");
    running_append_names(text, commands);
    cubby_buffer_append_string(text, ". What was written so far is still in the box.");
}

cubby_value *ending_stop_earlier(struct agent *agent) {
    CUBBY_AUTO_VALUE cubby_value *stopped =
        running_settle(&agent->toolbox.running, SETTLE_STOP_ALL);
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    if (cubby_count(stopped) > 0) {
        append_stopped(&text, stopped);
    } else if (running_has_stoppable(&agent->toolbox.running)) {
        cubby_buffer_append_string(&text, "I could not reach the box to stop anything.");
    } else if (cubby_count(agent->toolbox.running.list) > 0) {
        cubby_buffer_append_string(
            &text, "Another member began what is running. Only they or an admin can stop it.");
    } else {
        cubby_buffer_append_string(&text,
                                   "There is nothing to stop: I am not working on anything.");
    }
    return cubby_string_take(&text);
}

void ending_prepare_answer(struct agent *agent) {
    steering_close(&agent->steering);
    cubby_value_free(running_settle(&agent->toolbox.running, SETTLE_LOOK));
    running_store(&agent->toolbox.running);
}

void ending_send_answer(struct agent *agent) {
    CUBBY_AUTO_VALUE cubby_value *file_ids = exports_waiting(&agent->exports);
    if (agent->answer) {
        const cubby_value *fields = cubby_get(agent->answer, "provider_specific_fields");
        /* Some servers want their reasoning back, but LangBot's debug chat would show it. */
        bool hidden = agent->settings.remove_think && box_is_in_langbot(&agent->box);
        say(agent, cubby_get_text(agent->answer, "content"), hidden ? NULL : fields, file_ids);
    } else if (cubby_count(file_ids) > 0 || agent->steering.notices ||
               running_latest(&agent->toolbox.running)) {
        const char *text = "A tool ended the run. The files are attached.";
        agent->own_words = true;
        say(agent, cubby_text_of(cubby_count(file_ids) > 0 ? text : ""), NULL, file_ids);
    }
    output_completed_take(&agent->output, "stop", usage_total(&agent->models.usage));
}

/* A stop is the cause of whatever failed after it, but a lost delivery must still be told. */
const char *ending_diagnose(struct agent *agent, cubby_error *error) {
    int stop = link_check_stop(&agent->link, agent->exports.fatal.code ? NULL : error);
    if (stop == CUBBY_TIMED_OUT &&
        (agent->failure == MODEL_FAILED || agent->failure == TOOL_FAILED)) {
        cubby_fail(error, stop, "%s while waiting for %s", error->message,
                   agent->failure == MODEL_FAILED ? "the model" : "a tool");
    }
    agent->failure = stop == 0                 ? agent->failure
                     : stop == CUBBY_CANCELLED ? CANCELLED
                     : stop == CUBBY_LIMIT     ? REFUSED
                                               : TIMED_OUT;
    struct running *running = &agent->toolbox.running;
    if (agent->failure == CANCELLED) {
        agent->stopped = running_settle(running, SETTLE_STOP_RUN);
        running_store(running);
    } else {
        running_store(running); /* First, since time may be short. */
        cubby_value_free(running_settle(running, SETTLE_LOOK));
    }
    return FAILURES[agent->failure].code;
}

static cubby_value *explanation(const struct agent *agent, const cubby_error *error,
                                const cubby_value *part, bool with_files) {
    CUBBY_AUTO_BUFFER cubby_buffer text = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_string(&text, cubby_as_string(part, account_of(agent, error)));
    if (cubby_count(agent->stopped) > 0) {
        cubby_buffer_append_string(&text, " ");
        append_stopped(&text, agent->stopped);
    }
    cubby_buffer_append_string(&text, with_files ? " The files that were ready are attached." : "");
    if (agent->failure != CANCELLED && agent->failure != REFUSED && !part) {
        cubby_buffer_printf(&text, " (%s)", FAILURES[agent->failure].code);
    }
    return cubby_string_take(&text);
}

void ending_send_failure(struct agent *agent, const cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *file_ids = exports_waiting(&agent->exports);
    enum failure failure = agent->failure;
    const char *code = FAILURES[failure].code;
    bool in_langbot = box_is_in_langbot(&agent->box), pipeline = agent->exports.automatic_reply;
    steering_abandon(&agent->steering);
    /* A host discards the files of a failed run, and LangBot puts a hint in place of its text. */
    bool completes = cubby_count(file_ids) > 0 || agent->link.stopped || failure == REFUSED ||
                     (in_langbot && pipeline);
    /* The host shows or logs what `run.failed` says. Without that, only this has the cause. */
    cubby_log(completes && failure != CANCELLED && failure != REFUSED ? CUBBY_LOG_WARNING
                                                                      : CUBBY_LOG_INFO,
              "run %s: %s: %s", cubby_run_id(agent->link.run), code, error->message);

    /* LangBot turns the finish reason `error` into a failed call, after a part of the answer. */
    const cubby_value *part =
        failure == MODEL_FAILED && in_langbot && pipeline ? agent->models.broken_off : NULL;
    CUBBY_AUTO_VALUE cubby_value *told = explanation(agent, error, part, cubby_count(file_ids) > 0);
    cubby_text text = cubby_as_text(told);
    size_t shown = agent->models.shown;
    if (part && shown <= text.size) {
        output_add_text(&agent->output, (cubby_text){text.data + shown, text.size - shown});
    }
    /* After its own cancel request, a host reads just one event, and tells the user itself. */
    if (completes || !agent->link.cancelled) {
        agent->own_words = true;
        say(agent, text, NULL, file_ids);
    }
    cubby_value *usage = usage_total(&agent->models.usage);
    if (completes) {
        output_completed_take(&agent->output, code, usage);
    } else {
        bool retryable =
            failure == TIMED_OUT || (failure == MODEL_FAILED && !agent->models.committed);
        output_failed_take(&agent->output, code, error->message, retryable, usage);
    }
}
