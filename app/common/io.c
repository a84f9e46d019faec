/* The program's input and output: whole files, and the terminal that it shares with a guest.
 *
 * A guest may try to pass for this program, or to send the terminal commands. So its text is followed line by
 * line: control characters are escaped, and a line that starts with "isolet:" is quoted. */
#include "common/io.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

isolet_bytes bytes_of(struct evbuffer *buffer)
{
    size_t size = evbuffer_get_length(buffer);
    return (isolet_bytes){size ? (const char *)evbuffer_pullup(buffer, -1) : "", size};
}

void put_text(struct evbuffer *buffer, const char *text)
{
    evbuffer_add(buffer, text, strlen(text));
}

/* ---- Whole files ---- */

/* After a failed read or write: whether to try again. Another process may have made `fd` non-blocking. */
static bool becomes_ready(int fd, short events)
{
    if (errno == EAGAIN)
        poll(&(struct pollfd){.fd = fd, .events = events}, 1, -1);
    return errno == EAGAIN || errno == EINTR;
}

static bool too_large(const char *name, uint64_t most)
{
    errno = EFBIG;
    return problem("%s is larger than the limit of %" PRIu64 " bytes", name, most);
}

bool read_all(int fd, const char *name, uint64_t most, struct evbuffer *into)
{
    struct stat file;
    uint64_t expected = fstat(fd, &file) == 0 && S_ISREG(file.st_mode) ? (uint64_t)file.st_size : 0;
    if (expected > most)
        return too_large(name, most);
    for (uint64_t total = 0; total <= most;) {
        struct evbuffer_iovec space;
        evbuffer_reserve_space(into, (ssize_t)(total < expected ? expected - total + 1 : 1), &space, 1);
        ssize_t got = read(fd, space.iov_base, space.iov_len);
        if (got == 0)
            return true;
        if (got < 0 && !becomes_ready(fd, POLLIN))
            return problem("cannot read %s: %s", name, strerror(errno));
        space.iov_len = got < 0 ? 0 : (size_t)got;
        evbuffer_commit_space(into, &space, 1);
        total += space.iov_len;
    }
    return too_large(name, most);
}

bool read_file(const char *path, uint64_t most, struct evbuffer *into)
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return problem("cannot read %s: %s", path, strerror(errno));
    bool done = read_all(fd, path, most, into);
    close(fd);
    return done;
}

yyjson_doc *json_parse_file(const char *path, uint64_t most)
{
    struct evbuffer *text = evbuffer_new();
    yyjson_doc *document = NULL;
    if (read_file(path, most, text))
        document = json_parse_value(bytes_of(text), path);
    evbuffer_free(text);
    return document;
}

bool write_all(int fd, isolet_bytes bytes)
{
    for (size_t done = 0; done < bytes.size;) {
        ssize_t wrote = write(fd, bytes.data + done, bytes.size - done);
        if (wrote < 0 && !becomes_ready(fd, POLLOUT))
            return false;
        done += wrote < 0 ? 0 : (size_t)wrote;
    }
    return true;
}

/* ---- The terminal ---- */

#define OUR_MARK "isolet:"

/* One place where text ends up: stdout and stderr share it when they are the same file. */
struct screen {
    bool guarded;
    bool mid_line;
    bool after_return; /* the last byte was a carriage return, shown as a newline */
    size_t held;       /* so much of OUR_MARK starts this line, and is not written yet */
    int held_fd;
};

static struct screen error_screen = {.guarded = true};
static int output_error;

static struct screen *screen_of(int fd)
{
    static struct screen output_screen;
    static struct screen *for_stdout;
    if (fd == STDERR_FILENO)
        return &error_screen;
    if (!for_stdout) {
        struct stat out;
        struct stat err;
        bool same = fstat(STDOUT_FILENO, &out) == 0 && fstat(STDERR_FILENO, &err) == 0 &&
                    out.st_dev == err.st_dev && out.st_ino == err.st_ino;
        output_screen.guarded = isatty(STDOUT_FILENO);
        for_stdout = same ? &error_screen : &output_screen;
    }
    return for_stdout;
}

static void emit(int fd, isolet_bytes text)
{
    if (!write_all(fd, text) && fd == STDOUT_FILENO && !output_error)
        output_error = errno;
}

enum { ESCAPE_MAX = 8 };

