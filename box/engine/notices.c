/* What people are told when a limit is hit, or the network is out of reach. */
#include "box/engine/internal.h"

#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#define MAKE_ROOM                                                                                 \
    ", so all but a few small writes are refused; delete files in /workspace, /tmp or ~ to make " \
    "room"
#define WATCHED_OUTPUT_BYTES 4096

/* The flag is a ceiling, so raising it does nothing for a box whose client asks for less. */
setting_name limit_setting(const box *box, limit limit) {
    const engine_settings *most = &box->engine->settings;
    const box_limits *now = &box->limits;
    const struct {
        const char *key, *flag;
        int64_t applied, ceiling;
    } settings[] =
        {
            [LIMIT_MEMORY] = {"memory_bytes", "--box-memory", now->memory_bytes,
                              most->memory_bytes},
            [LIMIT_TOTAL_MEMORY] = {"", "--total-memory"},
            [LIMIT_PROCESSES] = {"max_processes", "--box-processes", now->max_processes,
                                 most->max_processes},
            [LIMIT_DISK] = {"disk_bytes", "--box-disk", now->disk_bytes, most->disk_bytes},
            [LIMIT_FILES] = {"", "--box-files"},
            [LIMIT_FREE_DISK] = {"", "--min-free-disk"},
            [LIMIT_CPU] = {"cpu_percent", "--box-cpu", now->cpu_percent, most->cpu_percent},
        },
      *setting = &settings[limit];
    const char *own = cubby_get_string(cubby_get(box->spec, "limit_names"), setting->key,
                                       "the client's own setting");
    bool is_lower = setting->applied < setting->ceiling;
    bool is_both = !is_lower && cubby_get_int(box->spec, setting->key, -1) == setting->ceiling;
    setting_name name;
    snprintf(name.text, sizeof name.text, "%s%s%.*s", is_lower ? "" : setting->flag,
             is_both ? " and " : "",
             is_lower || is_both ? (int)cubby_text_head_bytes(cubby_text_of(own), 160).size : 0,
             own);
    return name;
}

void limit_describe(const box *box, limit limit, char notice[NOTICE_SIZE]) {
    const engine_settings *settings = &box->engine->settings;
    const struct {
        const char *before;
        int64_t number;
        const char *unit, *after;
    } notices[] = {
        [LIMIT_MEMORY] = {"the box reached its memory limit of", box->limits.memory_bytes >> 20,
                          "MiB", ", and a process was killed"},
        [LIMIT_TOTAL_MEMORY] = {"all boxes together reached their memory limit of",
                                settings->total_memory_bytes >> 20, "MiB",
                                ", and a process was killed"},
        [LIMIT_PROCESSES] = {"the box reached its limit of", box->limits.max_processes,
                             "processes and threads", ""},
        [LIMIT_DISK] = {"the box reached its disk limit of", box->limits.disk_bytes >> 20, "MiB",
                        MAKE_ROOM},
        [LIMIT_FILES] = {"the box reached its limit of", settings->max_files, "files and folders",
                         MAKE_ROOM},
        [LIMIT_FREE_DISK] = {"the machine's free disk space is down to its floor of",
                             settings->min_free_disk_bytes >> 20, "MiB", MAKE_ROOM},
        [LIMIT_CPU] = {"the box was slowed by its CPU limit of", box->limits.cpu_percent,
                       "percent of one core", ""},
    };
    snprintf(notice, NOTICE_SIZE, "%s %lld %s (%s)%s", notices[limit].before,
             (long long)notices[limit].number, notices[limit].unit, limit_setting(box, limit).text,
             notices[limit].after);
}

void box_error_set_locked(box *box, const char *message) {
    cubby_text text = cubby_text_head_bytes(cubby_text_of(message), NOTICE_SIZE - 1);
    snprintf(box->last_error, sizeof box->last_error, "%.*s", (int)text.size, text.data);
}

