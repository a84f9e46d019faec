#include "cli/prompt.h"

#include "common/support.h"
#include "common/terminal.h"

#include <dlfcn.h>
#include <locale.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* libedit is opened only here, so that no other command waits for it or needs it. */
static struct {
    bool tried;
    char *(*read)(const char *prompt);
    int (*remember)(const char *line);
} editor;

static volatile sig_atomic_t interrupted;

static void on_interrupt(int number)
{
    (void)number;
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

enum prompt_outcome prompt_read(const char *prompt, struct evbuffer *into)
{
    interrupted = false;
    char *line = isatty(STDIN_FILENO) ? read_typed(prompt) : read_plain();
    if (!line)
        return interrupted ? PROMPT_INTERRUPTED : PROMPT_END;
    put_text(into, line);
    free(line);
    return PROMPT_LINE;
}
