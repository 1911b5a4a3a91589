/* Calls that ask about or adjust an open file, and file locks. */
#pragma once

#include "agent/sys.h"

long on_fcntl(struct call *call);
long on_flock(struct call *call);
long on_ioctl(struct call *call);
long on_fstat(struct call *call);
long on_lseek(struct call *call);
long on_sync_file(struct call *call);
