/* Sets of tool declarations. A set is written out as its tools are added, once for the guest and once for the
 * journal, so that starting a run only copies bytes. */
#include "session/calls/tools.h"

#include "base/json.h"
#include "memory/image.h"

#include <stdlib.h>

enum {
    TOOLS_MAX = 10000,
    KNOWN_FLAGS = ISOLET_TOOL_AWAITABLE | ISOLET_TOOL_EARLY | ISOLET_TOOL_FINAL | ISOLET_TOOL_PAUSES |
        ISOLET_TOOL_VALIDATES,
    /* The guest is not told how the host answers, so a resumed run sees the same tools. */
    GUEST_FLAGS = ISOLET_TOOL_AWAITABLE | ISOLET_TOOL_FINAL,
};

struct tool_row {
    size_t name, size; /* within `saved` */
    uint32_t flags;
    struct signature *signature;
};

static isolet_tools no_tools = {.frozen = true};

isolet_status tools_new(isolet_tools **out)
{
    isolet_tools *tools = calloc(1, sizeof *tools);
    if (!tools)
        return fail_nomem();
    tools->references = 1;
    tools->rows = BUFFER(TOOLS_MAX * sizeof(struct tool_row));
    tools->json = tools->saved = BUFFER(GUEST_MEMORY_MAX); /* no guest could be told of more */
    *out = tools;
    return ISOLET_OK;
}

isolet_tools *tools_retain(isolet_tools *tools)
{
    if (!tools || tools == &no_tools)
        return &no_tools;
    tools->frozen = true;
    tools->references++;
    return tools;
}

void tools_release(isolet_tools *tools)
{
    if (!tools || tools == &no_tools || atomic_fetch_sub(&tools->references, 1) > 1)
        return;
    FOR_EACH (struct tool_row, row, tools->rows)
        signature_free(row->signature);
    buffer_clear(&tools->rows);
    buffer_clear(&tools->json);
    buffer_clear(&tools->saved);
    free(tools);
}

size_t tools_find(const isolet_tools *tools, const char *name)
{
    const struct tool_row *rows = (const struct tool_row *)tools->rows.data;
    isolet_bytes wanted = bytes_from(name);
    for (size_t i = 0; i < tools->rows.size / sizeof *rows; i++)
        if (bytes_equal(wanted, (isolet_bytes){tools->saved.data + rows[i].name, rows[i].size}))
            return i;
    return NO_TOOL;
}

uint32_t tools_flags(const isolet_tools *tools, size_t number)
{
    return number == NO_TOOL ? ISOLET_TOOL_PAUSES : ((const struct tool_row *)tools->rows.data)[number].flags;
}

const struct signature *tools_signature(const isolet_tools *tools, size_t number)
{
    return number == NO_TOOL ? NULL : ((const struct tool_row *)tools->rows.data)[number].signature;
}

static isolet_status read_signature(const isolet_tool *tool, struct signature **out)
{
    if (!(tool->flags & ISOLET_TOOL_VALIDATES))
        return ISOLET_OK;
    if (!tool->signature)
        return fail(ISOLET_E_ARGUMENT, "the tool '%s' needs a signature to validate its calls", tool->name);
    isolet_status status = signature_new(tool->signature, out);
    return status ? fail(status, "cannot validate by the signature of '%s': %s", tool->name, error_last())
                  : status;
}

static isolet_status check(const isolet_tools *tools, const isolet_tool *tool)
{
    isolet_bytes name = bytes_from(tool->name);
    if (tools->frozen)
        return fail(ISOLET_E_STATE, "a set of tools cannot change once a run or a session has it");
    if (name.size == 0 || name.size > TOOL_NAME_MAX || !utf8_is_valid(name))
        return fail(ISOLET_E_ARGUMENT, "a tool's name must be 1 to %d bytes of UTF-8", TOOL_NAME_MAX);
    if (tool->flags & ~(uint32_t)KNOWN_FLAGS)
        return fail(ISOLET_E_ARGUMENT, "the tool '%s' has an unknown flag", tool->name);
    if ((tool->flags & ISOLET_TOOL_EARLY) && (tool->flags & ISOLET_TOOL_FINAL))
        return fail(ISOLET_E_ARGUMENT, "the tool '%s' cannot be both early and final", tool->name);
    if (tools_find(tools, tool->name) != NO_TOOL)
        return fail(ISOLET_E_ARGUMENT, "there are two tools named '%s'", tool->name);
    if (tools->rows.size / sizeof(struct tool_row) == TOOLS_MAX)
        return fail(ISOLET_E_LIMIT, "there are more than %d tools", TOOLS_MAX);
    return ISOLET_OK;
}

static void append(isolet_tools *tools, const isolet_tool *tool, struct signature *signature)
{
    struct tool_row row = {.size = strlen(tool->name), .flags = tool->flags, .signature = signature};
    buffer_put_string(&tools->saved, tool->name);
    row.name = tools->saved.size - row.size - 1;
    buffer_put(&tools->rows, &row, sizeof row);
    buffer_put_number(&tools->saved, tool->flags & GUEST_FLAGS);
    buffer_put_string(&tools->saved, tool->signature);
    buffer_put_string(&tools->saved, tool->description);

    buffer_put_bytes(&tools->json, tools->json.size ? LITERAL(",[") : LITERAL("["));
    json_quote(&tools->json, bytes_from(tool->name));
    buffer_printf(&tools->json, ",%u,", tool->flags & GUEST_FLAGS);
    json_quote(&tools->json, bytes_from(tool->signature));
    buffer_put_bytes(&tools->json, LITERAL(","));
    json_quote(&tools->json, bytes_from(tool->description));
    buffer_put_bytes(&tools->json, LITERAL("]"));
}

isolet_status tools_add(isolet_tools *tools, const isolet_tool *tool)
{
    struct signature *signature = NULL;
    TRY(check(tools, tool) ?: read_signature(tool, &signature));
    size_t sizes[] = {tools->rows.size, tools->json.size, tools->saved.size};
    append(tools, tool, signature);
    isolet_status status = buffer_check(&tools->rows, "the list of tools") ?: buffer_check(&tools->json, "the text of the tools") ?: buffer_check(&tools->saved, "the text of the tools");
    if (status != ISOLET_OK) {
        signature_free(signature);
        buffer_truncate(&tools->rows, sizes[0]);
        buffer_truncate(&tools->json, sizes[1]);
        buffer_truncate(&tools->saved, sizes[2]);
        return status;
    }
    tools->any_early |= (tool->flags & ISOLET_TOOL_EARLY) != 0;
    tools->any_pauses |= (tool->flags & ISOLET_TOOL_PAUSES) != 0;
    return ISOLET_OK;
}

isolet_status tools_load(isolet_bytes saved, isolet_tools **out)
{
    isolet_tools *tools = NULL;
    isolet_status status = tools_new(&tools);
    for (struct reader reader = {saved, false}; status == ISOLET_OK && reader.rest.size;) {
        isolet_tool tool = ISOLET_TOOL_INIT;
        tool.name = reader_string(&reader);
        tool.flags = reader_number(&reader) & GUEST_FLAGS;
        tool.signature = reader_string(&reader);
        tool.description = reader_string(&reader);
        status = tools_add(tools, &tool);
    }
    if (status == ISOLET_OK) {
        *out = tools;
        return ISOLET_OK;
    }
    tools_release(tools);
    return status == ISOLET_E_NOMEM ? status
                                    : fail(ISOLET_E_SAVED, "the saved tools are wrong: %s", error_last());
}
