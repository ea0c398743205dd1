/* A run from top to bottom: gather the context, let the model work, and end well. */
#include "plugin/agent.h"

#include "plugin/box/attachments.h"
#include "plugin/box/description.h"
#include "plugin/context/history.h"
#include "plugin/context/input.h"
#include "plugin/context/message.h"
#include "plugin/context/prompt.h"
#include "plugin/context/retrieval.h"
#include "plugin/ending.h"
#include "plugin/memory/store.h"
#include "plugin/model/attempt.h"
#include "plugin/stop_word.h"

#include <inttypes.h>
#include <string.h>

static const char NOTHING_TO_STOP[] =
    "No call of yours is running. If the user means that you should stop, start no new work.";

static const char NOT_SHOWN[] =
    "The user has not seen your last answer, because they sent more. Answer again in full.";

static cubby_value *limit_notice(int64_t limit) {
    return message_new_take(
        "assistant",
        cubby_string_printf("I stopped at the limit of %" PRId64
                            " rounds of tool calls for one message. Ask me to go on if you like.",
                            limit));
}

static void agent_init(struct agent *agent, cubby_run *run) {
    agent->settings = settings_read(cubby_run_manifest(run), cubby_run_context(run));
    link_init(&agent->link, run, &agent->settings);
    store_init(&agent->link);
    output_init(&agent->output, &agent->link);
    box_init(&agent->box, &agent->link, &agent->settings);
    exports_init(&agent->exports, &agent->box);
    toolbox_init(&agent->toolbox, &agent->output, &agent->exports);
    agent->models = (struct models){&agent->link, &agent->output, agent->settings.remove_think};
    agent->context = context_init();
    agent->habits = (struct habits){&agent->context, &agent->models, &agent->exports};
    steering_init(&agent->steering, &agent->box, &agent->context);
    agent->toolbox.notes = (struct notes){&agent->link, &agent->context};
    work_init(&agent->work, &agent->toolbox, &agent->context);
}

