/* A probe's process ends as soon as it returns, so probes release nothing. */
#include "daemon/cli/probe.h"

#include <cpuid.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/wait.h>

#include "daemon/campaign/workspace.h"
#include "daemon/os.h"
#include "daemon/profile/kernel_sampler.h"
#include "daemon/trace/pagemap.h"
#include "schedules/base/memory.h"

#define PAGE ((size_t)4096)
#define PROBE_TIMEOUT_S 5
#define SAMPLE_WAIT_NS 100000000
#define RESERVATION ((size_t)1 << 40)
#define OVERCOMMIT_NEVER '2'
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56) /* proc_pid_pagemap(5) */

/* The one character of a one-digit kernel setting, or 0. */
static char read_setting(const char *path)
{
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    char digit = 0;
    if (fd < 0 || read(fd, &digit, 1) != 1)
        return 0;
    return digit;
}

static char *map_private(size_t size, int protection)
{
    void *at = mmap(NULL, size, protection, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return at == MAP_FAILED ? NULL : at;
}

/* A child that waits, and dies with its parent. */
static bool start_child(pid_t *child, struct error *err)
{
    pid_t parent = getpid();
    *child = fork();
    if (*child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        while (getppid() == parent)
            pause();
        _exit(0);
    }
    return *child > 0 || fail_errno(err, "fork");
}

/* Reaped here, because the first process of a container often reaps nothing. */
static void end_child(const pid_t *child)
{
    if (*child > 0 && kill(*child, SIGKILL) == 0)
        waitpid(*child, NULL, __WALL);
}

static bool start_traced_child(pid_t *child, struct error *err)
{
    if (!start_child(child, err))
        return false;
    if (ptrace(PTRACE_SEIZE, *child, 0, PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP) < 0) {
        error_set_errno(err, "PTRACE_SEIZE");
        char scope = read_setting("/proc/sys/kernel/yama/ptrace_scope");
        return scope >= '2' ? fail_while(err, "Yama's ptrace_scope is %c", scope) : false;
    }
    if (ptrace(PTRACE_INTERRUPT, *child, 0, 0) < 0 || waitpid(*child, NULL, __WALL) < 0)
        return fail_errno(err, "stopping a traced child");
    return true;
}

static bool try_ptrace(struct error *err)
{
    AUTO(end_child) pid_t child = 0;
    return start_traced_child(&child, err);
}

static bool try_seccomp(struct error *err)
{
    struct sock_filter refuse_getppid[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_getppid, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EDOM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = { COUNT_OF(refuse_getppid), refuse_getppid };
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0 ||
        syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, 0, &program) < 0)
        return fail_errno(err, "installing a filter");
    return (syscall(SYS_getppid) < 0 && errno == EDOM) || fail(err, "a filter has no effect");
}

static bool try_memfd(struct error *err)
{
    const uint8_t ret = 0xc3;
    int fd = memfd_create("racefuzz-probe", MFD_CLOEXEC);
    if (fd < 0 || write(fd, &ret, sizeof ret) < 0)
        return fail_errno(err, "memfd_create");
    void *code = mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_SHARED, fd, 0);
    if (code == MAP_FAILED)
        return fail_errno(err, "mapping a memfd as executable");
    ((void (*)(void))code)();
    return true;
}

static bool try_proc_mem(struct error *err)
{
    char *code = map_private(PAGE, PROT_READ | PROT_EXEC), seen = 0;
    if (!code)
        return fail_errno(err, "mmap");
    AUTO(end_child) pid_t child = 0;
    if (!start_traced_child(&child, err))
        return false;
    AUTO_FREE char *path = must_format("/proc/%d/mem", child);
    int fd = open(path, O_RDWR | O_CLOEXEC);
    if (fd < 0 || pwrite(fd, "x", 1, (off_t)code) < 0 || pread(fd, &seen, 1, (off_t)code) < 0)
        return fail_errno(err, "writing to a read-only page through /proc/PID/mem");
    return seen == 'x' || fail(err, "a write through /proc/PID/mem has no effect");
}

static bool try_vm_readv(struct error *err)
{
    char original = 'x', copy = 0;
    AUTO(end_child) pid_t child = 0;
    if (!start_child(&child, err))
        return false;
    struct iovec local = { &copy, 1 }, remote = { &original, 1 };
    if (process_vm_readv(child, &local, 1, &remote, 1, 0) < 0)
        return fail_errno(err, "process_vm_readv");
    return copy == original || fail(err, "process_vm_readv reads the wrong bytes");
}

