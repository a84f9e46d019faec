/* What a Yuyan program sees of its host, and the call of one primitive. */
#pragma once

#include "program/execution.h"
#include "program/flat_files.h"

enum {
    YUYAN_OUTPUT_MAX = 64 << 10,
    YUYAN_BYTES_MAX = 128 << 20,
    /* Text is decoded and scanned in a host function, which nothing interrupts. */
    YUYAN_TEXT_MAX = 16 << 20,
    YUYAN_WALL_SECONDS = 5,
    YUYAN_ARGUMENTS_MAX = 3,
};

#define YUYAN_PROGRAM_NAME "/程序.wasm"
#define YUYAN_TOO_LARGE "宿主交换数据过大"
#define YUYAN_TOO_LATE "Wasm 执行超过时限"

/* Numbered as in bridge.wat. */
enum value_kind { VALUE_UNIT, VALUE_INTEGER, VALUE_FLOAT, VALUE_BYTES, VALUE_TUPLE };

struct primitive_argument {
    enum value_kind kind;
    union {
        int64_t integer;
        double real;
    };
    isolet_bytes bytes; /* lent from `storage`, with a NUL after them */
    struct buffer storage;
};

/* A primitive's result is a list of these, in which a tuple's elements follow it. */
struct returned_value {
    enum value_kind kind;
    union {
        int64_t integer;
        double real;
        uint64_t size;
    };
    const char *data; /* borrowed until the next call */
};

struct yuyan;

struct primitive {
    isolet_bytes name;
    /* One letter each: 'I' an integer, 'F' a float or an integer, 'B' bytes, 'T' bytes decoded as text. */
    const char *parameters;
    /* It returns a value, or fails, or does neither to return the unit. */
    void (*function)(struct yuyan *yuyan, struct primitive_argument *arguments);
};

/* The first member of an isolated run. */
struct yuyan {
    struct execution execution;
    struct buffer args; /* the input's, as fields */
    size_t arg_count;
    struct flat_files files;
    int64_t instantiated;
    struct buffer error;  /* why a host function aborted the program */
    isolet_status status; /* or the host's own failure */

    const struct primitive *primitive; /* NULL until the name has come */
    struct primitive_argument name, arguments[YUYAN_ARGUMENTS_MAX];
    size_t argument_count;
    struct primitive_argument *incoming; /* whose bytes are coming */
    struct buffer returned;
    size_t returned_sent;
    struct reader outgoing; /* the bytes of the latest value that are still to go */
    struct buffer scratch;  /* for the primitive; empty at its start */
};

static inline struct yuyan *yuyan_of(struct isolate *isolate)
{
    return (struct yuyan *)execution_of(isolate);
}

/* These two do not touch `execution`. */
void yuyan_init(struct yuyan *yuyan);
void yuyan_clear(struct yuyan *yuyan);

/* A bridge_maker. Its instances must be in the isolate of a `struct yuyan`. */
isolet_status bridge_compile(wasm_engine_t *engine, wasmtime_instance_pre_t **out);

/* NULL if there is none of that name. */
const struct primitive *primitive_find(isolet_bytes name);

/* From a host function: ends the run with `message` and then `detail` as its error. */
void yuyan_fail(struct yuyan *yuyan, const char *message, isolet_bytes detail);

/* From a host function: true if the buffer is whole. Otherwise ends the run. */
bool yuyan_check(struct yuyan *yuyan, const struct buffer *buffer);

/* Counts a write of `size` bytes against the output limit. False, and the run ends, if it does not fit. */
bool yuyan_admit_output(struct yuyan *yuyan, size_t size);

void return_integer(struct yuyan *yuyan, int64_t integer);
void return_float(struct yuyan *yuyan, double real);
void return_bytes(struct yuyan *yuyan, isolet_bytes bytes);
void return_scratch(struct yuyan *yuyan);
void return_tuple(struct yuyan *yuyan, size_t size);
