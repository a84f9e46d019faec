/* What the caller gives for one turn, as the bytes that the journal keeps. */
#ifndef ISOLET_SESSION_TURN_H
#define ISOLET_SESSION_TURN_H

#include "base/buffer.h"

/* It borrows from the bytes that it was decoded from. */
struct turn {
    uint64_t number; /* from 1; 0 for a single run */
    bool is_file;
    isolet_limits limits;
    isolet_bytes name, args, inputs, source; /* `args` is the members of a JSON array */
    struct buffer files;                     /* of isolet_file */
};

/* The most that turn_encode and all further source can append. */
size_t turn_size_max(const isolet_run_options *options, const isolet_limits *limits);

/* Checks the options against `limits`, and appends them. The source comes last, so more of it can follow. */
isolet_status turn_encode(struct buffer *body, const isolet_run_options *options, const isolet_limits *limits,
                          uint64_t number);

/* ISOLET_E_LIMIT if a source of `size` bytes is too long. */
isolet_status turn_check_source(uint64_t size, const isolet_limits *limits);

/* For bytes that may be forged. Clear `files` afterwards, whatever the outcome. */
isolet_status turn_decode(isolet_bytes body, const isolet_limits *ceiling, struct turn *turn);

/* Appends the request of docs/guest-abi.md. `tools` is NULL where the guest has them already. */
void turn_put_request(struct buffer *request, const struct turn *turn, const isolet_tools *tools, bool scout);

#endif
