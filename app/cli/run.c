/* `isolet run`: runs Python or a WASI program once, and shows its output and its result. */
#include "cli/cli.h"
#include "cli/displays.h"
#include "cli/drive.h"
#include "cli/files.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WASM_MAGIC "\0asm"
#define PROGRAM_MAX (1024 * MIB)

struct seed {
    bool given;
    uint64_t value;
};

struct run_command {
    struct settings settings;
    const char *code, *out_path, *session_path, *stdin_path;
    struct words operands, input_words, file_words, env;
    struct seed seed;
    uint64_t returns;
    bool json, trace, frames, is_wide, applies, forces;

    const char *path; /* of the program; NULL for -c and stdin */
    bool streamed, is_wasm;
    struct words args;
    struct evbuffer *program;
    struct evbuffer *inputs, *input; /* the second is stdin */
    struct file_list files;
    int out_folder;
    struct session_file session;
};

/* ---- Options ---- */

static bool option_seed(const char *text, void *target)
{
    struct seed *seed = target;
    seed->given = true;
    return option_count(text, &seed->value);
}

#define AT(member) offsetof(struct run_command, member)

static const struct option run_options[] = {
    {"-c", "CODE", option_text, AT(code), "Run this Python, in place of a file"},
    {"--input", "NAME=JSON", option_assignment, AT(input_words), "Set a global; NAME=@FILE reads the JSON"},
    {"--file", "PATH", option_repeated, AT(file_words), "Copy in a file or folder; NAME=PATH renames it"},
    {"--stdin", "FILE", option_text, AT(stdin_path), "The program's standard input; - for this command's"},
    {"--env", "NAME=VALUE", option_assignment, AT(env), "Set an environment variable"},
    {"--apply", NULL, option_switch, AT(applies), "If the program succeeds, write its changes to the mounts"},
    {"--force", NULL, option_switch, AT(forces), "Apply over files that have changed meanwhile"},
    {"--out", "DIR", option_text, AT(out_path), "Copy out the files that the program wrote or displayed"},
    {"--session", "FILE", option_text, AT(session_path), "Keep Python's state in FILE from run to run"},
    ALLOW_DIVERGENCE_OPTION(AT(session.allows_divergence)),
    {"--returns", "WHAT", option_returns, AT(returns),
     "The last expression's value, display, text, brief or nothing"},
    {"--frames", NULL, option_switch, AT(frames), "Let arrays and DataFrames cross by columns"},
    {"--seed", "N", option_seed, AT(seed), "Make Python's random numbers repeatable"},
    {"--wide-maxsize", NULL, option_switch, AT(is_wide), "Have sys.maxsize be 2**63 - 1"},
    {"--json", NULL, option_switch, AT(json), "Print the whole result as one line of JSON"},
    {"--trace", NULL, option_switch, AT(trace), "Draw a timeline of the tool calls on stderr"},
    {0},
};

static int parse_arguments(struct run_command *self, char **args)
{
    const struct option_group groups[] = {
        {"Options", run_options, self},
        {"Tools", tool_options, &self->settings},
        {"Folders and URLs", grant_options, &self->settings},
        {"Limits", limit_options(), &self->settings},
        {"Engine", engine_options, &self->settings},
        {0},
    };
    const struct usage usage = {
        .command = "run",
        .synopsis =
            "(FILE.py | FILE.wasm | - | -c CODE) [OPTION]... [-- ARG...]\n\n"
            "Runs a program in a fresh isolate. It sees no file, variable or network of this machine,\n"
            "only what the options give it. Its output is shown as it comes, and then its value, the\n"
            "last expression, as JSON. With -, early reads start while stdin is still arriving.",
        .epilogue =
            "Examples:\n"
            "  isolet run -c 'sum(xs)' --input 'xs=[1, 2, 3]'\n"
            "  isolet run report.py --file orders.csv --tools tools.json --out results\n\n"
            "A tools file is a list such as\n"
            "  [{\"name\": \"rate\", \"command\": [\"python3\", \"rate.py\"], \"early\": true}]\n"
            "A command reads {\"name\", \"args\", \"kwargs\"} on stdin and prints its answer as JSON.\n\n"
            "Exit codes: 0 done, 1 the program failed, 2 wrong usage, 124 a limit,\n"
            "125 this machine failed, 130 interrupted.",
        .groups = groups,
        .operands = &self->operands,
    };
    return options_parse(&usage, args);
}

