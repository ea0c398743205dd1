/* Starts tool calls, a window of them at a time, and gathers their results in the model's order. */
#include "plugin/tools/batch.h"

#include "plugin/context/message.h"
#include "plugin/tools/arguments.h"
#include "plugin/tools/result.h"

#include <cubby/encoding.h>
#include <string.h>

#define MAX_SAME_FAILURES 5
#define MAX_ERROR_BYTES 32768

struct job {
    const cubby_value *call;
    const cubby_value *tool; /* From the catalog; NULL if it is not offered. */
    const char *name;
    cubby_value *parameters, *refusal; /* One or the other, before it starts. */
    cubby_request request;
    struct result result;
    char failure[CUBBY_SHA256_HEX_SIZE]; /* A digest of the call and how it failed, or empty. */
};

void toolbox_clear(struct toolbox *toolbox) {
    catalog_clear(&toolbox->catalog);
    cubby_value_clear(&toolbox->failures);
}

void batch_clear(struct batch *batch) {
    cubby_value_clear(&batch->messages);
    cubby_value_clear(&batch->images);
}

static void job_init(struct job *job, const struct catalog *catalog, const cubby_value *call) {
    job->call = call;
    job->name = cubby_as_string(cubby_get_path(call, "function.name"), "");
    job->tool = cubby_get(catalog->by_name, job->name);
    cubby_error error = {0};
    int status =
        arguments_parse(call, cubby_get(job->tool, "parameters"), &job->parameters, &error);
    if (!job->tool) {
        job->refusal = cubby_string_printf("the tool %s is not available in this run", job->name);
    } else if (status < 0) {
        job->refusal = cubby_string(error.message);
    }
}

static void job_clear(struct job *job) {
    cubby_value_clear(&job->parameters);
    cubby_value_clear(&job->refusal);
    cubby_request_clear(&job->request);
    result_clear(&job->result);
}

static void note_failure_take(struct job *job, cubby_value *how) {
    CUBBY_AUTO_VALUE cubby_value *facts =
        CUBBY_ARRAY_OF(cubby_string(job->name), cubby_value_ref(job->parameters), how);
    CUBBY_AUTO_VALUE cubby_value *json = cubby_json_string(facts);
    cubby_sha256_hex(job->failure, cubby_as_text(json));
}

static void job_fail(struct job *job, struct toolbox *toolbox, cubby_text why) {
    CUBBY_AUTO_VALUE cubby_value *error =
        cubby_string_text(cubby_text_head_bytes(why, MAX_ERROR_BYTES));
    job->result.text = cubby_string_printf("Error: %s", cubby_as_text(error).data);
    note_failure_take(job, cubby_value_ref(error));
    output_call_completed(toolbox->output, job->call, NULL, error);
}

static void job_succeed(struct job *job, struct toolbox *toolbox, const cubby_value *given,
                        size_t max_chars) {
    bool in_box = cubby_get_bool(job->tool, "in_box", false);
    job->result = result_shape(given, max_chars, in_box ? toolbox->box->guidance : NULL);
    /* Sandbox tools report most failures in their result. */
    if (!cubby_get_bool(given, "ok", true)) {
        cubby_value *how = cubby_value_copy(given);
        cubby_object_remove(how, "duration_ms");
        note_failure_take(job, how);
    }
    output_call_completed(toolbox->output, job->call, job->result.event, NULL);
}

static void job_export(struct job *job, struct toolbox *toolbox) {
    CUBBY_AUTO_BUFFER cubby_buffer refusal = cubby_buffer_init(CUBBY_MAX_MESSAGE_BYTES);
    CUBBY_AUTO_VALUE cubby_value *receipt =
        exports_call(toolbox->exports, job->parameters, &refusal);
    if (receipt) {
        /* Never cut: a model that cannot read "accepted" sends the files again. */
        job_succeed(job, toolbox, receipt, SIZE_MAX);
    } else {
        job_fail(job, toolbox, cubby_buffer_text(&refusal));
    }
}

/* Gives true if the job now waits for the host, and false if it is over. */
static bool job_start(struct job *job, struct toolbox *toolbox) {
    output_call_started(toolbox->output, job->call, job->parameters);
    if (job->refusal) {
        job_fail(job, toolbox, cubby_as_text(job->refusal));
        return false;
    }
    if (strcmp(job->name, EXPORT_TOOL) == 0) {
        job_export(job, toolbox);
        return false;
    }
    if (cubby_get_bool(job->tool, "in_box", false)) {
        cubby_error error = {0};
        if (box_prepare(toolbox->box, &error) < 0) {
            job_fail(job, toolbox, cubby_text_of(error.message));
            return false;
        }
        box_log(toolbox->box, "calls", job->name);
    }
    job->request = cubby_request_tool(job->name, job->parameters);
    link_send(toolbox->box->link, &job->request);
    return true;
}

