#include "agent/comm.h"

#include "agent/descriptor.h"
#include "agent/identity.h"

long comm_set(struct fiber *thread, uint64_t from, uint64_t len)
{
    memset(thread->name, 0, sizeof thread->name);
    for (size_t i = 0; i < MIN(len, sizeof thread->name - 1); i++) {
        if (!PEEK(&thread->name[i], from + i))
            return -EFAULT;
        if (!thread->name[i])
            break;
    }
    return 0;
}

long comm_open(const struct fiber *thread, uint64_t open_flags)
{
    char line[sizeof thread->name];
    size_t len = strlen(thread->name);
    memcpy(line, thread->name, len);
    line[len] = '\n';
    long fd = descriptor_opened(identity_open_text(line, len + 1, open_flags), FD_THREAD_NAME);
    descriptor_identify((uint64_t)fd, thread->id);
    return fd;
}

long comm_write(uint64_t fd, uint64_t from, uint64_t len)
{
    FIBER_EACH(thread, &fiber_all, in_all)
        if (descriptor_object_of_key(thread->id) == descriptor_object(fd))
            return comm_set(thread, from, len) ?: (long)len;
    return -ESRCH;
}
