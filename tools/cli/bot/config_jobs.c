/* `jobs`: the limits on commands that outlive their turn. */
#include "tools/cli/bot/config_parts.h"
#include "tools/host/jobs.h"

static const flag job_keys[] = {
    {"time-limit", FLAG_DURATION, offsetof(job_limits, time_ms)},
    {"per-chat", FLAG_NUMBER, offsetof(job_limits, per_chat)},
    {"per-person", FLAG_NUMBER, offsetof(job_limits, per_person)},
    {"total", FLAG_NUMBER, offsetof(job_limits, total)},
    {"in-a-row", FLAG_NUMBER, offsetof(job_limits, in_a_row)},
    {NULL},
};

void config_read_jobs(bot_config *self, const cubby_value *root) {
    const cubby_value *node = section_get(root, "jobs");
    job_limits limits = JOB_LIMITS_DEFAULT;
    section_read(&self->file, node, &(section){"jobs", FLAG_GROUPS({NULL, job_keys, &limits})},
                 self->kept);
    if (limits.time_ms < 1000 || limits.time_ms > JOBS_MAX_TIME_MS) {
        document_fault(&self->file, section_get(node, "time_limit"),
                       "time_limit must be from 1s to 24h");
    }
    if (limits.in_a_row < 1) {
        document_fault(&self->file, section_get(node, "in_a_row"), "in_a_row must be 1 or more");
    }
    if (!host_jobs_add(&self->host.extensions, limits)) {
        document_fault(&self->file, node, "there is no memory left");
    }
}
