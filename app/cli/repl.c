/* `isolet repl`: reads Python statement by statement, and runs each as a turn of one session. */
#include "cli/cli.h"
#include "cli/displays.h"
#include "cli/drive.h"
#include "cli/files.h"

#include <dlfcn.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* ---- Reading lines ---- */

/* libedit is opened only here, so that no other command waits for it or needs it. */
static struct {
    bool tried;
    char *(*read)(const char *prompt);
    int (*remember)(const char *line);
} editor;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number UNUSED)
{
    interrupted = true;
}

static void open_editor(void)
{
    editor.tried = true;
    void *library = isatty(STDOUT_FILENO) ? dlopen("libedit.so.2", RTLD_NOW) : NULL;
    library = library || !isatty(STDOUT_FILENO) ? library : dlopen("libedit.so.0", RTLD_NOW);
    if (!library)
        return;
    (void)setlocale(LC_CTYPE, "");
    int *no_completion = dlsym(library, "rl_inhibit_completion"); /* it would offer the host's file names */
    if (no_completion)
        *no_completion = 1;
    editor.remember = (int (*)(const char *))dlsym(library, "add_history");
    editor.read = editor.remember ? (char *(*)(const char *))dlsym(library, "readline") : NULL;
}

static char *read_plain(void)
{
    char *line = NULL;
    size_t capacity = 0;
    if (getline(&line, &capacity, stdin) < 0) {
        clearerr(stdin);
        free(line);
        return NULL;
    }
    line[strcspn(line, "\r\n")] = '\0';
    return line;
}

static char *read_typed(const char *prompt)
{
    struct sigaction before;
    char *line;
    if (!editor.tried)
        open_editor();
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, &before);
    terminal_write_own(ISOLET_STDERR, isolet_text(editor.read ? "" : prompt));
    line = editor.read ? editor.read(prompt) : read_plain();
    sigaction(SIGINT, &before, NULL);
    if (!line)
        terminal_write_own(ISOLET_STDERR, isolet_text("\n"));
    else if (*line && editor.read)
        editor.remember(line);
    return line;
}

enum prompt_outcome { PROMPT_LINE, PROMPT_INTERRUPTED, PROMPT_END };

/* Appends a line to `into`, without its end. Only a terminal gets the prompt, editing and history. */
static enum prompt_outcome prompt_read(const char *prompt, struct evbuffer *into)
{
    interrupted = false;
    char *line = isatty(STDIN_FILENO) ? read_typed(prompt) : read_plain();
    if (!line)
        return interrupted ? PROMPT_INTERRUPTED : PROMPT_END;
    put_text(into, line);
    free(line);
    return PROMPT_LINE;
}

/* ---- Statements ---- */

struct repl {
    struct settings settings;
    const char *session_path;
    struct words file_words;
    bool trace;

    struct file_list files; /* until a turn has kept them */
    struct session_file session;
    bool ended;   /* by the user */
    bool stopped; /* by a signal, or a stdout that takes no more */
};

/* Python knows best when a statement is whole and how a value looks. These run in isolates of their own. */
static const char count_missing_lines[] = "import ast, codeop\n"
                                          "compiler = codeop.CommandCompiler()\n"
                                          "compiler.compiler.flags |= ast.PyCF_ALLOW_TOP_LEVEL_AWAIT\n"
                                          "int(compiler(x) is None)";
static const char print_repr[] = "print(repr(x))";

/* Returns a finished run of `source` with the JSON in `argument` as x, or NULL. Frees `argument`. */
static isolet_run *ask_python(const struct repl *self, const char *source, struct evbuffer *argument)
{
    isolet_run *run = NULL;
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    evbuffer_prepend(argument, "{\"x\":", strlen("{\"x\":"));
    put_text(argument, "}");
    options.source = isolet_text(source);
    options.inputs = bytes_of(argument);
    bool done = isolet_run_start(self->settings.engine, &options, &run) == ISOLET_OK &&
                isolet_run_finish(run, NULL, NULL) == ISOLET_OK &&
                isolet_run_result(run)->outcome == ISOLET_OUTCOME_OK;
    evbuffer_free(argument);
    if (done)
        return run;
    isolet_run_free(run);
    return NULL;
}

/* A syntax error counts as whole, for the turn to report. */
static bool is_whole(const struct repl *self, isolet_bytes source)
{
    struct evbuffer *argument = evbuffer_new();
    json_put_string(sink_for(argument), source);
    isolet_run *run = ask_python(self, count_missing_lines, argument);
    bool whole = !run || bytes_equal(isolet_run_result(run)->value, LITERAL("0"));
    isolet_run_free(run);
    return whole;
}

static void show_value(const struct repl *self, const isolet_result *result)
{
    struct evbuffer *argument = evbuffer_new();
    evbuffer_add(argument, result->value.data, result->value.size);
    isolet_run *run = ask_python(self, result->value_is_repr ? "print(x)" : print_repr, argument);
    terminal_write_own(ISOLET_STDOUT, isolet_text(""));
    terminal_write_guest(ISOLET_STDOUT, run ? isolet_run_result(run)->out : result->value);
    terminal_write_own(ISOLET_STDOUT, isolet_text(""));
    isolet_run_free(run);
}

