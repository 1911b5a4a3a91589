/* All that the daemon sees of the agent: its entry points and the memory that the two share.
 *
 * The two take turns. The agent asks for something by filling in `request` and executing the int3
 * at rf_entries.request; the daemon answers while it is stopped. The target can overwrite any of
 * this, so the daemon copies a value out and checks its bounds before it uses it. */
#pragma once

#include <stddef.h>
#include <stdint.h>

#include "agent/layout.h"

#define RF_ABI_VERSION 1

#define RF_MAX_SITES (1 << 21)
#define RF_MAX_BLOCKS (1 << 21)
#define RF_MAX_LOOKUP (1 << 22)
#define RF_MAX_BATCH 512
#define RF_MAX_SLOWDOWNS 8192 /* in a batch */
#define RF_MAX_LISTED 4096    /* checked sites in a batch; yield sites; marks */
#define RF_MAX_WALK_HOLDS 4096
#define RF_MAX_WALK_DATA (1 << 17)
#define RF_MAX_CHOICES (1 << 18)
#define RF_MAX_EVENTS (1 << 21)
#define RF_MAX_THREADS 16384 /* alive at once */
#define RF_MAX_DIRTY (1 << 22)
#define RF_MAX_OUTPUT (1 << 30)
#define RF_OUTPUT_TAIL (1 << 16)
#define RF_MAX_SEGMENTS 64
#define RF_MAX_PROCESSES 1024 /* at once */

/* Above the kernel's largest pid, so that a virtual id never names a real process. */
#define RF_FIRST_TID 4200000

/* The first bytes of the agent's image. */
struct rf_entries {
    uint64_t version;
    uint64_t start;   /* where a freshly exec'd process goes */
    uint64_t enter;   /* relocated code jumps here with rf_slots.site and .resume set */
    uint64_t lookup;  /* jumps to the relocated form of %rcx, restoring it from its slot */
    uint64_t jump;    /* the same, to %rcx itself */
    uint64_t gate;    /* just past the one `syscall` that seccomp lets through */
    uint64_t request; /* just past the int3 */
    uint64_t copy;    /* a fault from here up to copy_failed resumes at copy_failed */
    uint64_t copy_failed;
    uint64_t paused; /* just past the int3 on the way to rf_debug.going_to */
};

/* In the order of their encoding. */
enum rf_register {
    RF_RAX,
    RF_RCX,
    RF_RDX,
    RF_RBX,
    RF_RSP,
    RF_RBP,
    RF_RSI,
    RF_RDI,
    RF_R8,
    RF_R9,
    RF_R10,
    RF_R11,
    RF_R12,
    RF_R13,
    RF_R14,
    RF_R15,
    RF_NO_REGISTER,
};

struct rf_regs {
    uint64_t r[RF_NO_REGISTER];
    uint64_t rip; /* always an address in the original code */
    uint64_t flags;
};

/* What relocated code keeps where it has no register to spare. */
struct rf_slots {
    uint64_t rcx, scratch, target;
    uint32_t site;
    uint32_t resume; /* where to go on, as an offset in the cache; 0 to look it up */
    uint32_t
        caller; /* the low half of the address of the last call made by the program's own code */
    uint32_t unused;
    uint64_t lookup_mask; /* (entries - 1) * sizeof(struct rf_lookup) */
};

/* Open addressing with linear probing from rf_lookup_start(). A plain address leads to its
 * relocated block; with RF_LOOKUP_PATCHED, to the copy of an instruction that a patch covers. */
struct rf_lookup {
    uint64_t key, target;
};

#define RF_LOOKUP_PATCHED ((uint64_t)1 << 63)

/* A byte offset, before masking. entry.S computes the same. */
static inline uint64_t rf_lookup_start(uint64_t key)
{
    return (key * 0x61c88647) >> 20;
}