/* ---- Reading what the options name ---- */

static bool has_suffix(const char *text, const char *suffix)
{
    size_t size = strlen(text);
    return size >= strlen(suffix) && strcmp(text + size - strlen(suffix), suffix) == 0;
}

static bool read_program(struct run_command *self)
{
    self->args = self->operands;
    if (self->code) {
        put_text(self->program, self->code);
        return true;
    }
    if (!self->operands.count)
        return problem("name a program: a file, - for stdin, or -c CODE; see 'isolet run --help'");
    self->args = (struct words){self->operands.items + 1, self->operands.count - 1};
    self->streamed = strcmp(self->operands.items[0], "-") == 0;
    if (self->streamed)
        return true;
    self->path = self->operands.items[0];
    if (!read_file(self->path, PROGRAM_MAX, self->program))
        return false;
    isolet_bytes start = bytes_of(self->program);
    self->is_wasm =
        has_suffix(self->path, ".wasm") || (start.size >= 4 && memcmp(start.data, WASM_MAGIC, 4) == 0);
    return true;
}

static bool check_options_apply(const struct run_command *self)
{
    const struct grants *grants = &self->settings.grants;
    const struct {
        const char *name;
        bool given;
    } for_python[] = {
        {"--input", self->input_words.count > 0},
        {"--tools", self->settings.tools_path != NULL},
        {"--session", self->session_path != NULL},
        {"--seed", self->seed.given},
        {"--returns", self->returns != ISOLET_RETURNS_VALUE},
        {"--frames", self->frames},
        {"--wide-maxsize", self->is_wide},
        {"--mount", grants->writable.count || grants->read_only.count},
        {"--allow", grants->allow.count > 0},
    };
    for (size_t i = 0; i < COUNT_OF(for_python); i++)
        if (for_python[i].given && self->is_wasm)
            return problem("%s is only for Python", for_python[i].name);
    if (self->applies && !grants->writable.count)
        return problem("--apply needs --mount NAME=PATH");
    return !self->forces || self->applies || problem("--force needs --apply");
}

static bool add_input(struct run_command *self, const char *word)
{
    int length = (int)strcspn(word, "=");
    const char *value = word + length + 1;
    yyjson_doc *document = *value == '@' ? json_parse_file(value + 1, self->settings.limits.message)
                                         : json_parse_value(isolet_text(value), "its value");
    if (!document)
        return problem("--input %.*s: %s%s", length, word, problem_text(),
                       *value && strchr("@[{\"", *value) ? ""
                                                         : "; a string needs quotes, as in name='\"text\"'");
    json_put_string(sink_for(self->inputs), (isolet_bytes){word, (size_t)length});
    put_text(self->inputs, ":");
    json_put_parsed(sink_for(self->inputs), yyjson_doc_get_root(document));
    yyjson_doc_free(document);
    return true;
}

/* A WASI program gets this command's stdin unless it is given another. */
static bool read_stdin(struct run_command *self)
{
    uint64_t most = self->settings.limits.message;
    if (self->stdin_path && strcmp(self->stdin_path, "-") != 0)
        return read_file(self->stdin_path, most, self->input);
    if (self->stdin_path && self->streamed)
        return problem("the program and --stdin cannot both be -");
    bool reads = self->stdin_path || (self->is_wasm && !isatty(STDIN_FILENO));
    return !reads || read_all(STDIN_FILENO, "stdin", most, self->input);
}