static void show_result(struct repl *self, const isolet_result *result)
{
    displays_print(result);
    if (!bytes_equal(result->value, LITERAL("null")))
        show_value(self, result);
    drive_report(result, &self->settings.limits);
    if (result->rolled_back)
        complain("the session is as it was before this statement");
    if (self->trace && result->call_count)
        trace_print(result);
}

/* The turn's own exit would only end the turn. */
static bool asks_to_leave(isolet_bytes source)
{
    return bytes_equal(source, LITERAL("exit")) || bytes_equal(source, LITERAL("exit()")) ||
           bytes_equal(source, LITERAL("quit")) || bytes_equal(source, LITERAL("quit()"));
}

static void take_turn(struct repl *self, isolet_bytes source)
{
    isolet_run *run;
    isolet_run_options options = ISOLET_RUN_OPTIONS_INIT;
    options.source = source;
    options.files = self->files.items;
    options.file_count = self->files.count;
    options.flags =
        ISOLET_RUN_OUTPUT_EVENTS | (self->settings.no_early_reads ? ISOLET_RUN_NO_EARLY_READS : 0);
    isolet_status status = isolet_session_start(self->session.session, &options, &run);
    if (status != ISOLET_OK) {
        exit_for_status(status, NULL);
        return;
    }
    if (drive(run, &self->settings, false) == EXIT_DONE) {
        show_result(self, isolet_run_result(run));
        if (!isolet_run_result(run)->rolled_back)
            files_clear(&self->files);
    }
    isolet_run_free(run);
    self->stopped =
        terminal_error() || (drive_signal() && (drive_signal() != SIGINT || !isatty(STDIN_FILENO)));
}

/* Leaves `source` empty if the statement was given up. */
static void read_statement(struct repl *self, struct evbuffer *source)
{
    for (const char *prompt = ">>> ";; prompt = "... ") {
        enum prompt_outcome outcome = prompt_read(prompt, source);
        self->ended = outcome == PROMPT_END || asks_to_leave(bytes_of(source));
        if (outcome == PROMPT_INTERRUPTED || asks_to_leave(bytes_of(source)))
            evbuffer_drain(source, SIZE_MAX);
        if (self->ended || !evbuffer_get_length(source) || is_whole(self, bytes_of(source)))
            return;
        put_text(source, "\n");
    }
}

static int prepare(struct repl *self)
{
    self->files.room = self->settings.limits.files;
    int code =
        files_add_all(&self->files, &self->file_words) ? settings_open(&self->settings) : exit_for_problem();
    return code == EXIT_DONE ? session_file_open(&self->session, self->session_path, &self->settings) : code;
}

static int converse(struct repl *self)
{
    int code = prepare(self);
    if (code != EXIT_DONE)
        return code;
    if (isatty(STDIN_FILENO))
        complain("Python %s in an isolate. Ctrl-C stops a statement, and Ctrl-D leaves.",
                 isolet_engine_describe(self->settings.engine)->python_version);
    while (!self->ended && !self->stopped) {
        struct evbuffer *source = evbuffer_new();
        read_statement(self, source);
        if (evbuffer_get_length(source))
            take_turn(self, bytes_of(source));
        evbuffer_free(source);
    }
    code = session_file_save(&self->session);
    return code == EXIT_DONE && self->stopped ? drive_exit_code(code) : code;
}

/* ---- The command ---- */

#define AT(member) offsetof(struct repl, member)

static const struct option repl_options[] = {
    {"--file", "PATH", option_repeated, AT(file_words), "Copy in a file or folder; NAME=PATH renames it"},
    {"--session", "FILE", option_text, AT(session_path), "Load the state from FILE, and save it on leaving"},
    ALLOW_DIVERGENCE_OPTION(AT(session.allows_divergence)),
    {"--trace", NULL, option_switch, AT(trace), "Draw a timeline of each statement's tool calls"},
    {0},
};

int command_repl(char **args)
{
    struct repl self = {.settings = SETTINGS_INIT};
    const struct option_group groups[] = {
        {"Options", repl_options, &self},
        {"Tools", tool_options, &self.settings},
        {"Folders and URLs", grant_options, &self.settings},
        {"Limits, for each statement", limit_options(), &self.settings},
        {"Engine", engine_options, &self.settings},
        {0},
    };
    const struct usage usage = {
        .command = "repl",
        .synopsis =
            "[OPTION]...\n\nRuns each statement that you type as a turn of one session. A statement that\n"
            "passes a limit, or that Ctrl-C stops, is rolled back.",
        .groups = groups,
    };
    int code = options_parse(&usage, args);
    if (code == OPTIONS_GO_ON)
        code = converse(&self);
    free((void *)self.file_words.items);
    files_clear(&self.files);
    session_file_close(&self.session);
    settings_close(&self.settings);
    return code;
}