enum rf_site_kind {
    RF_SITE_PLAIN, /* no access: a loop's branch, or any instruction that a schedule names */
    RF_SITE_ACCESS,
    RF_SITE_STRING, /* movs, stos and the like: `access` is for %rdi, and %rsi may be read */
    RF_SITE_PAUSE,
    RF_SITE_FENCE,
    /* The agent does the work of those below, so they enter it on every arrival. */
    RF_SITE_SYSCALL,
    RF_SITE_RDTSC,
    RF_SITE_RDTSCP,
    RF_SITE_RDRAND, /* into register `base` */
    RF_SITE_MALLOC,
    RF_SITE_FREE,
    RF_SITE_CALLOC,
    RF_SITE_REALLOC,
    RF_SITE_MEMALIGN,
    RF_SITE_POSIX_MEMALIGN,
    RF_SITE_USABLE_SIZE,
};

enum rf_access {
    RF_READ = 1,
    RF_WRITE = 2,
    RF_LOCKED = 4,
};

enum rf_site_flag {
    RF_SITE_FS = 1,
    RF_SITE_ADDRESS32 = 2,
    RF_SITE_OVERREADS = 4, /* may rightly read past an object, as vector string functions do */
    RF_SITE_REPEATS = 8,
    RF_SITE_READS_RSI = 16,
    RF_SITE_IN_RUNTIME = 64, /* in libc or the like */
    RF_SITE_SHARED = 32,     /* known to conflict, so recorded for longer before sampling begins */
};

/* What is special about a site in Go code. */
enum rf_go_flag {
    RF_GO_CODE = 1,      /* %r14 is the running goroutine */
    RF_GO_MACHINERY = 2, /* the scheduler, allocator or collector: accesses are not logged */
    RF_GO_SPAWNS = 4,    /* stores to a new goroutine, which is in register `base` */
    RF_GO_LOCKS = 8,     /* takes or gives back a lock: a channel's, or one of the runtime's own */
};

/* Site 0 stands for an instruction that has no site of its own. */
struct rf_site {
    uint64_t address;
    int64_t displacement;
    uint32_t step; /* cache offset of code that executes just this and enters as PASSED, or 0 */
    uint16_t size;
    uint16_t operands; /* the registers whose values it stores or compares */
    uint8_t kind, access, flags, length, base, index, scale;
    uint8_t go; /* enum rf_go_flag */
};

struct rf_point {
    uint64_t thread; /* 0: any */
    uint64_t arrival;
    uint32_t site;
    uint32_t unused;
};

enum rf_until { RF_UNTIL_IDLE, RF_UNTIL_PASSES, RF_UNTIL_ARRIVES, RF_UNTIL_STOPS };

struct rf_slowdown {
    struct rf_point at, other, buffered;
    uint64_t limit_ns;
    uint32_t until;
    uint32_t unused;
};

struct rf_yield {
    uint64_t period, tick_ns;
    uint32_t site;
    uint32_t unused;
};

enum rf_plan_flag {
    RF_PLAN_RELOCATED = 1, /* execute from the cache */
    RF_PLAN_RECORD = 2,    /* and log events, check every access, look for loops that must yield */
    RF_PLAN_MARKS = 4,     /* stop with RF_ASK_MARK at rf_shared.marks */
    RF_PLAN_SURVIVES =
        16,           /* a child that crashes is listed in rf_shared.deaths, and the run goes on */
    RF_PLAN_LAST = 8, /* end the batch here */
};

/* How a walk chooses, once its prefix is used up. */
enum rf_walk_kind {
    RF_WALK_NONE,
    RF_WALK_STAY,   /* never preempts */
    RF_WALK_RANDOM, /* preempts once in `parameter` steps */
    RF_WALK_POS,
    RF_WALK_PCT,     /* with `parameter` changes of priority among `length` steps */
    RF_WALK_TURNS,   /* needs no step sites, but a recording run: see chooser.c */
    RF_WALK_UNIFORM, /* over the accesses to `address`; the data is pairs of thread id and count */
};

/* A run whose slowdowns the agent makes up as it goes, at rf_shared.steps. */
struct rf_walk {
    uint64_t seed, limit_ns, address;
    uint32_t kind, parameter;
    uint32_t length;    /* the steps that it is expected to take */
    uint32_t max_steps; /* after which the base policy takes over */
    uint32_t first_data,
        data; /* in rf_shared.walk_data: unless said otherwise, the threads to choose first */
    uint32_t logs_choices;
    uint32_t steps; /* how many of rf_shared.steps it switches at */
};

