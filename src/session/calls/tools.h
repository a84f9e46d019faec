/* Sets of tool declarations. */
#pragma once

#include "session/calls/signature.h"

#include <stdatomic.h>

enum { TOOL_NAME_MAX = 256 };
#define NO_TOOL SIZE_MAX

struct isolet_tools {
    atomic_size_t references;
    atomic_bool frozen;
    bool any_early, any_pauses;
    struct buffer rows;
    struct buffer json;  /* the members of the guest's `tools` array */
    struct buffer saved; /* the same, as the journal holds it */
};

isolet_status tools_new(isolet_tools **out);
isolet_status tools_add(isolet_tools *tools, const isolet_tool *tool);

/* Freezes the set and adds a reference. NULL stands for the empty set, and gives it. */
isolet_tools *tools_retain(isolet_tools *tools);
void tools_release(isolet_tools *tools);

/* The tool's number, or NO_TOOL. */
size_t tools_find(const isolet_tools *tools, const char *name);

/* A tool that is not there pauses. */
uint32_t tools_flags(const isolet_tools *tools, size_t number);

/* NULL unless it validates. */
const struct signature *tools_signature(const isolet_tools *tools, size_t number);

/* The inverse of `saved`, for bytes that may be forged. */
isolet_status tools_load(isolet_bytes saved, isolet_tools **out);
