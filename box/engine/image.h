/* Images: named root file systems for boxes. They work on the state folder alone, so any process
 * may add one while another owns the engine. An image is {id, name, size_bytes, created_at_ms},
 * and never changes. Any thread; the calls block. */
#ifndef BOX_ENGINE_IMAGE_H
#define BOX_ENGINE_IMAGE_H

#include "box/engine/state.h"

#include <cubby/wait.h>

#define IMAGE_COLLECTION "images"
#define MAX_IMAGES 100
#define MAX_IMAGE_BYTES ((int64_t)64 << 30)

/* Newest first. */
int image_list(int state_fd, cubby_value **images, cubby_error *error);

/* NAME and NAME:latest are the same image. */
int image_find(int state_fd, const char *name, cubby_value **image, cubby_error *error);

/* Opens its root. */
int image_root_open(int state_fd, const char *name, int *fd, cubby_error *error);

/* Fills the folder `root_fd`, as `owner`. */
typedef int image_filler(void *user, int root_fd, const account *owner, cubby_error *error);

/* On failure nothing has changed. */
int image_add(int state_fd, const char *name, const account *owner, image_filler *fill, void *user,
              cubby_value **image, cubby_error *error);

/* The caller has seen that no box or snapshot uses it. */
int image_remove(int state_fd, const cubby_value *image, cubby_error *error);

#endif
