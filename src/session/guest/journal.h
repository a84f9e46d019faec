/* The journal: all that a guest learned from outside, in order. Each turn has a buffer of its own, whose
 * ceiling is the `journal` limit. Saved state holds it as it is (docs/sessions.md), so a record's shape must
 * never change. */
#pragma once

#include "base/base.h"

/* ---- Records ---- */

enum record_type {
    RECORD_NONE, /* not a record: the journal ends here */
    RECORD_TURN,
    RECORD_TICK,
    RECORD_ANSWER,
    RECORD_WAKE,
    RECORD_END,
    RECORD_FAILURE, /* an END that says where the program failed */
    RECORD_LIMITS,  /* the turn goes on under others */
    RECORD_SIGHT,   /* of a mounted folder */
    RECORD_BROKEN,  /* not a record: the bytes are wrong */
};

/* How a turn was run, and so has to be replayed. Those of format 1 can have only the first. */
enum {
    TURN_DECLARES = 1 << 0,        /* its `tools` count */
    TURN_SKIPS_ADDRESSES = 1 << 1, /* its digests are text_digests */
    TURN_KEEPS_VARIABLES = 1 << 2, /* declaring a tool again does not replace a variable of that name */
    TURN_SEEDED_NUMPY = 1 << 3,    /* NumPy took the first block of the program's random bytes */
    TURN_STREAM_GUESSED = 1 << 4,  /* the last flag is only a guess */
};

struct record {
    enum record_type type;
    union {
        struct {
            uint64_t numbers[3];
            isolet_bytes fields[3];
        };
        struct {
            uint64_t monotonic, real, flags;
            isolet_bytes seed, tools, body;
        } turn;
        struct {
            uint64_t reads, elapsed; /* the clock moved at this many reads after the last record */
        } tick;
        struct {
            uint64_t handle, checksum, unused; /* the checksum is of the call's text */
            isolet_bytes reply;
        } answer;
        struct {
            uint64_t elapsed, paused; /* the guest goes on; only real time counts a pause */
        } wake;
        struct {
            uint64_t digest, unused[2];
            isolet_bytes place, cause; /* the guest's own words, which only a guest reads */
        } end;
        struct {
            uint64_t unused[3];
            isolet_bytes saved; /* by limits_save */
        } limits;
        struct {
            uint64_t unused[3];
            isolet_bytes question, answer;
        } sight;
    };
};

static inline bool record_ends_turn(const struct record *record)
{
    return record->type == RECORD_END || record->type == RECORD_FAILURE;
}

/* Does nothing if `journal` is NULL or has overflowed. */
void journal_put(struct buffer *journal, const struct record *record);

/* A place in a journal that may still grow. */
struct cursor {
    const struct buffer *journal;
    size_t at;
};

/* Reads the record at the cursor, which lends its fields until the journal changes. Returns where it ends. */
size_t cursor_peek(const struct cursor *cursor, struct record *record);

/* ---- The body of a TURN record ---- */

/* What a turn's options give only together with its session's. */
struct surroundings {
    isolet_bytes env;      /* the members of a JSON array */
    isolet_bytes mounts;   /* their `declared` */
    isolet_bytes receipts; /* for what has been applied since the last turn */
    bool has_network;
};

/* Checks variables, and appends them to such members. */
isolet_status env_encode(const char *const *env, size_t count, struct buffer *out);

/* What the caller gives for one turn. It borrows from the bytes that it was decoded from. */
struct turn {
    uint64_t number; /* from 1; 0 for a single run */
    bool is_file, has_frames, is_wide, deletes_files;
    isolet_returns returns;
    isolet_limits limits;
    isolet_bytes name, args, inputs, source; /* `args` is the members of a JSON array */
    struct buffer files;                     /* of isolet_file */
    isolet_bytes input;
    struct surroundings around;
};

/* The most that turn_encode and all further source can append. */
size_t turn_size_max(const isolet_run_options *options, const struct surroundings *around,
                     const isolet_limits *limits);

/* Checks the options against `limits`, and appends them. The source comes last, so more of it can follow. */
isolet_status turn_encode(struct buffer *body, const isolet_run_options *options,
                          const struct surroundings *around, const isolet_limits *limits, uint64_t number);

/* ISOLET_E_LIMIT if a source of `size` bytes is too long. */
isolet_status turn_check_source(uint64_t size, const isolet_limits *limits);

/* For bytes that may be forged. Clear `files` afterwards, whatever the outcome. */
isolet_status turn_decode(isolet_bytes body, struct turn *turn);
