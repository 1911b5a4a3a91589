#include "daemon/trace/filter.h"

#include <linux/seccomp.h>
#include <pthread.h>
#include <seccomp.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#include "daemon/os.h"
#include "daemon/trace/arena.h"
#include "schedules/base/memory.h"

#define GATE_TEST_LENGTH 5

static const struct {
    int number;
    uint32_t flags;
} rows[] = {
#define ROW(name, flags, handler) { SYS_##name, flags },
#include "agent/syscalls.def"
#undef ROW
};

static bool export_rules(int fd)
{
    scmp_filter_ctx rules = seccomp_init(SCMP_ACT_TRACE(0));
    bool ok = rules && seccomp_attr_set(rules, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_TRACE(0)) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(rows); i++)
        ok = !(rows[i].flags & SC_PASS) ||
             seccomp_rule_add(rules, SCMP_ACT_ALLOW, rows[i].number, 0) == 0;
    ok = ok && seccomp_export_bpf(rules, fd) == 0;
    seccomp_release(rules);
    return ok;
}

/* libseccomp cannot match on the instruction pointer, so that test goes in front of its program. */
static bool build(struct sock_fprog *program, struct sock_filter *code, size_t room)
{
    uint64_t gate = arena_agent_entries()->gate;
    const struct sock_filter gate_test[GATE_TEST_LENGTH] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)gate, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, instruction_pointer) + 4),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, (uint32_t)(gate >> 32), 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    memcpy(code, gate_test, sizeof gate_test);
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    ssize_t size = fd >= 0 && export_rules(fd)
                       ? pread(fd, code + GATE_TEST_LENGTH, room - sizeof gate_test, 0)
                       : -1;
    if (size <= 0)
        return false;
    *program =
        (struct sock_fprog){ (unsigned short)(GATE_TEST_LENGTH + (size_t)size / sizeof *code),
                             code };
    return true;
}

const struct sock_fprog *filter_get(struct error *err)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static struct sock_filter code[BPF_MAXINSNS];
    static struct sock_fprog program;
    pthread_mutex_lock(&lock);
    bool built = program.len || build(&program, code, sizeof code);
    pthread_mutex_unlock(&lock);
    if (!built)
        error_set(err, "the seccomp filter could not be built; see `racefuzz doctor`");
    return built ? &program : NULL;
}

char *filter_syscall_name(int number)
{
    return seccomp_syscall_resolve_num_arch(SCMP_ARCH_X86_64, number)
               ?: must_format("number %d", number);
}
