/* Which pages a process has written since it was forked: those that it alone maps and no file
 * backs. See proc_pid_pagemap(5). */
#pragma once

#include "daemon/os.h"
#include "schedules/base/memory.h"

struct page_run {
    remote_addr start, end;
};

typedef VEC(struct page_run) page_runs;

/* Appends the written pages of [start, end). `fd` is the process's pagemap. */
MUST_USE bool pagemap_find_written(int fd, remote_addr start, remote_addr end, page_runs *written,
                                   struct error *err);
/* The same, with those that it still shares with its parent or children. */
MUST_USE bool pagemap_find_private(int fd, remote_addr start, remote_addr end, page_runs *found,
                                   struct error *err);
/* Appends the pages that may be, without reading an entry for each. Needs Linux 6.7. */
MUST_USE bool pagemap_scan(int fd, remote_addr start, remote_addr end, page_runs *present,
                           struct error *err);
