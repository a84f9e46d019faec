/* `isolet isolated`: makes one call of the isolated-run interface, from a module or from a request as JSON.
 */
#include "base/base.h"
#include "cli/cli.h"
#include "cli/drive.h"
#include "common/support.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Well past the interface's own limits, so that its checks are the ones that speak. */
#define FILE_MAX (64 * MIB)

struct isolated_command {
    struct settings settings;
    struct words operands, runners;
    const char *request_path, *input, *scope, *digest;
    bool json;

    yyjson_doc *request;
    struct evbuffer *program_text, *input_text;
    char own_digest[2 * sizeof(struct sha256) + 1];
    isolet_isolated_options options;
};

static bool option_cpu(const char *text, void *target)
{
    return (option_seconds(text, target) && *(double *)target <= ISOLET_ISOLATED_CPU_MAX) ||
           problem("a number of seconds above 0 and at most %g", ISOLET_ISOLATED_CPU_MAX);
}

#define AT(member) offsetof(struct isolated_command, member)

static const struct option module_options[] = {
    {"--input", "JSON", option_text, AT(input), "{\"args\": [...], \"files\": {...}}; @FILE reads it ({})"},
    {"--scope", "NAME", option_text, AT(scope), "The cache's partition (default)"},
    {"--digest", "HEX", option_text, AT(digest), "The SHA-256 that the module must have"},
    {0},
};

static const struct option host_options[] = {
    {"--request", "FILE", option_text, AT(request_path), "The five arguments as a JSON object; - for stdin"},
    {"--runner", "NAME", option_repeated, AT(runners), "A runner that is permitted (" DEFAULT_RUNNER ")"},
    {"--cpu", "SECONDS", option_cpu, AT(settings.limits.cpu), "Time spent computing (1, the most)"},
    {"--memory", "MIB", option_mebibytes, AT(settings.limits.memory), "The program's memory (%g)"},
    {"--isolation", "MODE", option_isolation, AT(settings.engine_options.isolation), ISOLATION_HELP},
    {"--json", NULL, option_switch, AT(json), "Print a refusal as JSON on stdout"},
    {0},
};

static int parse_arguments(struct isolated_command *self, char **args)
{
    const struct option_group groups[] = {
        {"With FILE.wasm", module_options, self},
        {"Options", host_options, self},
        {0},
    };
    const struct usage usage = {
        .command = "isolated",
        .synopsis = "(FILE.wasm | --request FILE) [OPTION]...\n\n"
                    "Makes one call of the isolated-run interface 0.1.0, and prints its result as JSON.\n"
                    "A request is {\"runner\", \"scope\", \"digest\", \"program\", \"input\"}.",
        .epilogue = "Exit codes: 0 the result is ok, 1 it is not, 2 the call was refused, 124 a limit,\n"
                    "125 this machine failed, 130 interrupted.",
        .groups = groups,
        .operands = &self->operands,
    };
    return options_parse(&usage, args);
}

static bool read_request(struct isolated_command *self)
{
    if (self->input || self->scope || self->digest)
        return problem("--input, --scope and --digest go with FILE.wasm; a request holds its own");
    bool is_stdin = strcmp(self->request_path, "-") == 0;
    const char *name = is_stdin ? "stdin" : self->request_path;
    if (!(is_stdin ? read_all(STDIN_FILENO, name, FILE_MAX, self->program_text)
                   : read_file(name, FILE_MAX, self->program_text)))
        return false;
    self->request = json_parse(bytes_of(self->program_text), name);
    return self->request &&
           (isolated_read_request(yyjson_doc_get_root(self->request), self->input_text, &self->options) ||
            problem("%s: %s", name, problem_text()));
}

static bool read_module(struct isolated_command *self)
{
    struct evbuffer *module = evbuffer_new();
    bool done = read_file(self->operands.items[0], FILE_MAX, module);
    struct sha256 digest = sha256_of(bytes_of(module));
    hex_encode(self->own_digest, digest.bytes, sizeof digest);
    base64_put(sink_for(self->program_text), bytes_of(module));
    evbuffer_free(module);
    if (self->input && *self->input == '@')
        done = done && read_file(self->input + 1, FILE_MAX, self->input_text);
    else
        put_text(self->input_text, self->input ? self->input : "{}");
    self->options.runner = isolet_text(self->options.permitted[0]);
    self->options.scope = isolet_text(self->scope ? self->scope : "default");
    self->options.digest = isolet_text(self->digest ? self->digest : self->own_digest);
    self->options.program = bytes_of(self->program_text);
    self->options.input = without_byte_order_mark(bytes_of(self->input_text));
    return done;
}

static bool read_arguments(struct isolated_command *self)
{
    if (self->operands.count + (self->request_path != NULL) != 1)
        return problem("name one module, or --request FILE; see 'isolet isolated --help'");
    self->options = isolated_options(&self->runners, &self->settings.limits);
    return self->request_path ? read_request(self) : read_module(self);
}

static int exit_for_reply(const isolet_isolated_reply *reply)
{
    switch (reply->code) {
    case ISOLET_ISOLATED_OK: {
        yyjson_doc *result = json_parse(reply->text, "the result");
        bool ok = yyjson_is_true(yyjson_obj_get(yyjson_doc_get_root(result), "ok"));
        yyjson_doc_free(result);
        return ok ? EXIT_DONE : EXIT_FAILED;
    }
    case ISOLET_ISOLATED_INPUT_TOO_LARGE:
    case ISOLET_ISOLATED_COMPILER_LIMIT:
    case ISOLET_ISOLATED_CPU_LIMIT:
    case ISOLET_ISOLATED_MEMORY_LIMIT:
    case ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE:
        return EXIT_LIMIT;
    case ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8:
        return EXIT_FAILED;
    case ISOLET_ISOLATED_HOST_FAILURE:
        return EXIT_HOST;
    default:
        return EXIT_USAGE;
    }
}

static void show_reply(const struct isolated_command *self, const isolet_isolated_reply *reply)
{
    if (reply->code != ISOLET_ISOLATED_OK && !self->json) {
        complain("%s: %.*s", isolet_isolated_code_name(reply->code), (int)reply->text.size, reply->text.data);
        return;
    }
    struct evbuffer *line = evbuffer_new();
    result_put_isolated(sink_for(line), reply);
    put_text(line, "\n");
    terminal_write_own(ISOLET_STDOUT, bytes_of(line));
    evbuffer_free(line);
}

static int execute(struct isolated_command *self)
{
    int code = read_arguments(self) ? settings_open(&self->settings) : exit_for_problem();
    if (code != EXIT_DONE)
        return code;
    isolet_run *run;
    isolet_status status = isolet_isolated_start(self->settings.engine, &self->options, &run);
    if (status != ISOLET_OK)
        return exit_for_status(status, NULL);
    code = drive(run, &self->settings, false);
    if (code == EXIT_DONE) {
        show_reply(self, isolet_isolated_result(run));
        code = drive_exit_code(exit_for_reply(isolet_isolated_result(run)));
    }
    isolet_run_free(run);
    return code;
}

int command_isolated(char **args)
{
    struct isolated_command self = {
        .settings = SETTINGS_INIT, .program_text = evbuffer_new(), .input_text = evbuffer_new()};
    int code = parse_arguments(&self, args);
    if (code == OPTIONS_GO_ON)
        code = execute(&self);
    free((void *)self.operands.items);
    free((void *)self.runners.items);
    yyjson_doc_free(self.request);
    evbuffer_free(self.program_text);
    evbuffer_free(self.input_text);
    settings_close(&self.settings);
    return code;
}
