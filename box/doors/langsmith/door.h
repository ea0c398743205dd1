/* The door for LangSmith's sandbox clients. */
#ifndef BOX_DOORS_LANGSMITH_DOOR_H
#define BOX_DOORS_LANGSMITH_DOOR_H

#include "box/service/door.h"

extern const door langsmith_door;

#endif
