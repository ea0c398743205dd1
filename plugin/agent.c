/* A run from top to bottom: gather the context, let the model work, and end well. */
#include "plugin/agent.h"

#include "plugin/box/attachments.h"
#include "plugin/box/member.h"
#include "plugin/context/budget.h"
#include "plugin/context/history.h"
#include "plugin/context/input.h"
#include "plugin/context/message.h"
#include "plugin/context/prompt.h"
#include "plugin/context/retrieval.h"
#include "plugin/steering.h"
#include "plugin/tools/batch.h"

#include <cubby/log.h>
#include <inttypes.h>

enum failure {
    FAILED,
    NO_MODEL,
    MODEL_FAILED,
    TOOL_FAILED,
    TIMED_OUT,
    CANCELLED
};

/* The accounts are for the chat, which must not see a provider's or a host's own words. */
static const struct {
    const char *code, *account;
} FAILURES[] = {
    [FAILED] = {"runner.error", "Something went wrong before I could finish."},
    [NO_MODEL] = {"runner.no_model", "No model is set up."},
    [MODEL_FAILED] = {"runner.llm_error", "The model failed before I could finish."},
    [TOOL_FAILED] = {"runner.tool_error", "A tool failed in a way that I could not get past."},
    [TIMED_OUT] = {"runner.timeout", "I ran out of time before I could finish."},
    [CANCELLED] = {"cancelled", "I was stopped before I could finish."},
};

static const char STUCK_NOTICE[] = "I stopped, because the same tool call kept failing in the same "
                                   "way. Tell me how you would like to go on.";

static cubby_value *limit_notice(int64_t limit) {
    return message_new_take(
        "assistant",
        cubby_string_printf("I stopped at the limit of %" PRId64
                            " rounds of tool calls for one message. Ask me to go on if you like.",
                            limit));
}

struct agent {
    struct settings settings;
    struct link link;
    struct output output;
    struct box box;
    struct exports exports;
    struct toolbox toolbox;
    struct models models;
    struct context context;
    struct steering steering;
    struct budget budget;
    cubby_value *answer; /* The last message without tool calls, or NULL. */
    enum failure failure;
};

static void agent_init(struct agent *agent, cubby_run *run) {
    agent->settings = settings_read(cubby_run_manifest(run), cubby_run_context(run));
    link_init(&agent->link, run, agent->settings.timeout_s);
    output_init(&agent->output, &agent->link);
    box_init(&agent->box, &agent->link, &agent->settings);
    exports_init(&agent->exports, &agent->box);
    agent->toolbox = (struct toolbox){&agent->output, &agent->box, &agent->exports};
    agent->models = (struct models){&agent->link, &agent->output, agent->settings.remove_think};
    agent->context = context_init();
    agent->steering = (struct steering){&agent->box, &agent->context, &agent->output};
}

static void agent_clear(struct agent *agent) {
    cubby_value_clear(&agent->answer);
    budget_clear(&agent->budget);
    steering_clear(&agent->steering);
    context_clear(&agent->context);
    models_clear(&agent->models);
    toolbox_clear(&agent->toolbox);
    exports_clear(&agent->exports);
    box_clear(&agent->box);
    output_clear(&agent->output);
    link_clear(&agent->link);
}

static int choose_models(struct agent *agent, cubby_error *error) {
    CUBBY_TRY(
        settings_models(&agent->settings, agent->link.context, &agent->models.choices, error));
    if (cubby_count(agent->models.choices) == 0) {
        agent->failure = NO_MODEL;
        return cubby_fail(error, CUBBY_NOT_FOUND,
                          "no model is chosen and granted to this run; pick one in the settings");
    }
    return 0;
}

