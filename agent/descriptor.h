/* The descriptor table. Numbers are the kernel's own; the agent notes what each one is, logs its
 * use as a conflict, and keeps a journal by which rewind puts the table back. Only descriptors that
 * can be put back (files open for reading, the standard three) exist at the snapshot. */
#pragma once

#include "agent/sys.h"

enum descriptor_flag {
    FD_OPEN = 1 << 0,
    FD_STDOUT = 1 << 1,
    FD_STDERR = 1 << 2,
    FD_RANDOM = 1 << 3, /* /dev/urandom or /dev/random */
    FD_TIMER = 1 << 4,
    FD_CLASSIFIED = 1 << 5, /* the next two are known */
    FD_MAY_BLOCK = 1 << 6,
    FD_SOCKET = 1 << 7,
    FD_SIGNALS = 1 << 8,
    FD_THREAD_NAME = 1 << 9, /* a thread's comm file */
};

#define FD_OUTPUT (FD_STDOUT | FD_STDERR)

/* With the standard three, or with what descriptor_prepare_exec() left. */
void descriptor_init(bool after_exec);
void descriptor_prepare_exec(void);
/* In a new child, which has nothing to put back. */
void descriptor_forget_snapshot(void);
/* Duplicates, in any process, lead to one object. 0 if `fd` is not open. */
uint32_t descriptor_object(uint64_t fd);
/* One of this process's descriptors for `object`, or -1. */
int descriptor_find(uint32_t object);
/* A new child has copies of them all. */
void descriptor_note_fork(void);
void descriptor_close_all(void);
/* The same in a host that the process has moved out of, taking its signalfds and timers along. */
void descriptor_leave_behind(void);
/* The running thread uses `fd`, and may change the object behind it. False if it is the agent's. */
bool descriptor_use(uint64_t fd, bool changes);
/* The epoll set `set`, or with -1 the running thread's poll, waits for `fd`. Whatever makes that
 * ready then changes the set too, so the order of a loop's events is a conflict. */
void descriptor_watch(uint64_t fd, int set);
/* Says that `fd` is the same object as all others given this `key`. */
void descriptor_identify(uint64_t fd, uint64_t key);
uint32_t descriptor_object_of_key(uint64_t key);
/* A small number for a file, the same in every run. */
uint32_t descriptor_name_file(uint64_t device, uint64_t inode);
/* False only if it is known not to. */
bool descriptor_may_block(uint64_t fd);
uint32_t descriptor_flags(uint64_t fd);
bool descriptor_is_original(uint64_t fd);
/* The same with FD_CLASSIFIED, which may take a system call. */
uint32_t descriptor_classify(uint64_t fd);
/* Notes and returns the result of a call that makes a descriptor. */
long descriptor_opened(long fd, uint32_t flags);
/* The same for one more name of what `original` names. */
long descriptor_duplicated(long fd, uint64_t original);
/* Call before the descriptor's flags change. */
void descriptor_will_change(uint64_t fd);

void descriptor_note_snapshot(void);
void descriptor_reset_offsets(void);
void descriptor_rewind(void);

long on_close(struct call *call);
long on_close_range(struct call *call);
long on_dup(struct call *call);
long on_dup_to(struct call *call);
long on_pipe(struct call *call);
