/* A stopped run as a debugger should see it, whichever engine runs it: the program's own threads,
 * registers and code, with nothing of racefuzz in them. It lasts until the run goes on. */
#pragma once

#include <elf.h>

#include "daemon/binary/image.h"
#include "daemon/campaign/diagnose.h"
#include "daemon/debug/registers.h"
#include "daemon/trace/tracee.h"
#include "schedules/thread_id.h"

struct view_module {
    struct image *image;
    uint64_t bias;
};

struct view_process {
    struct tracee *tracee;
    bool is_asleep;                  /* in the agent, and not stopped for its tracer */
    VEC(struct view_module) modules; /* the program first */
    remote_addr first_sp;            /* 0 if it runs on the stack that the kernel made */
};

struct view_thread {
    uint32_t number, process_number; /* the ids that the program sees */
    thread_id id;
    size_t process;
    size_t source; /* for `describe` */
    char name[17];
    struct user_regs_struct general;
    const uint8_t *vectors;   /* REGISTERS_NATIVE_SIZE bytes */
    bool is_stand_in;         /* `general` is from an earlier stop */
    struct registers *edited; /* or NULL */
};

struct view {
    const struct image *program; /* the one that gdb has open */
    VEC(struct view_process) processes;
    VEC(struct view_thread) threads;
    /* A thread's state in words, for the caller to free. */
    char *(*describe)(void *context, const struct view_thread *thread);
    void *context;
};

/* Why a run is stopped, and in which thread. */
struct view_stop {
    uint32_t thread;
    siginfo_t signal; /* si_signo may be 0 */
    bool is_breakpoint, is_watchpoint;
    enum packet_point point; /* these two for a watchpoint */
    remote_addr address;
};

/* Drops the processes and threads. */
void view_clear(struct view *view);
void view_free(struct view *view);

/* In the failure's first thread, or failing that in the view's. */
struct view_stop view_stop_at_failure(const struct view *view, const struct failure *failure,
                                      bool by_signal);

/* NULL if there is none. */
struct view_thread *view_find(const struct view *view, uint64_t number);
void view_registers(const struct view_thread *thread, struct registers *registers);
/* Makes `edited`, if it is not there yet. */
struct registers *view_edit(struct view_thread *thread);
void view_drop_edits(struct view_thread *thread);

/* Returns how many bytes could be read. */
size_t view_read(const struct view_process *process, remote_addr from, void *to, size_t len);
/* Whether any of these bytes is a module's code. */
bool view_is_code(const struct view_process *process, remote_addr start, size_t len);
bool view_has_module_at(const struct view_process *process, remote_addr address);
/* NULL if the module has none of this type. */
const Elf64_Phdr *view_program_header(const struct view_module *module, uint32_t type);

#define VIEW_MAX_AUXILIARY 64

struct view_auxiliary {
    Elf64_auxv_t items[VIEW_MAX_AUXILIARY];
    size_t count; /* with AT_NULL; 0 if it cannot be read */
};

struct view_auxiliary view_auxiliary(const struct view_process *process);
/* 0 if there is no such entry. */
uint64_t view_auxiliary_value(const struct view_process *process, uint64_t type);
