/* Runs a WASI command where the isolated-run interface expects a Yuyan program. */
#ifndef ISOLET_PROGRAM_ADAPTER_H
#define ISOLET_PROGRAM_ADAPTER_H

#include "program/yuyan.h"
#include "wasi/wasi.h"

struct adapter {
    struct wasi_setup setup;
    struct buffer args;
};

/* Gives the isolate a WASI with the run's arguments and files. ISOLET_E_ARGUMENT or ISOLET_E_LIMIT if those
 * cannot be a tree of files, such as both /a and /a/b. */
isolet_status adapter_open(struct adapter *adapter, struct yuyan *yuyan);

/* Applies what the command did to the run's table of files. ISOLET_E_LIMIT if that is too much for it. */
isolet_status adapter_collect(struct yuyan *yuyan);

#endif
