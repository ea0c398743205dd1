/* Starts tool calls in the model's order, and gathers their results. Only calls that change nothing
 * overlap. */
#include "plugin/tools/batch.h"

#include "plugin/context/message.h"
#include "plugin/tools/arguments.h"
#include "plugin/tools/job.h"

#define MIN_RESULT_CHARS 2000
#define MIN_WAIT_MS 900

void toolbox_init(struct toolbox *toolbox, struct output *output, struct exports *exports) {
    *toolbox = (struct toolbox){output, exports->box, exports, .sandbox.box = exports->box};
    running_init(&toolbox->running, &toolbox->sandbox);
}

void toolbox_clear(struct toolbox *toolbox) {
    running_clear(&toolbox->running);
    catalog_clear(&toolbox->catalog);
    kept_clear(&toolbox->kept);
}

void toolbox_attach_answer(struct toolbox *toolbox, cubby_text answer) {
    exports_text(toolbox->exports, &toolbox->sandbox, "answer.md", answer);
}

void batch_clear(struct batch *batch) {
    cubby_value_clear(&batch->messages);
    cubby_value_clear(&batch->images);
}

/* A round's results leave half of the budget, even at a token for each character. Otherwise they
 * would be shortened to fit the request, with no way to the rest. */
static size_t result_limit(const struct toolbox *toolbox, size_t calls) {
    int64_t share = toolbox->input_tokens / 2 / (int64_t)calls;
    int64_t limit = toolbox->box->settings->max_result_chars;
    share = share == 0 ? limit : share < MIN_RESULT_CHARS ? MIN_RESULT_CHARS : share;
    return (size_t)(share < limit ? share : limit);
}

static int check_going(struct toolbox *toolbox, cubby_error *error) {
    const cubby_error *fatal = &toolbox->exports->fatal;
    return fatal->code ? cubby_fail(error, fatal->code, "%s", fatal->message)
                       : link_check_stop(toolbox->box->link, error);
}

static bool may_start(const struct job *job, struct job *const *waiting, size_t busy) {
    return busy == 0 || (busy < LINK_MAX_CALLS && !job->alone && !waiting[0]->alone);
}

/* Runs until every job is over or the run must stop, and leaves unfinished ones in `waiting`. */
static int run_jobs(struct job *jobs, size_t count, struct job **waiting, struct toolbox *toolbox,
                    cubby_error *error) {
    size_t next = 0, busy = 0;
    bool held_up = false;
    while (next < count || busy > 0) {
        CUBBY_TRY(check_going(toolbox, error));
        if (next < count && may_start(&jobs[next], waiting, busy)) {
            struct job *job = &jobs[next++];
            if (held_up && !job->refusal && !job->only_waits) {
                job->refusal =
                    cubby_string("not run, because a command before it is still running");
            }
            if (job_start(job, toolbox)) {
                waiting[busy++] = job;
            }
            held_up |= job->goes_on;
            continue;
        }
        cubby_request *requests[LINK_MAX_CALLS];
        for (size_t i = 0; i < busy; i++) {
            requests[i] = &waiting[i]->request;
        }
        size_t ready = 0;
        CUBBY_TRY(link_wait(toolbox->box->link, requests, busy, CUBBY_NEVER, &ready, error));
        job_finish(waiting[ready], toolbox, NULL);
        waiting[ready] = waiting[--busy];
        waiting[busy] = NULL;
    }
    return check_going(toolbox, error);
}

static cubby_value *replayed_answer(const cubby_value *answer, const struct job *jobs,
                                    size_t count) {
    cubby_value *message = cubby_value_copy(answer), *calls = cubby_array();
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(
            calls, arguments_replay(jobs[i].call, jobs[i].parameters, jobs[i].tool != NULL));
    }
    cubby_object_set_take(message, "tool_calls", calls);
    cubby_object_set_take(message, "content",
                          text_without_thinking(cubby_get_text(answer, "content")));
    return message;
}

static void gather(struct batch *batch, const struct job *jobs, size_t count) {
    batch->terminates = true;
    for (size_t i = 0; i < count; i++) {
        const struct result *result = &jobs[i].result;
        cubby_value *message = message_new_take(
            "tool", result->text ? cubby_value_ref(result->text)
                                 : cubby_string("Error: not run, because the run ended"));
        cubby_object_set_take(message, "tool_call_id",
                              cubby_value_ref(cubby_get(jobs[i].call, "id")));
        cubby_array_push_take(batch->messages, message);
        list_extend(batch->images, result->images);
        batch->terminates &= result->terminate;
        batch->waited &= jobs[i].only_waits;
    }
}

int batch_run(struct batch *batch, struct toolbox *toolbox, const cubby_value *answer,
              cubby_error *error) {
    const cubby_value *calls = cubby_get(answer, "tool_calls");
    size_t count = cubby_count(calls);
    CUBBY_AUTO_FREE struct job *jobs = calloc(count, sizeof *jobs);
    if (!jobs) {
        return cubby_fail_memory(error);
    }
    for (size_t i = 0; i < count; i++) {
        job_init(&jobs[i], toolbox, cubby_at(calls, i));
        jobs[i].max_chars = result_limit(toolbox, count);
    }
    *batch = (struct batch){CUBBY_ARRAY_OF(replayed_answer(answer, jobs, count)), cubby_array()};
    output_end_turn(toolbox->output, cubby_get(cubby_at(batch->messages, 0), "tool_calls"));

    struct job *waiting[LINK_MAX_CALLS] = {0};
    int64_t began_ms = cubby_now_ms();
    int status = run_jobs(jobs, count, waiting, toolbox, error);
    for (size_t i = 0; i < LINK_MAX_CALLS && waiting[i]; i++) {
        job_finish(waiting[i], toolbox, error);
    }
    batch->waited = cubby_now_ms() - began_ms >= MIN_WAIT_MS;
    gather(batch, jobs, count);
    for (size_t i = 0; i < count; i++) {
        job_clear(&jobs[i]);
    }
    return status;
}
