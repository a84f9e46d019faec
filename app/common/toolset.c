#include "common/toolset.h"

#include "common/json.h"
#include "common/support.h"

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool declare(isolet_tools *tools, yyjson_val *entry, size_t index, bool is_command)
{
    struct {
        yyjson_val *name, *early, *awaitable, *final, *signature, *description, *command;
    } given;
    const struct json_field fields[] = {
        {"name", JSON_NAME, &given.name, true},
        {"early", JSON_BOOLEAN, &given.early, false},
        {"async", JSON_BOOLEAN, &given.awaitable, false},
        {"final", JSON_BOOLEAN, &given.final, false},
        {"signature", JSON_NAME, &given.signature, false},
        {"description", JSON_NAME, &given.description, false},
        {is_command ? "command" : NULL, JSON_ANY, &given.command, true},
        {0},
    };
    char where[32];
    (void)snprintf(where, sizeof where, "tools[%zu]", index);
    if (!json_fields(entry, where, fields))
        return false;
    isolet_tool tool = ISOLET_TOOL_INIT;
    tool.name = yyjson_get_str(given.name);
    tool.signature = yyjson_get_str(given.signature);
    tool.description = yyjson_get_str(given.description);
    tool.flags = (yyjson_is_true(given.early) ? ISOLET_TOOL_EARLY : 0) |
                 (yyjson_is_true(given.awaitable) ? ISOLET_TOOL_AWAITABLE : 0) |
                 (yyjson_is_true(given.final) ? ISOLET_TOOL_FINAL : 0) |
                 (is_command ? 0 : ISOLET_TOOL_PAUSES);
    return isolet_tools_add(tools, &tool) == ISOLET_OK || problem("%s: %s", where, isolet_last_error());
}

static bool declare_all(isolet_tools *tools, yyjson_val *list, bool are_commands)
{
    if (yyjson_arr_size(list) > TOOLS_MAX)
        return problem("tools may list at most %d tools", TOOLS_MAX);
    yyjson_arr_iter entries = yyjson_arr_iter_with(list);
    for (yyjson_val *entry; (entry = yyjson_arr_iter_next(&entries));)
        if (!declare(tools, entry, entries.idx - 1, are_commands))
            return false;
    return true;
}

bool toolset_extend(const struct toolset *set, yyjson_val *callers, isolet_tools **out)
{
    isolet_tools *tools;
    if (isolet_tools_new(&tools) != ISOLET_OK)
        return problem("%s", isolet_last_error());
    if (!declare_all(tools, set ? yyjson_doc_get_root(set->document) : NULL, true) ||
        !declare_all(tools, callers, false)) {
        isolet_tools_free(tools);
        return false;
    }
    *out = tools;
    return true;
}

static bool read_command(struct toolset *set, yyjson_val *entry)
{
    yyjson_val *command = yyjson_obj_get(entry, "command");
    size_t index = set->count++;
    char **argv = set->commands[index] = (char **)allocate_zeroed(yyjson_arr_size(command) + 1, sizeof *argv);
    bool valid = yyjson_arr_size(command) > 0;
    yyjson_arr_iter words = yyjson_arr_iter_with(command);
    for (yyjson_val *word; (word = yyjson_arr_iter_next(&words));) {
        valid = valid && json_expect(word, JSON_NAME, "");
        *argv++ = (char *)yyjson_get_str(word);
    }
    return valid ||
           problem("tools[%zu].command must be an array of strings, such as [\"python3\", \"tool.py\"]; "
                   "no shell is used",
                   index);
}

static bool read_commands(struct toolset *set)
{
    yyjson_val *list = yyjson_doc_get_root(set->document);
    if (!yyjson_is_arr(list))
        return problem("it must be an array, such as [{\"name\": \"rate\", \"command\": [\"./rate\"]}]");
    if (!toolset_extend(set, NULL, &set->declared))
        return false;
    set->commands = (char ***)allocate_zeroed(yyjson_arr_size(list), sizeof *set->commands);
    yyjson_arr_iter entries = yyjson_arr_iter_with(list);
    for (yyjson_val *entry; (entry = yyjson_arr_iter_next(&entries));)
        if (!read_command(set, entry))
            return false;
    return true;
}

/* A pipe, such as a shell's <(...), is in no folder. */
static char *folder_of(const char *path)
{
    char *real = realpath(path, NULL);
    char *folder = must(strdup(real ? dirname(real) : "."));
    free(real);
    return folder;
}

bool toolset_load(const char *path, struct toolset **out)
{
    yyjson_doc *document = json_parse_file(path, 16 * MIB);
    if (!document)
        return false;
    struct toolset *set = allocate(sizeof *set);
    *set = (struct toolset){.document = document, .folder = folder_of(path)};
    if (!read_commands(set)) {
        toolset_free(set);
        return problem("%s: %s", path, problem_text());
    }
    *out = set;
    return true;
}

void toolset_free(struct toolset *set)
{
    if (!set)
        return;
    for (size_t i = 0; i < set->count; i++)
        free((void *)set->commands[i]);
    free((void *)set->commands);
    free(set->folder);
    isolet_tools_free(set->declared);
    yyjson_doc_free(set->document);
    free(set);
}
