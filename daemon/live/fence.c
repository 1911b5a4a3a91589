#include "daemon/live/fence.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <seccomp.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/syscall.h>

#define STOP SCMP_ACT_TRACE(0)
#define LOOPBACK_NET 127
#define MAX_MESSAGES 1024 /* UIO_MAXIOV */

static const int always_stop[] = {
    SYS_kill,
    SYS_tkill,
    SYS_tgkill,
    SYS_rt_sigqueueinfo,
    SYS_rt_tgsigqueueinfo,
    SYS_pidfd_send_signal,
    SYS_listen,
    SYS_alarm,
    SYS_setitimer,
    SYS_timer_create,
    SYS_timerfd_create,
};
static const int name_a_peer[] = { SYS_connect, SYS_sendmsg, SYS_sendmmsg };

/* The calls that have an overlay copy a file or its folder up, besides those that open. */
static const int change_files[] = {
    SYS_creat,     SYS_openat2,   SYS_truncate,    SYS_mkdir,        SYS_mkdirat,
    SYS_mknod,     SYS_mknodat,   SYS_bind,        SYS_rmdir,        SYS_unlink,
    SYS_unlinkat,  SYS_rename,    SYS_renameat,    SYS_renameat2,    SYS_link,
    SYS_linkat,    SYS_symlink,   SYS_symlinkat,   SYS_chmod,        SYS_fchmod,
    SYS_fchmodat,  SYS_chown,     SYS_fchown,      SYS_lchown,       SYS_fchownat,
    SYS_utime,     SYS_utimes,    SYS_futimesat,   SYS_utimensat,    SYS_setxattr,
    SYS_lsetxattr, SYS_fsetxattr, SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr,
};
static const unsigned changing_flags[] = { O_WRONLY, O_RDWR, O_CREAT, O_TRUNC };

bool fence_changes_files(long call)
{
    for (size_t i = 0; i < COUNT_OF(change_files); i++)
        if (call == change_files[i])
            return true;
    return call == SYS_open || call == SYS_openat;
}

static bool add_file_rules(scmp_filter_ctx rules)
{
    bool ok = true;
    for (size_t i = 0; ok && i < COUNT_OF(change_files); i++)
        ok = seccomp_rule_add(rules, STOP, change_files[i], 0) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(changing_flags); i++) {
        unsigned flag = changing_flags[i];
        ok = seccomp_rule_add(rules, STOP, SYS_open, 1, SCMP_A1(SCMP_CMP_MASKED_EQ, flag, flag)) ==
                 0 &&
             seccomp_rule_add(rules, STOP, SYS_openat, 1,
                              SCMP_A2(SCMP_CMP_MASKED_EQ, flag, flag)) == 0;
    }
    return ok;
}

static bool export_rules(int fd, bool allows_other_hosts, bool watches_files)
{
    scmp_filter_ctx rules = seccomp_init(SCMP_ACT_ALLOW);
    bool ok = rules && seccomp_attr_set(rules, SCMP_FLTATR_ACT_BADARCH, SCMP_ACT_ALLOW) == 0 &&
              seccomp_rule_add(rules, STOP, SYS_exit_group, 1, SCMP_A0(SCMP_CMP_NE, 0)) == 0;
    for (size_t i = 0; ok && i < COUNT_OF(always_stop); i++)
        ok = seccomp_rule_add(rules, STOP, always_stop[i], 0) == 0;
    for (size_t i = 0; ok && !allows_other_hosts && i < COUNT_OF(name_a_peer); i++)
        ok = seccomp_rule_add(rules, STOP, name_a_peer[i], 0) == 0;
    if (ok && !allows_other_hosts)
        ok = seccomp_rule_add(rules, STOP, SYS_sendto, 1, SCMP_A4(SCMP_CMP_NE, 0)) == 0;
    ok = ok && (!watches_files || add_file_rules(rules)) && seccomp_export_bpf(rules, fd) == 0;
    seccomp_release(rules);
    return ok;
}

bool fence_build(fence_program *program, bool allows_other_hosts, bool watches_files,
                 struct error *err)
{
    AUTO_CLOSE int fd = memfd_create("filter", MFD_CLOEXEC);
    VEC_RESERVE(program, BPF_MAXINSNS);
    ssize_t size = fd >= 0 && export_rules(fd, allows_other_hosts, watches_files)
                       ? pread(fd, program->items, BPF_MAXINSNS * sizeof *program->items, 0)
                       : -1;
    if (size <= 0)
        return fail(err, "the seccomp filter could not be built; see `racefuzz doctor`");
    program->len = (size_t)size / sizeof *program->items;
    return true;
}

static FILE *open_proc(const struct tracee *thread, const char *name)
{
    AUTO_FREE char *path = must_format("/proc/%d/%s", thread->pid, name);
    return fopen(path, "re");
}

static void close_file(FILE **file)
{
    if (*file)
        fclose(*file);
}

/* 0 if it is no pidfd, or its process is gone. */
static pid_t pid_behind(const struct tracee *thread, int pidfd)
{
    AUTO_FREE char *name = must_format("fdinfo/%d", pidfd);
    AUTO(close_file) FILE *info = open_proc(thread, name);
    for (char line[256]; info && fgets(line, sizeof line, info);)
        if (strncmp(line, "Pid:", 4) == 0)
            return (pid_t)MAX(strtol(line + 4, NULL, 10), 0);
    return 0;
}

