/* Takes the named buffers through an orderly stop, by the copies in --state-dir. A buffer that
 * cannot be saved or loaded is logged, and costs no other. Both block, and need the daemon to have
 * no job or request in hand. */
#pragma once

#include "proto/status.h"

/* After named_start, whose buffers win over their copies. Fails only if it can load none. */
bool saved_state_load(struct failure *failure);

/* Returns whether every buffer has a copy that is up to date. */
bool saved_state_save(void);