struct rf_choice {
    uint64_t state;   /* a hash of the shared words and of each thread's next step */
    uint64_t enabled; /* by thread index; none from 64 on */
    uint8_t chosen;
    uint8_t stays; /* the choice that is no preemption, or RF_ANY_CHOICE */
    uint8_t unused[6];
};

#define RF_ANY_CHOICE 0xff

struct rf_plan {
    uint32_t flags;
    uint32_t first_slowdown, slowdowns;
    uint32_t first_checked, checked;
    uint32_t unused;
    struct rf_walk walk;
};

enum rf_end {
    RF_END_EXIT,   /* rf_ending.code is the status */
    RF_END_SIGNAL, /* code is the signal; address and detail (si_code) if it is a fault */
    RF_END_HEAP,   /* code is an rf_misuse */
    RF_END_CLIENT, /* code is its status, as a shell gives it */
    RF_END_DEADLOCK,
    RF_END_HANG,
    RF_END_STOPPED,     /* by rf_shared.stop */
    RF_END_MUST_YIELD,  /* rf_shared.wanted names yield sites without which the run cannot go on */
    RF_END_UNSUPPORTED, /* code is an rf_refusal; detail is the system call */
    RF_END_COUNT,
};

enum rf_misuse { RF_USE_AFTER_FREE, RF_DOUBLE_FREE, RF_INVALID_FREE, RF_OVERFLOW };

enum rf_refusal {
    RF_NO_ROW,
    RF_CANNOT_COPY_UP, /* the overlay cannot take a file of another user or group */
    RF_NEEDS_OVERLAY,  /* the run is to start again inside one */
    RF_ODD_CLONE,
    RF_NEVER_LISTENS,
    RF_TOO_MANY_PROCESSES,
    RF_WAITS_OUTSIDE,
    RF_TOO_MANY_THREADS,
    RF_TOO_MANY_MAPPINGS,
    RF_WATCHES_PROCESS,
    RF_NO_ROOM, /* for another timer, pending signal or the like */
    RF_TOO_MUCH_OUTPUT
};

enum rf_result_flag {
    RF_RAN_CONCURRENTLY = 1,
    RF_WROTE_SCRATCH = 2,  /* changed something under $TMPDIR or an overlay */
    RF_WROTE_OUTSIDE = 4,  /* changed another file, or bound an address */
    RF_SPOILED = 8,        /* the process cannot be rewound */
    RF_NEW_CODE = 16,      /* set by the daemon: a one-shot breakpoint was hit */
    RF_REFUSED_HOST = 256, /* it tried to reach another host */
    RF_WALK_CUT = 128,     /* it reached max_steps, or had a thread that its choices cannot name */
    RF_SPOILED_TEMPLATE = 64,     /* nor can the template be forked again */
    RF_CROSSED_MOUNTS = 4096,     /* a rename or link failed, perhaps only because of the overlay */
    RF_RAN_OWN_PROGRAM = 1 << 15, /* one that is neither a tool nor the client */
    RF_SAMPLED_TOOL = 1 << 14,    /* RF_SAMPLED, for the tools */
    RF_RAN_FOREIGN = 1 << 13,     /* a program that was to be perturbed could not be */
    RF_SAMPLED = 32,              /* not every access was logged */
};

struct rf_result {
    uint64_t trace; /* a hash of the switches, system calls and output */
    uint64_t now_ns, stall_ns;
    uint64_t longest_wait_ns; /* the furthest deadline that was ever set */
    uint64_t work;            /* agent entries and counted arrivals: a repeatable measure of cost */
    uint32_t end, flags;
    uint32_t threads;
    uint32_t first_choice, choices; /* in rf_bulk.choices */
    uint32_t steps;
    uint16_t holds_begun, holds_met; /* met: ended by their condition */
};

