/* One grading: a copy of the work runs in a new box, and the grader, in the referee's, reaches
 * only its port. */
#ifndef BOX_EPISODE_GRADING_H
#define BOX_EPISODE_GRADING_H

#include "box/episode/referee.h"

typedef struct verdict {
    double score;          /* From 0 to 1. */
    cubby_value *feedback; /* A string. */
    cubby_value *survey;   /* Of the copy that was graded. */
} verdict;

#define AUTO_VERDICT CUBBY_CLEANUP(verdict_clear)
void verdict_clear(verdict *self);

/* Grades the folder `work_fd` with a grader that has just been started. The caller has a turn in
 * the pool. Work that does not run gets a verdict; a failure means that nothing was learned. */
int grading_run(program_run *grader, int work_fd, cubby_wait wait, verdict *given,
                cubby_error *error);

#endif