static bool read_inputs(struct run_command *self)
{
    for (size_t i = 0; i < self->input_words.count; i++) {
        put_text(self->inputs, i ? "," : "{");
        if (!add_input(self, self->input_words.items[i]))
            return false;
    }
    put_text(self->inputs, self->input_words.count ? "}" : "");
    return true;
}

static int prepare(struct run_command *self)
{
    self->files.room = self->settings.limits.files;
    errno = 0;
    if (!read_program(self) || !check_options_apply(self) ||
        !files_add_all(&self->files, &self->file_words) || !read_inputs(self) || !read_stdin(self)) {
        bool at_limit = errno == EFBIG;
        complain("%s", problem_text());
        return at_limit ? EXIT_LIMIT : EXIT_USAGE;
    }
    int code = settings_open(&self->settings);
    if (code == EXIT_DONE && self->session_path)
        code = session_file_open(&self->session, self->session_path, &self->settings);
    if (code != EXIT_DONE || !self->out_path)
        return code;
    self->out_folder = files_open_folder(self->out_path);
    return self->out_folder < 0 ? exit_for_problem() : EXIT_DONE;
}

/* ---- The run ---- */

static isolet_status start_wasm(struct run_command *self, isolet_run **run)
{
    isolet_wasm_options options = ISOLET_WASM_OPTIONS_INIT;
    options.module = bytes_of(self->program);
    options.name = basename(self->path);
    options.args = self->args.items;
    options.arg_count = self->args.count;
    options.env = self->env.items;
    options.env_count = self->env.count;
    options.input = bytes_of(self->input);
    options.files = self->files.items;
    options.file_count = self->files.count;
    options.limits = &self->settings.limits;
    options.flags = self->json ? 0 : ISOLET_RUN_OUTPUT_EVENTS;
    return isolet_wasm_start(self->settings.engine, &options, run);
}

/* The program learns its file's name, and not where on this machine that is. */
static isolet_status start_python(struct run_command *self, isolet_run **run)
{
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    options.source = bytes_of(self->program);
    options.name = self->path ? basename(self->path) : NULL;
    options.args = self->args.items;
    options.arg_count = self->args.count;
    options.inputs = bytes_of(self->inputs);
    options.input = bytes_of(self->input);
    options.env = self->env.items;
    options.env_count = self->env.count;
    options.mounts = self->settings.grants.mounts;
    options.network = self->settings.grants.network;
    options.files = self->files.items;
    options.file_count = self->files.count;
    options.tools = self->settings.tools ? self->settings.tools->declared : NULL;
    options.limits = &self->settings.limits;
    options.seed = self->seed.value;
    options.returns = self->returns;
    options.flags =
        (self->json ? 0 : ISOLET_RUN_OUTPUT_EVENTS) | (self->code ? 0 : ISOLET_RUN_SOURCE_IS_FILE) |
        (self->streamed ? ISOLET_RUN_STREAMED_SOURCE : 0) | (self->seed.given ? ISOLET_RUN_SEEDED : 0) |
        (self->frames ? ISOLET_RUN_FRAMES : 0) | (self->is_wide ? ISOLET_RUN_WIDE_MAXSIZE : 0) |
        (self->settings.no_early_reads ? ISOLET_RUN_NO_EARLY_READS : 0);
    return self->session.session ? isolet_session_start(self->session.session, &options, run)
                                 : isolet_run_start(self->settings.engine, &options, run);
}

static void show_result(const struct run_command *self, const isolet_result *result)
{
    struct evbuffer *line = evbuffer_new();
    if (!self->json)
        displays_print(result);
    if (self->json) {
        put_text(line, "{");
        result_put_members(sink_for(line), result);
        put_text(line, "}\n");
    } else if (self->returns != ISOLET_RETURNS_VALUE && result->value_is_repr) {
        displays_print_text(result->value);
    } else if (!bytes_equal(result->value, LITERAL("null"))) {
        json_put_value(sink_for(line), result->value);
        put_text(line, "\n");
    }
    if (evbuffer_get_length(line))
        terminal_write_own(ISOLET_STDOUT, bytes_of(line));
    evbuffer_free(line);
    if (!self->json && !terminal_error())
        drive_report(result, &self->settings.limits);
    if (self->trace)
        trace_print(result);
}