/* More about the last run of a batch. */
struct rf_ending {
    uint64_t address, size;
    uint64_t object, object_size; /* the heap object concerned */
    uint32_t code, detail;
    uint32_t site;   /* where the failing thread is, if that is a site */
    uint32_t access; /* enum rf_access */
    uint32_t threads;
    uint32_t in_child; /* the failing thread is not in the first process */
};

enum rf_state { RF_RUNNING, RF_READY, RF_HELD, RF_PARKED, RF_SPINNING };

enum rf_wait {
    RF_WAIT_FUTEX,
    RF_WAIT_SLEEP,
    RF_WAIT_SIGNAL,
    RF_WAIT_DESCRIPTOR,
    RF_WAIT_FILE_LOCK,
    RF_WAIT_CHILD
};

/* rf_bulk.threads[0] is the one that was running. */
struct rf_thread {
    struct rf_regs regs;
    uint64_t id;
    uint64_t waits_on; /* a futex word's address, or a descriptor */
    uint64_t blocker;  /* the id of the thread that owns that lock or is being joined, or 0 */
    uint32_t state, wait;
    uint32_t timed, joins;
    uint32_t real_pid;
    uint32_t pid, tid; /* as the target sees them */
    uint32_t unused;
    uint64_t fs_base;
    /* The agent's own copy of `regs`, and an XSAVE area that is current at a debugger's stop. */
    uint64_t regs_at, vectors_at;
    char name[16];
};

enum rf_event_kind {
    RF_EVENT_ACCESS,
    RF_EVENT_ALLOCATE,
    RF_EVENT_FREE,   /* also munmap */
    RF_EVENT_CREATE, /* address: the child's id; size: its index; before: a hash of its entry */
    RF_EVENT_END,    /* address: the word that is cleared for a joiner */
    RF_EVENT_EXIT,   /* of the process; size: the other threads still alive */
    RF_EVENT_PARK,   /* address: what it waits on */
    RF_EVENT_FENCE,
    RF_EVENT_HELD, /* size: the slowdown's index; address, access, before: any access put off, and
                      its size */
    RF_EVENT_RELEASED, /* size: the slowdown's index */
    RF_EVENT_SPAWN,    /* address: a goroutine that is being made */
    RF_EVENT_ADOPT, /* address: the goroutine that this thread now runs; size: 1 if a system one */
    RF_EVENT_COUNT,
};

/* Locations that are not memory. Each is 8 bytes wide. */
#define RF_PLACE_DESCRIPTOR ((uint64_t)0x81 << 56) /* + 8 * number */
#define RF_PLACE_OBJECT ((uint64_t)0x82 << 56)     /* the file, pipe or socket behind it */
#define RF_PLACE_PATH ((uint64_t)0x83 << 56)
#define RF_PLACE_SIGNAL ((uint64_t)0x84 << 56)
#define RF_PLACE_SHARED ((uint64_t)0x85 << 56) /* + a hash of the object << 36, + the offset */
/* Private memory is told apart by these bits, which are 0 for the first process. */
#define RF_PLACE_SPACE_SHIFT 47
#define RF_PLACE_SPACES 512
#define RF_PLACE_KIND(address) ((address) & (uint64_t)0xff << 56)

struct rf_event {
    uint64_t address;
    uint32_t size;
    uint32_t site, arrival, caller;
    uint32_t before, after; /* the low half of the value in memory */
    uint32_t thread;        /* in order of creation */
    uint8_t kind, access;
    uint8_t in_handler;
    uint8_t own_stack : 1, in_tool : 1;
};

struct rf_dirty {
    uint64_t address;
    uint32_t pages;
    uint32_t pristine; /* 1 + the index of the first page at RF_PRISTINE; 0 for zeros */
};