static void agent_clear(struct agent *agent) {
    cubby_value_clear(&agent->answer);
    cubby_value_clear(&agent->stopped);
    habits_clear(&agent->habits);
    work_clear(&agent->work);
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

static bool is_stop(const struct agent *agent) {
    CUBBY_AUTO_VALUE cubby_value *text = input_text(cubby_get(agent->link.context, "input"));
    return stop_word_is_all(cubby_as_text(text));
}

/* A bare word may also answer a question, or be meant for a job that was started with `&`. */
static bool stops_without_model(const struct agent *agent) {
    const char *text = cubby_as_string(cubby_get_path(agent->link.context, "input.text"), "");
    return is_stop(agent) && (cubby_count(agent->toolbox.running.list) > 0 || strchr(text, '/'));
}

static int gather_context(struct agent *agent, cubby_error *error) {
    struct link *link = &agent->link;
    struct context *context = &agent->context;
    const struct settings *settings = &agent->settings;
    const cubby_value *input = cubby_get(link->context, "input");
    CUBBY_AUTO_VALUE cubby_value *attachments = NULL, *checkpoint = NULL, *prompt = NULL;
    CUBBY_AUTO_VALUE cubby_value *query = input_text(input);
    if (attachments_import(&agent->box, input, &attachments, error) < 0) {
        agent->failure = NO_BOX;
        return error->code;
    }
    CUBBY_TRY(choose_models(agent, error));

    /* The host works on these two while the tools and passages are fetched. */
    CUBBY_AUTO_REQUEST cubby_request checkpoint_request = history_checkpoint_request(link);
    CUBBY_AUTO_REQUEST cubby_request prompt_request = cubby_request_prompt();
    link_send(link, &checkpoint_request);
    link_send(link, &prompt_request);
    CUBBY_TRY(catalog_load(&agent->toolbox.catalog, &agent->box, error));
    notes_offer(&agent->toolbox.notes, &agent->toolbox.catalog);
    CUBBY_TRY(retrieval_search(link, settings, cubby_as_text(query), context->passages, error));
    link_finish(link, &checkpoint_request, &checkpoint, NULL);
    CUBBY_TRY(work_load_history(&agent->work, checkpoint, error));
    link_finish(link, &prompt_request, &prompt, NULL);

    struct prompt_extras extras = {settings->date_grounding ? &link->zone : NULL, agent->box.needed,
                                   agent->toolbox.catalog.has_platform_tools};
    CUBBY_TRY(
        prompt_build(context, prompt ? prompt : settings->prompt, link->context, extras, error));
    cubby_value *facts = input_event_facts(link->context);
    if (facts) {
        context_add_pinned_take(context, facts);
    }
    description_update(&agent->box, NULL, &context->box);
    steering_add(&agent->steering, link->context, attachments);
    if (is_stop(agent)) {
        context_add_remark(context, NOTHING_TO_STOP);
    }
    commands_recall(&agent->toolbox.running, context);
    commands_offer_background(&agent->toolbox.running, &agent->toolbox.catalog);
    commands_offer_wait(&agent->toolbox.running, &agent->toolbox.catalog);
    budget_init(&agent->budget, &agent->models, settings, &agent->toolbox.catalog);
    return 0;
}

/* The model's first words after a message has joined the run are its answer to that message. */
static void answer_follow_up(struct agent *agent, const cubby_value *message, bool waits) {
    if (agent->steering.is_unanswered &&
        output_interim(&agent->output, cubby_get_text(message, "content"), waits)) {
        agent->steering.is_unanswered = false;
    }
}

/* Files that came with no words belong to the question, so an answer without them is out of date.
 */
static void settle_overtaken(struct agent *agent) {
    if (!agent->steering.is_unanswered) {
        context_add_remark(&agent->context, NOT_SHOWN);
    } else if (output_interim(&agent->output, cubby_get_text(agent->answer, "content"), false)) {
        cubby_value_clear(&agent->answer);
    }
}

/* Gives 1 if the model should have another turn. */
static int settle_take(struct agent *agent, cubby_value *answer, bool own_words) {
    agent->own_words = own_words;
    cubby_value_free(agent->answer);
    agent->answer = answer;
    context_add(&agent->context, answer);
    agent->steering.is_unanswered = false;
    bool goes_on = steering_pull(&agent->steering);
    if (goes_on && !own_words && agent->output.marks_interim) {
        settle_overtaken(agent);
    }
    return goes_on;
}

/* The same, after running an answer's tool calls. */
static int run_tools(struct agent *agent, const cubby_value *message, cubby_error *error) {
    AUTO_BATCH struct batch batch = {0};
    answer_follow_up(agent, message, false);
    agent->toolbox.input_tokens = window_input_tokens(&agent->budget.window);
    int status = batch_run(&batch, &agent->toolbox, message, error);
    for (size_t i = 0; i < cubby_count(batch.messages); i++) {
        context_add(&agent->context, cubby_at(batch.messages, i));
    }
    if (status < 0) {
        agent->failure = TOOL_FAILED;
        return status;
    }
    agent->rounds += !batch.waited;
    context_add_images(&agent->context, batch.images);
    description_update(&agent->box, cubby_get(message, "tool_calls"), &agent->context.box);
    const char *ending = habits_check_round(&agent->habits, batch.messages, batch.waited);
    if (ending) {
        return settle_take(agent, message_new_take("assistant", cubby_string(ending)), true);
    }
    return steering_pull(&agent->steering) || !batch.terminates;
}

/* The same, after a message with no calls. */
static int weigh_answer(struct agent *agent, const cubby_value *message) {
    struct running *running = &agent->toolbox.running;
    commands_release_servers(running);
    if (!agent->models.wrote_call && commands_are_owed(running)) {
        context_add(&agent->context, message);
        answer_follow_up(agent, message, true);
        commands_hold(running, &agent->context);
        steering_pull(&agent->steering);
        return 1;
    }
    agent->habits.work_goes_on = commands_go_on(running);
    cubby_value *answer = habits_check_answer(&agent->habits, message);
    return !answer || settle_take(agent, answer, false);
}

static int converse(struct agent *agent, cubby_error *error) {
    int64_t limit = agent->settings.max_iterations;
    for (;;) {
        CUBBY_AUTO_VALUE cubby_value *message = NULL;
        CUBBY_TRY(work_before_answer(&agent->work, error));
        if (attempt_answer(&agent->budget, &agent->context, &message, error) < 0) {
            agent->failure = MODEL_FAILED;
            return error->code;
        }
        work_after_answer(&agent->work, message);
        bool calls_tools = cubby_get(message, "tool_calls") != NULL;
        int more = 0;
        if (calls_tools && agent->rounds < limit) {
            more = run_tools(agent, message, error);
        } else {
            output_end_turn(&agent->output, NULL);
            more = calls_tools ? settle_take(agent, limit_notice(limit), true)
                               : weigh_answer(agent, message);
        }
        if (more <= 0) {
            return more;
        }
    }
}

static int work(struct agent *agent, cubby_error *error) {
    CUBBY_TRY(cubby_zone_find(cubby_as_text(agent->settings.time_zone), time(NULL),
                              &agent->link.zone, error));
    CUBBY_TRY(link_check_fresh(&agent->link, error));
    cubby_value *reply = notes_command(&agent->toolbox.notes);
    if (reply) {
        agent->answer = message_new_take("assistant", reply);
        agent->own_words = true;
        return 0;
    }
    if (stops_without_model(agent)) {
        agent->own_words = true;
        agent->answer = message_new_take("assistant", ending_stop_earlier(agent));
        return 0;
    }
    CUBBY_TRY(gather_context(agent, error));
    CUBBY_TRY(link_check_fresh(&agent->link, error));
    CUBBY_TRY(converse(agent, error));
    steering_close(&agent->steering);
    cubby_text answer = cubby_get_text(agent->answer, "content");
    if (!output_holds(answer)) {
        toolbox_attach_answer(&agent->toolbox, answer);
    }
    /* An answer that is ready at the deadline is still sent. */
    return link_check_fresh(&agent->link, error) == CUBBY_CANCELLED ? CUBBY_CANCELLED : 0;
}

int agent_run(cubby_run *run, cubby_error *error) {
    CUBBY_CLEANUP(agent_clear) struct agent agent = {0};
    agent_init(&agent, run);
    if (work(&agent, error) == 0) {
        ending_prepare_answer(&agent);
        work_finish(&agent.work, NULL);
        ending_send_answer(&agent);
    } else {
        work_finish(&agent.work, ending_diagnose(&agent, error));
        ending_send_failure(&agent, error);
    }
    return 0;
}