static int gather_context(struct agent *agent, cubby_error *error) {
    struct link *link = &agent->link;
    struct context *context = &agent->context;
    const struct settings *settings = &agent->settings;
    const cubby_value *input = cubby_get(link->context, "input");
    CUBBY_AUTO_VALUE cubby_value *attachments = NULL, *checkpoint = NULL, *prompt = NULL;
    CUBBY_AUTO_VALUE cubby_value *query = input_text(input);
    CUBBY_TRY(attachments_import(&agent->box, input, &attachments, error));
    CUBBY_TRY(choose_models(agent, error));

    /* The host works on these two while the tools and passages are fetched. */
    CUBBY_AUTO_REQUEST cubby_request checkpoint_request = history_checkpoint_request(link);
    CUBBY_AUTO_REQUEST cubby_request prompt_request = cubby_request_prompt();
    link_send(link, &checkpoint_request);
    link_send(link, &prompt_request);
    CUBBY_TRY(catalog_load(&agent->toolbox.catalog, &agent->box, error));
    CUBBY_TRY(retrieval_search(link, settings, cubby_as_text(query), context->passages, error));
    link_finish(link, &checkpoint_request, &checkpoint, NULL);
    CUBBY_TRY(history_load(link, checkpoint, settings, context, error));
    member_filter_history(link, context->history);
    link_finish(link, &prompt_request, &prompt, NULL);

    struct prompt_extras extras = {settings->date_grounding ? &link->zone : NULL, agent->box.needed,
                                   agent->toolbox.catalog.has_platform_tools};
    CUBBY_TRY(
        prompt_build(context, prompt ? prompt : settings->prompt, link->context, extras, error));
    cubby_value *facts = input_event_facts(link->context);
    if (facts) {
        context_add_pinned_take(context, facts);
    }
    steering_add(&agent->steering, input, attachments);
    budget_init(&agent->budget, &agent->models, settings, agent->toolbox.catalog.offered);
    return 0;
}

static int ask(struct agent *agent, cubby_value **message, cubby_error *error) {
    CUBBY_AUTO_VALUE cubby_value *messages = context_messages(&agent->context);
    return models_ask(&agent->models, messages, agent->toolbox.catalog.offered, message, error);
}

static int take_turn(struct agent *agent, cubby_value **message, cubby_error *error) {
    int status = ask(agent, message, error);
    if (status < 0 && agent->models.overflowed && budget_tighten(&agent->budget, &agent->context)) {
        status = ask(agent, message, error);
    }
    if (status == 0) {
        budget_note_turn(&agent->budget, &agent->context);
        return 0;
    }
    agent->failure = MODEL_FAILED;
    if (agent->models.overflowed) {
        cubby_error_prefix(error, "set context-window-tokens to the model's window or less");
    }
    return status;
}

/* Gives 1 if the model should have another turn. */
static int settle_take(struct agent *agent, cubby_value *answer) {
    cubby_value_free(agent->answer);
    agent->answer = answer;
    context_add(&agent->context, answer);
    return steering_pull(&agent->steering);
}

/* The same, after running an answer's tool calls. */
static int run_tools(struct agent *agent, const cubby_value *message, cubby_error *error) {
    AUTO_BATCH struct batch batch = {0};
    int status = batch_run(&batch, &agent->toolbox, message, error);
    if (status < 0) {
        agent->failure = TOOL_FAILED;
        return status;
    }
    for (size_t i = 0; i < cubby_count(batch.messages); i++) {
        context_add(&agent->context, cubby_at(batch.messages, i));
    }
    context_add_images(&agent->context, batch.images);
    if (batch.stuck) {
        return settle_take(agent, message_new_take("assistant", cubby_string(STUCK_NOTICE)));
    }
    return steering_pull(&agent->steering) || !batch.terminates;
}

static int converse(struct agent *agent, cubby_error *error) {
    int64_t limit = agent->settings.max_iterations;
    for (int64_t batches = 0;;) {
        CUBBY_AUTO_VALUE cubby_value *message = NULL;
        CUBBY_TRY(take_turn(agent, &message, error));
        bool calls_tools = cubby_get(message, "tool_calls") != NULL;
        int more = 0;
        if (calls_tools && batches++ < limit) {
            more = run_tools(agent, message, error);
        } else {
            output_end_turn(&agent->output, NULL);
            more = settle_take(agent, calls_tools ? limit_notice(limit) : CUBBY_MOVE(message));
        }
        if (more <= 0) {
            return more;
        }
        budget_fit(&agent->budget, &agent->context);
    }
}

static int work(struct agent *agent, cubby_error *error) {
    CUBBY_TRY(
        zone_find(cubby_as_text(agent->settings.time_zone), time(NULL), &agent->link.zone, error));
    CUBBY_TRY(link_check_fresh(&agent->link, error));
    CUBBY_TRY(gather_context(agent, error));
    budget_fold_history(&agent->budget, &agent->context);
    budget_fit(&agent->budget, &agent->context);
    CUBBY_TRY(link_check_fresh(&agent->link, error));
    CUBBY_TRY(converse(agent, error));
    cubby_text answer = cubby_get_text(agent->answer, "content");
    if (!output_holds(answer)) {
        toolbox_attach_answer(&agent->toolbox, answer);
    }
    /* An answer that is ready at the deadline is still sent. */
    return link_check_fresh(&agent->link, error) == CUBBY_CANCELLED ? CUBBY_CANCELLED : 0;
}

