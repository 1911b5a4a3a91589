/* The calls that send signals. They reach only the processes of the run: no other has an id that
 * the target could name. */
#pragma once

#include "agent/sys.h"

long on_kill(struct call *call);
long on_tkill(struct call *call);
long on_tgkill(struct call *call);
long on_rt_sigqueueinfo(struct call *call);
long on_rt_tgsigqueueinfo(struct call *call);
