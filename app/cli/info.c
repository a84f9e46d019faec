/* `isolet info`: shows what an engine with these options would use. */
#include "cli/cli.h"
#include "cli/drive.h"
#include "common/support.h"

#include <inttypes.h>

static void describe(const isolet_engine_info *info, bool as_json, struct evbuffer *out)
{
    const struct {
        const char *key, *label, *text;
    } facts[] = {
        {"version", "Isolet", isolet_version()},
        {"python_version", "Python", info->python_version},
        {"wasmtime_version", "Wasmtime", info->wasmtime_version},
        {"image_path", "image", info->image_path},
        {"image_id", "image id", info->image_id},
        {"restore", "restore", isolet_restore_name(info->restore)},
        {"restore_reason", "because", info->restore_reason},
        {"isolation", "isolation", isolet_isolation_name(info->isolation)},
        {"confinement", "layers", info->confinement},
    };
    for (size_t i = 0; i < COUNT_OF(facts); i++) {
        if (as_json)
            evbuffer_add_printf(out, "%s\"%s\":%s", i ? "," : "{", facts[i].key, facts[i].text ? "" : "null");
        if (as_json && facts[i].text)
            json_put_string(sink_for(out), isolet_text(facts[i].text));
        else if (facts[i].text)
            evbuffer_add_printf(out, "%-10s%s\n", facts[i].label, facts[i].text);
    }
    if (as_json)
        evbuffer_add_printf(out, ",\"initial_memory\":%" PRIu64 "}\n", info->initial_memory);
    else
        evbuffer_add_printf(out, "%-10s%g MiB at the start\n", "memory", (double)info->initial_memory / MIB);
}

int command_info(char **args)
{
    struct settings settings = SETTINGS_INIT;
    bool as_json = false;
    const struct option own[] = {{"--json", NULL, option_switch, 0, "Print one line of JSON"}, {0}};
    const struct option_group groups[] = {
        {"Options", own, &as_json}, {"Engine", engine_options, &settings}, {0}};
    const struct usage usage = {
        .command = "info",
        .synopsis = "[OPTION]...\n\nShows the versions, the image, the restore mode and the isolation that a "
                    "run would get.",
        .groups = groups,
    };
    int code = options_parse(&usage, args);
    if (code != OPTIONS_GO_ON)
        return code;
    code = settings_open(&settings);
    if (code != EXIT_DONE)
        return code;
    struct evbuffer *out = evbuffer_new();
    describe(isolet_engine_describe(settings.engine), as_json, out);
    terminal_write_own(ISOLET_STDOUT, bytes_of(out));
    evbuffer_free(out);
    settings_close(&settings);
    return drive_exit_code(EXIT_DONE);
}
