/* Thread ids as text, in the form that thread_id.h describes. */
#pragma once

#include <stdbool.h>

#include "schedules/thread_id.h"

struct thread_name {
    char text[128];
};

struct thread_name thread_name_of(thread_id thread);
bool thread_name_parse(const char *text, thread_id *thread);
