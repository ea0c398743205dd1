/* LangBot's requests, checked, and the forms that its replies need. Pure functions. */
#ifndef BOX_DOORS_LANGBOT_WIRE_H
#define BOX_DOORS_LANGBOT_WIRE_H

#include <cubby/value.h>

#define WIRE_DOOR "langbot"
#define WIRE_BACKEND "cubby"
#define WIRE_WORKSPACE "/workspace"
#define WIRE_NAMESPACE_SIZE sizeof "ws-0123456789abcdef01234567"
#define WIRE_ID_SIZE 201

/* A LangBot Workspace, at one placement. */
typedef struct tenant {
    char name[WIRE_NAMESPACE_SIZE];
    int64_t generation;
} tenant;

int wire_tenant(const char *instance, const char *workspace, int64_t generation, tenant *named,
                cubby_error *error);
bool wire_is_namespace(const char *name);

/* A lease's id as LangBot's client puts it in the relay's path. */
int wire_session_id(const cubby_value *data, char id[WIRE_ID_SIZE], cubby_error *error);

/* A BoxSpec, or a BoxManagedProcessSpec, with the defaults of the fields that it lacks. */
int wire_box_spec(const cubby_value *data, cubby_value **spec, cubby_error *error);
int wire_process_spec(const cubby_value *data, cubby_value **spec, cubby_error *error);

/* The fields of a BoxSpec that last as long as its lease. */
cubby_value *wire_session_settings(const cubby_value *spec);

/* Trimmed output that takes at most `max_json_bytes` as JSON, with LangBot's note if it is less
 * than the `written` bytes. */
cubby_value *wire_output(cubby_text kept, uint64_t written, size_t max_json_bytes);

/* Puts before an error's message the name of the exception that the client should raise, unless
 * it has one. Returns its code. */
int wire_name_error(cubby_error *error);

#endif