static bool try_exclusive_bit(struct error *err)
{
    volatile char *pages = map_private(2 * PAGE, PROT_READ | PROT_WRITE);
    if (!pages)
        return fail_errno(err, "mmap");
    pages[0] = pages[PAGE] = 1;
    AUTO(end_child) pid_t child = 0;
    if (!start_child(&child, err))
        return false;
    pages[PAGE] = 2; /* only the first page is still shared with the child */
    uint64_t entries[2] = { 0 };
    off_t offset = (off_t)((uintptr_t)pages / PAGE * sizeof entries[0]);
    int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    if (fd < 0 || pread(fd, entries, sizeof entries, offset) < 0)
        return fail_errno(err, "reading /proc/self/pagemap");
    if ((entries[0] & PAGEMAP_EXCLUSIVE) || !(entries[1] & PAGEMAP_EXCLUSIVE))
        return fail(err, "pagemap does not tell written pages from shared ones");
    return true;
}

static bool try_pagemap_scan(struct error *err)
{
    volatile char *page = map_private(PAGE, PROT_READ | PROT_WRITE);
    if (!page)
        return fail_errno(err, "mmap");
    page[0] = 1;
    AUTO_VEC page_runs present = { 0 };
    AUTO_CLOSE int fd = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
    return pagemap_scan(fd, (uintptr_t)page, (uintptr_t)page + PAGE, &present, err) &&
           (present.len == 1 || fail(err, "PAGEMAP_SCAN misses a written page"));
}

/* Fails by SIGILL. */
static bool try_fsgsbase(struct error *err)
{
    (void)err;
    __asm__ volatile("rdfsbase %%rax; wrfsbase %%rax" ::: "rax");
    return true;
}

static bool try_xsave(struct error *err)
{
    unsigned eax, ebx, ecx = 0, edx;
    if (!__get_cpuid(1, &eax, &ebx, &ecx, &edx) || !(ecx & bit_OSXSAVE))
        return fail(err, "the CPU lacks XSAVE, or the kernel has turned it off");
    _Alignas(64) char area[1024] = { 0 };
    const unsigned x87_and_sse = 3;
    __asm__ volatile("xsave %0" : "+m"(area) : "a"(x87_and_sse), "d"(0));
    return true;
}

static void exit_successfully(int number)
{
    (void)number;
    _exit(0);
}

static bool try_trapping_rdtsc(struct error *err)
{
    signal(SIGSEGV, exit_successfully);
    if (prctl(PR_SET_TSC, PR_TSC_SIGSEGV) < 0)
        return fail_errno(err, "PR_SET_TSC");
    __asm__ volatile("rdtsc" ::: "rax", "rdx");
    return fail(err, "rdtsc does not trap");
}

static bool is_limited(int resource)
{
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY;
}

static bool overcommit_is_off(void)
{
    return read_setting("/proc/sys/vm/overcommit_memory") == OVERCOMMIT_NEVER;
}

/* One mapping fails for either of two causes; this probe and the next each own up to one. */
static bool try_address_space(struct error *err)
{
    if (map_private(RESERVATION, PROT_READ | PROT_WRITE))
        return true;
    if (is_limited(RLIMIT_AS))
        return fail(err, "ulimit -v forbids reserving 1 TiB");
    if (is_limited(RLIMIT_DATA))
        return fail(err, "ulimit -d forbids reserving 1 TiB");
    return overcommit_is_off() || fail(err, "1 TiB of address space cannot be reserved");
}

static bool try_overcommit(struct error *err)
{
    return map_private(RESERVATION, PROT_READ | PROT_WRITE) || !overcommit_is_off() ||
           fail(err, "vm.overcommit_memory is 2, so reserved addresses count as memory in use");
}

static bool try_overlay(struct error *err)
{
    const struct target target = { .directory = "." };
    atomic_bool writes_files = true;
    const struct subject subject = { .target = &target, .writes_files = &writes_files };
    struct workspace workspace;
    if (!workspace_create(&workspace, &subject, err))
        return false;
    const struct overlay *overlay = workspace.overlay;
    error_set(err, "%s", overlay ? overlay_gap(overlay) : workspace.why_no_overlay.text);
    workspace_remove(&workspace);
    return !*err->text;
}

static bool try_cpu_timer(struct error *err)
{
    struct sigevent event = { .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGPROF };
    timer_t timer;
    signal(SIGPROF, exit_successfully);
    if (timer_create(CLOCK_THREAD_CPUTIME_ID, &event, &timer) < 0 ||
        timer_settime(timer, 0, &(struct itimerspec){ .it_value.tv_nsec = 1 }, NULL) < 0)
        return fail_errno(err, "making a timer on a thread's processor time");
    for (uint64_t began_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
         os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns < SAMPLE_WAIT_NS;)
        continue;
    return fail(err, "a timer on a thread's processor time does not go off");
}

static void note_own_sample(void *seen, const struct rf_sample *sample)
{
    *(bool *)seen |= (pid_t)sample->tid == gettid() && sample->stack_bytes;
}