void process_note_limit_locked(process *process, limit limit) {
    static const char *const names[] = {
        [LIMIT_MEMORY] = "memory", [LIMIT_TOTAL_MEMORY] = "memory", [LIMIT_PROCESSES] = "processes",
        [LIMIT_DISK] = "disk",     [LIMIT_FREE_DISK] = "disk",      [LIMIT_FILES] = "disk",
    };
    if (process->status.end == PROCESS_RUNNING && !process->status.limit) {
        process->status.limit = names[limit];
        limit_describe(process->box, limit, process->status.notice);
        box_error_set_locked(process->box, process->status.notice);
        process->engine->counters.limit_hits++;
    }
}

void process_note_refused_write(process *process) {
    CUBBY_LOCK(&process->engine->lock);
    process_note_limit_locked(process,
                              process->room.short_by ? process->room.short_by : LIMIT_DISK);
}

/* A command may pass over a write that was refused, so each one under a write guard is told. */
void process_note_room_locked(process *process) {
    if (process->room.short_by && !process->status.notice[0] && !process->unseen) {
        char shortage[NOTICE_SIZE];
        limit_describe(process->box, process->room.short_by, shortage);
        snprintf(process->status.notice, NOTICE_SIZE, "before this command, %.400s", shortage);
    }
}

/* A box has no resolver, so a program that goes around the proxy, or has none to go to, fails at
 * its first lookup, and only its own words show that. These are glibc's, curl's and Node's. */
bool output_tells_of_lookup(output_edge *edge, cubby_text output) {
    static const char *const phrases[] = {"Name or service not known",
                                          "Temporary failure in name resolution",
                                          "Could not resolve host", "getaddrinfo E"};
    char seen[sizeof edge->bytes + WATCHED_OUTPUT_BYTES];
    size_t added = MIN(output.size, WATCHED_OUTPUT_BYTES);
    size_t size = added + edge->size;
    memcpy(seen, edge->bytes, edge->size);
    memcpy(seen + edge->size, output.data + output.size - added, added);
    for (size_t i = 0; i < CUBBY_COUNT(phrases); i++) {
        if (memmem(seen, size, phrases[i], strlen(phrases[i]))) {
            edge->size = 0;
            return true;
        }
    }
    edge->size = MIN(size, sizeof edge->bytes);
    memcpy(edge->bytes, seen + size - edge->size, edge->size);
    return false;
}

/* A miss is told only to a command that it seems to have hurt: any web page has some. */
void process_note_network_locked(process *process, bool failed) {
    if (process->status.limit) {
        return;
    }
    if (sandbox_denials_locked(process->sandbox, NULL) > process->denials) {
        sandbox_denials_locked(process->sandbox, process->status.notice);
    } else if (process->status.notice[0]) {
        return;
    } else if (sandbox_misses_locked(process->sandbox, NULL) > process->misses) {
        sandbox_misses_locked(process->sandbox,
                              failed || process->failed_lookup ? process->status.notice : NULL);
    } else if (process->failed_lookup) {
        snprintf(process->status.notice, NOTICE_SIZE, "%s",
                 proxy_policy_is_off(cubby_get(process->box->spec, "network"))
                     ? "no host can be reached: this box's network is off; --network, or the "
                       "client's own network setting, turns it on"
                     : "a box has no DNS: a program reaches a host only through the proxy that "
                       "HTTPS_PROXY names");
    }
}

void box_note_limit_locked(box *box, limit limit) {
    limit_describe(box, limit, box->last_error);
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        process_note_limit_locked(each, limit);
    }
}

/* A kill says more than a refused fork. With no command to tell, the next one is told. */
void box_note_kill_locked(box *box, limit limit) {
    bool is_heard = false;
    process *each;
    LIST_FOREACH(each, &box->processes, link) {
        if (each->status.end != PROCESS_RUNNING) {
            continue;
        }
        is_heard |= !each->background && !each->unseen;
        if (each->status.limit && strcmp(each->status.limit, "processes") == 0) {
            each->status.limit = NULL;
        }
    }
    box_note_limit_locked(box, limit);
    if (!is_heard) {
        char news[NOTICE_SIZE];
        snprintf(news, sizeof news, "while no command was running, %.400s", box->last_error);
        box_news_add_locked(box, news);
    }
}