enum rf_ask {
    RF_ASK_STARTED,  /* the modules are in place, and have not run yet */
    RF_ASK_FORK,     /* the template is ready; continuing it forks a runner */
    RF_ASK_BATCH,    /* `finished` runs are done, and the last has not been rewound yet */
    RF_ASK_DIRTY,    /* rebuild rf_bulk.dirty */
    RF_ASK_RELOCATE, /* arg 0: an address. Answer: where to go */
    RF_ASK_PLACE,    /* args: a descriptor or -1, a size. Answer: where that module goes, or 0 */
    RF_ASK_CLIENT,   /* launch it, to join the run */
    RF_ASK_REAP,     /* end every process but the runner */
    RF_ASK_MAPPED,   /* code was mapped. Args: address, descriptor, file offset */
    RF_ASK_UNMAPPED, /* args: address, length */
    RF_ASK_DIGEST,   /* answer: a hash of the target's writable memory */
    RF_ASK_MARK,     /* arg 0: the mark's index; rf_bulk.threads[0] is there */
    RF_ASK_DEBUG,    /* args: an rf_debug_event and its detail; all threads are described */
    RF_ASK_OUTPUT,   /* for a debugger. Args: the address and length of what is being written */
    RF_ASK_BROKEN,   /* args: an rf_breakage and an errno */
};

enum rf_breakage { RF_BROKEN_LAYOUT, RF_BROKEN_FORK, RF_BROKEN_PROCESSOR };

struct rf_request {
    uint64_t ask, args[3], answer;
};

/* A mapping that exec made. */
struct rf_segment {
    uint64_t start, end, move_to;
};

#define RF_MAX_COVERED 2
#define RF_COVERED_PATH 1024

enum rf_overlay {
    RF_OVERLAY_NONE,
    RF_OVERLAY_ON_DEMAND, /* rf_files.covered is what one would cover */
    RF_OVERLAY_IN_USE,
};

/* Like rf_setting, the same for every process. */
struct rf_files {
    uint64_t overlay; /* enum rf_overlay */
    char covered[RF_MAX_COVERED][RF_COVERED_PATH];
};

/* Written before the agent starts in a process. */
struct rf_launch {
    uint64_t kernel_sp, entry;
    uint64_t program_start, program_end, loader_start, loader_end;
    uint64_t program_shift, loader_shift; /* added to what the auxiliary vector says */
    uint64_t low_mirror, low_mirror_size; /* for a program at a fixed address, or 0 */
    uint32_t joins;                       /* the run is under way */
    uint32_t is_perturbed;                /* by --only */
    uint32_t is_tool;    /* one of the system's programs, such as a shell or make */
    uint32_t is_foreign; /* another program has its fixed addresses in the tables */
    uint32_t segments;
    struct rf_segment segment[RF_MAX_SEGMENTS];
};

/* The same for every process of every run. */
struct rf_setting {
    uint64_t seed, tick_ns, epoch_s;
    uint32_t has_client, reaches_hosts;
    uint32_t cpus;
    uint32_t forks;       /* take a template; otherwise there is just one run */
    uint32_t output_size; /* of each stream's ring: a power of two */
    uint8_t ok_exit[256];
    char scratch_path[256];
};

struct rf_fault {
    uint64_t address;
    uint32_t signal, code;
};

enum rf_debug_event {
    RF_DEBUG_ENTERED,  /* by RF_ENTER_DEBUG */
    RF_DEBUG_GOING_ON, /* the agent has finished an instruction, and other threads may run next */
    RF_DEBUG_HELD,     /* detail: the slowdown's index */
    RF_DEBUG_RELEASED,
};

#define RF_PAUSE_ALL UINT64_MAX

/* What a debugger asks for. None of it changes the course of a run. */
struct rf_debug {
    /* The id of the thread, if any, that stops as RF_DEBUG_GOING_ON and on leaving the agent. */
    uint64_t pauses;
    uint64_t going_to, leaver; /* at rf_entries.paused; a thread's id */
    uint32_t threads;          /* in rf_bulk.threads */
    uint8_t is_on, tells_output, stops_at_holds;
};