static bool write_files(const struct run_command *self, const isolet_result *result)
{
    bool all = !self->out_path || displays_write(self->out_folder, result);
    for (size_t i = 0; self->out_path && i < result->file_count; i++)
        if (!files_write(self->out_folder, &result->files[i])) {
            complain("%s", problem_text());
            all = false;
        }
    return all;
}

static int exit_for_outcome(isolet_outcome outcome)
{
    if (outcome == ISOLET_OUTCOME_CPU || outcome == ISOLET_OUTCOME_WALL || outcome == ISOLET_OUTCOME_MEMORY)
        return EXIT_LIMIT;
    return outcome == ISOLET_OUTCOME_OK ? EXIT_DONE : EXIT_FAILED;
}

/* With a session, that is all that its turns have changed. */
static int apply_changes(const struct run_command *self, const isolet_result *result)
{
    isolet_session *session = self->session.session;
    isolet_buffer all = {0};
    if (result->outcome != ISOLET_OUTCOME_OK) {
        complain("nothing was applied, since the program did not succeed");
        return EXIT_DONE;
    }
    isolet_status status = session ? isolet_session_changes(session, &all) : ISOLET_OK;
    if (status == ISOLET_OK)
        status = isolet_mounts_apply(self->settings.grants.mounts,
                                     session ? (isolet_bytes){all.data, all.size} : result->changes, session,
                                     self->forces ? ISOLET_APPLY_FORCE : 0);
    isolet_buffer_free(&all);
    return status == ISOLET_OK ? EXIT_DONE : exit_for_status(status, NULL);
}

/* What lasts is written first, so that whoever reads the result finds the files there. */
static int finish(struct run_command *self, const isolet_result *result)
{
    bool changed = !result->rolled_back && result->outcome != ISOLET_OUTCOME_PAUSED;
    int applied = self->applies ? apply_changes(self, result) : EXIT_DONE;
    int saved = (changed ? session_file_save(&self->session) : EXIT_DONE) ?: applied;
    bool written = write_files(self, result);
    show_result(self, result);
    return saved != EXIT_DONE ? saved
           : written          ? drive_exit_code(exit_for_outcome(result->outcome))
                              : EXIT_HOST;
}

static int execute(struct run_command *self)
{
    int code = prepare(self);
    if (code != EXIT_DONE)
        return code;
    isolet_run *run;
    isolet_status status = self->is_wasm ? start_wasm(self, &run) : start_python(self, &run);
    if (status != ISOLET_OK)
        return exit_for_status(status, NULL);
    code = drive(run, &self->settings, self->streamed);
    if (code == EXIT_DONE)
        code = finish(self, isolet_run_result(run));
    isolet_run_free(run);
    return code;
}

static void release(struct run_command *self)
{
    struct words *lists[] = {&self->operands, &self->input_words, &self->file_words, &self->env};
    for (size_t i = 0; i < COUNT_OF(lists); i++)
        free((void *)lists[i]->items);
    evbuffer_free(self->program);
    evbuffer_free(self->inputs);
    evbuffer_free(self->input);
    files_clear(&self->files);
    session_file_close(&self->session);
    settings_close(&self->settings);
}

int command_run(char **args)
{
    struct run_command self = {.settings = SETTINGS_INIT,
                               .program = evbuffer_new(),
                               .inputs = evbuffer_new(),
                               .input = evbuffer_new()};
    int code = parse_arguments(&self, args);
    if (code == OPTIONS_GO_ON)
        code = execute(&self);
    release(&self);
    return code;
}
