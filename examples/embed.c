/* Runs report.py on orders.csv, with two tools.
 *
 *     cc embed.c -o embed $(pkg-config --cflags --libs isolet) && ./embed */
#include <isolet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { FILE_MAX = 1 << 16 };

static void check(isolet_status status)
{
    if (status == ISOLET_OK)
        return;
    (void)fprintf(stderr, "embed: %s\n", isolet_last_error());
    exit(2);
}

static isolet_bytes read_file(const char *path, char room[FILE_MAX])
{
    FILE *file = fopen(path, "rb");
    if (!file) {
        perror(path);
        exit(2);
    }
    size_t size = fread(room, 1, FILE_MAX, file);
    (void)fclose(file);
    return (isolet_bytes){room, size};
}

static void show(const char *label, isolet_bytes text)
{
    printf("%s%.*s\n", label, (int)text.size, text.data);
}

/* Arguments and answers are JSON. */
static isolet_status answer(void *context, isolet_run *run, const isolet_event *event)
{
    static const char *const rates[][2] = {
        {"[\"USD\"]", "1.0"}, {"[\"EUR\"]", "1.08"}, {"[\"GBP\"]", "1.27"}, {"[\"JPY\"]", "0.0067"}};
    const isolet_call *call = event->call;
    (void)context;
    if (strcmp(call->name, "notify") == 0) {
        show("notified: ", call->args);
        return isolet_run_answer(run, call->id, isolet_text("null"));
    }
    for (size_t i = 0; i < sizeof rates / sizeof *rates; i++)
        if (call->args.size == strlen(rates[i][0]) && !memcmp(call->args.data, rates[i][0], call->args.size))
            return isolet_run_answer(run, call->id, isolet_text(rates[i][1]));
    return isolet_run_fail(run, call->id, isolet_text("unknown currency"));
}

int main(void)
{
    static char source[FILE_MAX], table[FILE_MAX];
    isolet_engine *engine = NULL;
    check(isolet_engine_new(NULL, &engine));

    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    isolet_file orders = {"orders.csv", read_file("orders.csv", table)};
    options.source = read_file("report.py", source);
    options.files = &orders;
    options.file_count = 1;
    check(isolet_tools_new(&options.tools));
    check(isolet_tools_add(options.tools, &(isolet_tool){sizeof(isolet_tool), .name = "exchange_rate"}));
    check(isolet_tools_add(options.tools, &(isolet_tool){sizeof(isolet_tool), .name = "notify"}));

    isolet_run *run = NULL;
    check(isolet_run_start(engine, &options, &run));
    check(isolet_run_finish(run, answer, NULL));

    const isolet_result *result = isolet_run_result(run);
    bool ok = result->outcome == ISOLET_OUTCOME_OK;
    show("", result->out);
    show(ok ? "value: " : "", ok ? result->value : result->traceback);
    for (size_t i = 0; i < result->file_count; i++)
        printf("wrote %s, %zu bytes\n", result->files[i].path, result->files[i].content.size);
    printf("restore: %s\n", isolet_restore_name(result->stats->restore));

    isolet_run_free(run);
    isolet_tools_free(options.tools);
    isolet_engine_free(engine);
    return !ok;
}