/* Writes the character at `*at` to `out` in a form that a terminal only shows. Returns its length there. */
static size_t show_character(const char **at, const char *end, char *out)
{
    unsigned char byte = (unsigned char)*(*at)++;
    bool upper_control = byte == 0xc2 && *at < end && ((unsigned char)**at & 0xe0) == 0x80;
    if (upper_control)
        byte = (unsigned char)*(*at)++;
    if (upper_control || byte == 0x7f || (byte < ' ' && byte != '\t'))
        return (size_t)snprintf(out, ESCAPE_MAX, byte == '\n' ? "\\n" : "\\x%02x", byte);
    *out = (char)byte;
    return 1;
}

static void release_held(struct screen *screen)
{
    if (!screen->held)
        return;
    emit(screen->held_fd, (isolet_bytes){OUR_MARK, screen->held});
    screen->held = 0;
    screen->mid_line = true;
}

/* Returns whether `byte` goes on with OUR_MARK at the start of a line, and so is dealt with. */
static bool follow_mark(struct screen *screen, char byte, struct evbuffer *shown)
{
    if (screen->mid_line)
        return false;
    bool follows = byte == OUR_MARK[screen->held];
    screen->held += follows;
    if (follows && screen->held < strlen(OUR_MARK))
        return true;
    put_text(shown, follows ? "> " : "");
    evbuffer_add(shown, OUR_MARK, screen->held);
    screen->held = 0;
    screen->mid_line = true;
    return follows;
}

/* A carriage return could rewrite a line into anything, so it starts a new one. */
static void guard(struct screen *screen, isolet_bytes text, struct evbuffer *shown)
{
    for (const char *at = text.data, *end = at + text.size; at < end;) {
        char byte = *at;
        bool ends_pair = byte == '\n' && screen->after_return;
        screen->after_return = byte == '\r';
        if (ends_pair || follow_mark(screen, byte, shown)) {
            at++;
        } else if (byte == '\n' || byte == '\r') {
            put_text(shown, "\n");
            screen->mid_line = false;
            at++;
        } else {
            char character[ESCAPE_MAX];
            evbuffer_add(shown, character, show_character(&at, end, character));
        }
    }
}

void terminal_write_guest(isolet_stream stream, isolet_bytes text)
{
    int fd = (int)stream;
    struct screen *screen = screen_of(fd);
    if (!text.size)
        return;
    if (!screen->guarded) {
        screen->mid_line = text.data[text.size - 1] != '\n';
        emit(fd, text);
        return;
    }
    struct evbuffer *shown = evbuffer_new();
    guard(screen, text, shown);
    screen->held_fd = fd;
    emit(fd, bytes_of(shown));
    evbuffer_free(shown);
}

void terminal_flush_guest(void)
{
    release_held(screen_of(STDOUT_FILENO));
    release_held(&error_screen);
}

void terminal_write_own(isolet_stream stream, isolet_bytes text)
{
    int fd = (int)stream;
    struct screen *screen = screen_of(fd);
    release_held(screen);
    if (screen->mid_line) {
        emit(fd, isolet_text("\n"));
        screen->mid_line = false;
    }
    emit(fd, text);
}

int terminal_error(void)
{
    return output_error;
}

/* It allocates nothing, since it also reports that memory has run out. */
void complain(const char *format, ...)
{
    char text[1024];
    char line[sizeof OUR_MARK + sizeof text * 4 + ESCAPE_MAX] = OUR_MARK " ";
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    size_t size = strlen(line);
    for (const char *at = text, *end = text + strlen(text); at < end;)
        size += show_character(&at, end, line + size);
    line[size++] = '\n';
    terminal_write_own(ISOLET_STDERR, (isolet_bytes){line, size});
}

int exit_for_status(isolet_status status, const char *subject)
{
    problem("%s%s%s", subject ? subject : "", subject ? ": " : "", isolet_last_error());
    return exit_for_failure(status);
}

int exit_for_failure(isolet_status status)
{
    complain("%s", problem_text());
    switch (status) {
    case ISOLET_E_LIMIT:
        return EXIT_LIMIT;
    case ISOLET_E_CONFLICT:
        return EXIT_FAILED;
    case ISOLET_E_NOMEM:
    case ISOLET_E_SYSTEM:
    case ISOLET_E_VERIFY:
        return EXIT_HOST;
    default:
        return EXIT_USAGE;
    }
}

int exit_for_problem(void)
{
    complain("%s", problem_text());
    return EXIT_USAGE;
}