/* Takes the reply if it has come. With `stop`, one that has not is given up for that reason. */
static void job_finish(struct job *job, struct toolbox *toolbox, const cubby_error *stop) {
    CUBBY_AUTO_VALUE cubby_value *given = NULL;
    cubby_error error = {0};
    int status = cubby_request_finish(&job->request, cubby_wait_for(0), &given, &error);
    if (status == 0) {
        job_succeed(job, toolbox, given, (size_t)toolbox->box->settings->max_result_chars);
    } else if (stop && status != CUBBY_REMOTE) {
        cubby_fail(&error, CUBBY_CANCELLED, "cancelled: %s", stop->message);
        job_fail(job, toolbox, cubby_text_of(error.message));
    } else {
        job_fail(job, toolbox, link_refusal(&job->request, &error));
    }
    cubby_request_clear(&job->request);
}

static int check_going(struct toolbox *toolbox, cubby_error *error) {
    const cubby_error *fatal = &toolbox->exports->fatal;
    return fatal->code ? cubby_fail(error, fatal->code, "%s", fatal->message)
                       : link_check_stop(toolbox->box->link, error);
}

/* Runs until every job is over or the run must stop, and leaves unfinished ones in `waiting`. */
static int run_jobs(struct job *jobs, size_t count, struct job **waiting, struct toolbox *toolbox,
                    cubby_error *error) {
    size_t window = toolbox->box->settings->serial ? 1 : LINK_MAX_CALLS;
    size_t next = 0, busy = 0;
    while (next < count || busy > 0) {
        CUBBY_TRY(check_going(toolbox, error));
        if (next < count && busy < window) {
            struct job *job = &jobs[next++];
            if (job_start(job, toolbox)) {
                waiting[busy++] = job;
            }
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

/* A failure is in a row while every batch repeats it and nothing succeeds. */
static bool is_stuck(struct toolbox *toolbox, const struct job *jobs, size_t count) {
    CUBBY_AUTO_VALUE cubby_value *before = toolbox->failures;
    toolbox->failures = cubby_object();
    bool stuck = false;
    for (size_t i = 0; i < count; i++) {
        const char *failure = jobs[i].failure;
        if (!*failure) {
            cubby_value_clear(&toolbox->failures);
            return false;
        }
        int64_t times =
            1 + cubby_get_int(toolbox->failures, failure, cubby_get_int(before, failure, 0));
        cubby_object_set_take(toolbox->failures, failure, cubby_int(times));
        stuck |= times >= MAX_SAME_FAILURES;
    }
    return stuck;
}

static cubby_value *replayed_answer(const cubby_value *answer, const struct job *jobs,
                                    size_t count) {
    cubby_value *message = cubby_value_copy(answer), *calls = cubby_array();
    for (size_t i = 0; i < count; i++) {
        cubby_array_push_take(calls, arguments_replay(jobs[i].call, jobs[i].parameters));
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
        cubby_value *message = message_new_take("tool", cubby_value_ref(result->text));
        cubby_object_set_take(message, "tool_call_id",
                              cubby_value_ref(cubby_get(jobs[i].call, "id")));
        cubby_array_push_take(batch->messages, message);
        list_extend(batch->images, result->images);
        batch->terminates &= result->terminate;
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
        job_init(&jobs[i], &toolbox->catalog, cubby_at(calls, i));
    }
    *batch = (struct batch){CUBBY_ARRAY_OF(replayed_answer(answer, jobs, count)), cubby_array()};
    output_end_turn(toolbox->output, cubby_get(cubby_at(batch->messages, 0), "tool_calls"));

    struct job *waiting[LINK_MAX_CALLS] = {0};
    int status = run_jobs(jobs, count, waiting, toolbox, error);
    for (size_t i = 0; i < LINK_MAX_CALLS && waiting[i]; i++) {
        job_finish(waiting[i], toolbox, error);
    }
    if (status == 0) {
        gather(batch, jobs, count);
        batch->stuck = is_stuck(toolbox, jobs, count);
    }
    for (size_t i = 0; i < count; i++) {
        job_clear(&jobs[i]);
    }
    return status;
}