struct rf_shared {
    struct rf_slots slots;
    struct rf_debug debug;
    struct rf_request request;
    struct rf_fault fault;
    uint64_t time_limit_ns;
    uint64_t output_bytes[2]; /* standard output, standard error */
    uint32_t stop;            /* asks a run in relocated code to end now */
    uint32_t site_count, yield_count, mark_count, wanted_count, event_count, dirty_count;
    uint32_t death_count, retired_count;
    uint32_t choice_count, walked_count;
    uint32_t finished; /* runs of the batch */
    struct rf_ending ending;
    struct rf_setting setting;
    struct rf_launch launch;
    _Alignas(RF_PAGE) struct rf_lookup lookup[RF_MAX_LOOKUP];
    /* Arrivals left before a site's probe enters the agent. */
    uint32_t countdown[RF_MAX_SITES];
    uint8_t block_seen[RF_MAX_BLOCKS];
    struct rf_site sites[RF_MAX_SITES];
    struct rf_plan plans[RF_MAX_BATCH];
    struct rf_result results[RF_MAX_BATCH];
    struct rf_slowdown slowdowns[RF_MAX_SLOWDOWNS];
    uint32_t checked[RF_MAX_LISTED];
    struct rf_yield yields[RF_MAX_LISTED], wanted[RF_MAX_LISTED];
    struct rf_point marks[RF_MAX_LISTED];
    uint32_t steps[RF_MAX_LISTED];
    uint64_t deaths[RF_MAX_LISTED];  /* threads whose crash is no failure */
    uint32_t retired[RF_MAX_LISTED]; /* real processes that are done, for the daemon to end */
    uint64_t walk_data[RF_MAX_WALK_DATA];
    struct rf_slowdown walked[RF_MAX_WALK_HOLDS]; /* what the last walk came to */
    struct rf_files files;
};

struct rf_bulk {
    struct rf_thread threads[RF_MAX_THREADS];
    struct rf_event events[RF_MAX_EVENTS];
    struct rf_choice choices[RF_MAX_CHOICES];
    struct rf_dirty dirty[RF_MAX_DIRTY];
    uint8_t output[2][RF_MAX_OUTPUT];
};

_Static_assert(sizeof(struct rf_site) == 32 && sizeof(struct rf_event) == 40,
               "layout changed: bump RF_ABI_VERSION");
_Static_assert(offsetof(struct rf_slots, scratch) == RF_SLOT_SCRATCH &&
                   offsetof(struct rf_slots, target) == RF_SLOT_TARGET &&
                   offsetof(struct rf_slots, site) == RF_SLOT_SITE &&
                   offsetof(struct rf_slots, resume) == RF_SLOT_RESUME &&
                   offsetof(struct rf_slots, caller) == RF_SLOT_CALLER &&
                   offsetof(struct rf_slots, lookup_mask) == RF_SLOT_LOOKUP_MASK &&
                   offsetof(struct rf_shared, lookup) == RF_SHARED_LOOKUP,
               "layout.h is out of date");
_Static_assert(sizeof(struct rf_shared) <= RF_CACHE - RF_SHARED, "overlaps the cache");
_Static_assert(sizeof(struct rf_bulk) <= RF_PRISTINE - RF_BULK, "overlaps the pristine pages");

/* How a system call is treated: the second column of syscalls.def. */
enum rf_call_flag {
    SC_PASS = 1 << 0,     /* goes straight to the kernel, and adds no tick */
    SC_SNAPSHOT = 1 << 1, /* makes state that cannot be put back, so the snapshot comes first */
    SC_SPOILS = 1 << 2,   /* changes the process in a way that rewind does not undo */
    SC_IDLE = 1 << 3,     /* a loop of these is waiting, not working */
    SC_FD = 1 << 4,       /* the first argument is a descriptor */
    SC_NEW_FD = 1 << 5,   /* returns one */
    SC_PATH0 = 1 << 6,    /* this argument is a path */
    SC_PATH1 = 1 << 7,
    SC_PATH2 = 1 << 8,
    SC_PATH3 = 1 << 9,
    SC_CHANGES = 1 << 10, /* changes what its paths or its descriptor name */
    SC_PID = 1 << 11,     /* the first argument is a process or thread id */
    SC_CLOCK = 1 << 12,   /* reads a clock */
};
