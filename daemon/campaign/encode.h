/* Writing settings and plans into an engine's shared memory, and asking for the patches that they
 * need. */
#pragma once

#include "daemon/campaign/engine.h"

/* For a program that has just been exec'd. */
void encode_launch(struct engine *engine, const struct setting *setting);
/* As many of the orders as fit and as the way of restarting allows. */
void encode_batch(struct engine *engine, const struct batch *batch);