static bool try_bpf(struct error *err)
{
    bool seen = false;
    struct kernel_sampler *sampler = kernel_sampler_load(err);
    if (!sampler || !kernel_sampler_attach(sampler, gettid(), 1000,
                                           (struct sample_sink){ note_own_sample, &seen }, err))
        return false;
    for (uint64_t began_ns = os_clock_ns(CLOCK_THREAD_CPUTIME_ID);
         !seen && os_clock_ns(CLOCK_THREAD_CPUTIME_ID) - began_ns < SAMPLE_WAIT_NS;)
        kernel_sampler_drain(sampler);
    return seen || fail(err, "the BPF program loads, but takes no samples");
}

static const struct probe probes[] = {
    { "ptrace", PROBE_REQUIRED, try_ptrace, "starting the program under racefuzz's control",
      "set kernel.yama.ptrace_scope to 0 or 1; in a container add --cap-add=SYS_PTRACE; do not run "
      "racefuzz under strace -f or another tracer" },
    { "seccomp", PROBE_REQUIRED, try_seccomp, "catching every system call",
      "use a kernel with CONFIG_SECCOMP_FILTER, and let the sandbox allow seccomp(2)" },
    { "memfd", PROBE_REQUIRED, try_memfd, "loading racefuzz's code into the program",
      "let the sandbox or security module allow memfd_create(2) and executable mappings of it" },
    { "/proc/PID/mem", PROBE_REQUIRED, try_proc_mem, "patching the program's code",
      "make ptrace work, mount /proc, and do not boot with proc_mem.force_override=never" },
    { "process_vm_readv", PROBE_REQUIRED, try_vm_readv, "reading the program's memory",
      "let the sandbox allow process_vm_readv(2); in a container add --cap-add=SYS_PTRACE" },
    { "XSAVE", PROBE_REQUIRED, try_xsave, "saving each thread's vector registers",
      "boot without noxsave; give a virtual machine the host's CPU model" },
    { "PR_SET_TSC", PROBE_REQUIRED, try_trapping_rdtsc, "making the time-stamp counter repeatable",
      "let the sandbox allow prctl(PR_SET_TSC), and run on a real x86-64 kernel, not an emulator" },
    { "address space", PROBE_REQUIRED, try_address_space, "large reservations, which use no memory",
      "run 'ulimit -v unlimited -d unlimited', and limit memory with a cgroup instead" },
    { "overcommit", PROBE_REQUIRED, try_overcommit, "the same reservations",
      "set vm.overcommit_memory to 0 or 1" },
    { "FSGSBASE", PROBE_FOR_SPEED, try_fsgsbase, "switching threads without the kernel",
      "use Linux 5.9 or later without nofsgsbase; give a virtual machine the host's CPU model" },
    { "pagemap", PROBE_FOR_SPEED, try_exclusive_bit, "rewinding the program in place between runs",
      "use a kernel with CONFIG_PROC_PAGE_MONITOR, and mount /proc" },
    { "PAGEMAP_SCAN", PROBE_FOR_SPEED, try_pagemap_scan,
      "rewinding programs with huge mappings, as ASan's", "use Linux 6.7 or later" },
    { "overlay", PROBE_OPTIONAL, try_overlay,
      "throwing away what the program writes in this directory and /tmp",
      "allow user namespaces (Ubuntu: kernel.apparmor_restrict_unprivileged_userns=0; Docker: "
      "--cap-add=SYS_ADMIN --security-opt apparmor=unconfined), and work in a directory with no "
      "mounts below it; or have the program write in $TMPDIR" },
    { "CPU timers", PROBE_OPTIONAL, try_cpu_timer, "samples without privilege, and causal profiles",
      "raise ulimit -i, and let the sandbox allow timer_create(2)" },
    { "BPF", PROBE_OPTIONAL, try_bpf,
      "finer samples, time spent blocked, and the live engine's timeline",
      "run as root, or with CAP_BPF and CAP_PERFMON (Docker: --cap-add=BPF --cap-add=PERFMON), on "
      "Linux 5.15 or later with CONFIG_DEBUG_INFO_BTF" },
};

const struct probe *probe_row(size_t index)
{
    return index < COUNT_OF(probes) ? &probes[index] : NULL;
}

static bool run_in_child(const struct probe *probe, struct error *shared)
{
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
        alarm(PROBE_TIMEOUT_S);
        _exit(probe->attempt(shared) ? 0 : 1);
    }
    int status;
    if (child < 0 || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
        return fail_errno(shared, "running the probe");
    if (WIFSIGNALED(status))
        return fail(shared, "the probe was killed: %s", strsignal(WTERMSIG(status)));
    return WEXITSTATUS(status) == 0;
}

bool probe_run(const struct probe *probe, struct error *err)
{
    struct error *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        return fail_errno(err, "mmap");
    bool works = run_in_child(probe, shared);
    *err = *shared;
    munmap(shared, sizeof *shared);
    return works;
}