/* The final message, with what the chat must hear of messages that came during the run. */
static void say(struct agent *agent, cubby_text text, const cubby_value *fields,
                const cubby_value *file_ids) {
    CUBBY_AUTO_VALUE cubby_value *notice = steering_notice(&agent->steering);
    CUBBY_AUTO_BUFFER cubby_buffer whole = cubby_buffer_init(2 * CUBBY_MAX_MESSAGE_BYTES);
    cubby_buffer_append_text(&whole, text);
    if (notice) {
        cubby_buffer_append_string(&whole, text.size > 0 ? "\n\n" : "");
        cubby_buffer_append_text(&whole, cubby_as_text(notice));
        /* After an answer that has been streamed, so that it is not streamed again. */
        output_add_text(&agent->output, cubby_as_text(agent->answer ? notice : NULL));
    }
    output_message(&agent->output, cubby_buffer_text(&whole), fields, file_ids);
}

static void end_well(struct agent *agent, const cubby_value *file_ids) {
    if (agent->answer) {
        const cubby_value *fields = cubby_get(agent->answer, "provider_specific_fields");
        say(agent, cubby_get_text(agent->answer, "content"),
            agent->settings.remove_think ? NULL : fields, file_ids);
    } else if (cubby_count(file_ids) > 0) {
        say(agent, cubby_text_of("A tool ended the run. The files are attached."), NULL, file_ids);
    } else if (agent->steering.notices) {
        say(agent, cubby_text_of(""), NULL, file_ids);
    }
    output_completed_take(&agent->output, "stop", usage_total(&agent->models.usage));
}

/* A stop is the cause of whatever failed after it, but a lost delivery must still be told. */
static enum failure diagnose(struct agent *agent, cubby_error *error) {
    int stop = link_check_stop(&agent->link, agent->exports.fatal.code ? NULL : error);
    if (stop == CUBBY_TIMED_OUT && agent->failure != FAILED) {
        cubby_fail(error, stop, "%s while waiting for %s", error->message,
                   agent->failure == MODEL_FAILED ? "the model" : "a tool");
    }
    return stop == 0 ? agent->failure : stop == CUBBY_CANCELLED ? CANCELLED : TIMED_OUT;
}

static void end_badly(struct agent *agent, const cubby_value *file_ids, cubby_error *error) {
    enum failure failure = diagnose(agent, error);
    const char *code = FAILURES[failure].code;
    steering_abandon(&agent->steering);
    /* LangBot turns the finish reason `error` into a failed call, and would then replace the part
     * that came with a hint that says nothing of it. */
    const cubby_value *part =
        failure == MODEL_FAILED && box_is_in_langbot(&agent->box) ? agent->models.broken_off : NULL;
    bool speaks = cubby_count(file_ids) > 0 || agent->steering.notices || part;
    /* The host shows or logs what `run.failed` says. With files to send, only this has the cause.
     */
    bool untold = failure != CANCELLED && speaks;
    cubby_log(untold ? CUBBY_LOG_WARNING : CUBBY_LOG_INFO, "run %s: %s: %s",
              cubby_run_id(agent->link.run), code, error->message);
    cubby_value *usage = usage_total(&agent->models.usage);
    if (!speaks) {
        bool retryable =
            failure == TIMED_OUT || (failure == MODEL_FAILED && !agent->models.committed);
        output_failed_take(&agent->output, code, error->message, retryable, usage);
        return;
    }
    /* A host discards the files of a failed run. */
    CUBBY_AUTO_VALUE cubby_value *account = cubby_string_printf(
        "%s%s", cubby_as_string(part, FAILURES[failure].account),
        cubby_count(file_ids) > 0 ? " The files that were ready are attached." : "");
    cubby_text told = cubby_as_text(account);
    if (part && agent->models.shown <= told.size) {
        output_add_text(&agent->output, (cubby_text){told.data + agent->models.shown,
                                                     told.size - agent->models.shown});
    }
    say(agent, told, NULL, file_ids);
    output_completed_take(&agent->output, code, usage);
}

int agent_run(cubby_run *run, cubby_error *error) {
    CUBBY_CLEANUP(agent_clear) struct agent agent = {0};
    agent_init(&agent, run);
    int status = work(&agent, error);
    CUBBY_AUTO_VALUE cubby_value *file_ids = exports_waiting(&agent.exports);
    if (status == 0) {
        end_well(&agent, file_ids);
    } else {
        end_badly(&agent, file_ids, error);
    }
    return 0;
}