/* A pid of 0 is the caller's own group, which lies in the run's own session. */
static int judge_signal(pid_t pid, int signal, const struct map *members, struct error *why)
{
    if (!signal || !pid || (pid != -1 && map_get(members, (uint64_t)labs(pid))))
        return 0;
    error_set(why, "the program tried to signal a process outside its run, and was refused");
    return EPERM;
}

static int judge_peer(const struct tracee *thread, remote_addr address, uint64_t len,
                      struct error *why)
{
    union {
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } peer = { .v6 = { 0 } };
    if (!address || !tracee_read(thread, address, &peer, MIN((socklen_t)len, sizeof peer)))
        return 0;
    int family = peer.v4.sin_family;
    const struct in6_addr *v6 = &peer.v6.sin6_addr;
    uint32_t v4 = ntohl(family == AF_INET ? peer.v4.sin_addr.s_addr : v6->s6_addr32[3]);
    bool is_local = family == AF_INET || IN6_IS_ADDR_V4MAPPED(v6)
                        ? !v4 || v4 >> 24 == LOOPBACK_NET
                        : IN6_IS_ADDR_LOOPBACK(v6) || IN6_IS_ADDR_UNSPECIFIED(v6);
    if (is_local || (family != AF_INET && family != AF_INET6))
        return 0;
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(family, family == AF_INET ? (const void *)&peer.v4.sin_addr : v6, text, sizeof text);
    error_set(why, "the program tried to reach %s, and was refused; --network host allows that",
              text);
    return ENETUNREACH;
}

static int judge_messages(const struct tracee *thread, remote_addr first, uint32_t count,
                          struct error *why)
{
    struct msghdr message;
    int refusal = 0;
    for (uint32_t i = 0;
         !refusal && i < MIN(count, MAX_MESSAGES) &&
         tracee_read(thread, first + i * sizeof(struct mmsghdr), &message, sizeof message);
         i++)
        refusal = judge_peer(thread, (remote_addr)message.msg_name, message.msg_namelen, why);
    return refusal;
}

int fence_judge(const struct tracee *thread, const struct user_regs_struct *regs,
                const struct map *members, struct error *why)
{
    switch (regs->orig_rax) {
    case SYS_kill:
    case SYS_tkill:
    case SYS_rt_sigqueueinfo:
        return judge_signal((pid_t)regs->rdi, (int)regs->rsi, members, why);
    case SYS_tgkill:
    case SYS_rt_tgsigqueueinfo:
        return judge_signal((pid_t)regs->rdi, (int)regs->rdx, members, why);
    case SYS_pidfd_send_signal:
        return judge_signal(pid_behind(thread, (int)regs->rdi), (int)regs->rsi, members, why);
    case SYS_connect:
        return judge_peer(thread, regs->rsi, regs->rdx, why);
    case SYS_sendto:
        return judge_peer(thread, regs->r8, regs->r9, why);
    case SYS_sendmsg:
        return judge_messages(thread, regs->rsi, 1, why);
    case SYS_sendmmsg:
        return judge_messages(thread, regs->rsi, (uint32_t)regs->rdx, why);
    default:
        return 0;
    }
}

/* The tables in proc(5) print an address as 32-bit words in the machine's own order. */
static char *name_inet_address(const char *field)
{
    uint32_t words[4] = { 0 };
    size_t count = MIN(strcspn(field, ":") / 8, COUNT_OF(words));
    for (size_t i = 0; i < count; i++) {
        AUTO_FREE char *word = must_format("%.8s", field + 8 * i);
        words[i] = (uint32_t)strtoul(word, NULL, 16);
    }
    char text[INET6_ADDRSTRLEN] = "";
    inet_ntop(count == 1 ? AF_INET : AF_INET6, words, text, sizeof text);
    unsigned long port = strtoul(field + 8 * count + 1, NULL, 16);
    return count == 1 ? must_format("%s:%lu", text, port) : must_format("[%s]:%lu", text, port);
}

char *fence_name_socket(const struct tracee *thread, int fd)
{
    static const struct {
        const char *file;
        size_t inode, address; /* columns */
    } tables[] = { { "net/tcp", 9, 1 }, { "net/tcp6", 9, 1 }, { "net/unix", 6, 7 } };
    AUTO_FREE char *name = must_format("fd/%d", fd);
    AUTO_FREE char *link = tracee_read_link(thread, name);
    const char *bracket = link ? strchr(link, '[') : NULL;
    uint64_t inode = bracket ? strtoull(bracket + 1, NULL, 10) : 0;
    for (size_t i = 0; inode && i < COUNT_OF(tables); i++) {
        AUTO(close_file) FILE *table = open_proc(thread, tables[i].file);
        for (char line[512]; table && fgets(line, sizeof line, table);) {
            char *columns[10] = { 0 }, *rest = NULL;
            for (size_t n = 0; n < COUNT_OF(columns); n++)
                columns[n] = strtok_r(n ? NULL : line, " \n", &rest);
            const char *found = columns[tables[i].inode], *address = columns[tables[i].address];
            if (found && address && strtoull(found, NULL, 10) == inode)
                return tables[i].address == 1 ? name_inet_address(address) : must_strdup(address);
        }
    }
    return NULL;
}
