/* Keeps guest traps going to Wasmtime when the host later installs or removes fault handlers of its own,
 * as Python's faulthandler does. Such a handler would take a trap for a crash of the host. */
#ifndef ISOLET_ENGINE_SIGNALS_H
#define ISOLET_ENGINE_SIGNALS_H

/* Notes Wasmtime's handlers. Called under runtime_lock, straight after an engine is made. */
void signals_remember(void);

/* Gets back in front of any handler that has replaced them. Costs one system call. */
void signals_reclaim(void);

#endif
