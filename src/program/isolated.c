/* The isolated-run interface as a kind of run. It takes an invocation (invocation.c), runs the program
 * (execution.c), and always ends with a reply: the result as JSON, or a code with a message. The program is
 * a Yuyan program (yuyan.c), or else a WASI command, for which the run's flat files are copied into a file
 * system and back. */
#include "program/isolated.h"

#include "base/base.h"
#include "fs/fs.h"
#include "program/invocation.h"
#include "program/javascript.h"

/* ---- The reply ---- */

enum { REASON_CHARACTERS = 300, FILES_MAX = 256, FILE_BYTES_MAX = 1 << 20 };

/* The error and the paths are far larger than the rest, and JSON writes at most six bytes for one. */
enum { REPLY_MAX = 6 * (YUYAN_BYTES_MAX + FLAT_PATHS_MAX) };

#define RUN_FAILED "隔离运行失败："
#define BAD_INPUT "隔离运行输入无效："

const struct isolated_code isolated_codes[] = {
    [ISOLET_ISOLATED_OK] = {"ok", "", ""},
    [ISOLET_ISOLATED_RUNNER_INVALID] = {"runner_invalid", "运行器名无效", ""},
    [ISOLET_ISOLATED_SCOPE_INVALID] = {"scope_invalid", "隔离范围无效", ""},
    [ISOLET_ISOLATED_DIGEST_INVALID] = {"digest_invalid", "产物摘要无效", ""},
    [ISOLET_ISOLATED_PROGRAM_INVALID] = {"program_invalid", "运行产物无效", ""},
    [ISOLET_ISOLATED_INPUT_TOO_LARGE] = {"input_too_large", "运行输入超过上限", ""},
    [ISOLET_ISOLATED_PROGRAM_NOT_BASE64] = {"program_not_base64", "运行产物无效：", "不是有效的 Base64"},
    [ISOLET_ISOLATED_DIGEST_MISMATCH] = {"digest_mismatch", "运行产物摘要不匹配", ""},
    [ISOLET_ISOLATED_RUNNER_NOT_PERMITTED] = {"runner_not_permitted", RUN_FAILED, "未授权的LOADER绑定："},
    [ISOLET_ISOLATED_RUNNER_NOT_BOUND] = {"runner_not_bound", RUN_FAILED, "绑定不存在："},
    [ISOLET_ISOLATED_PROGRAM_NOT_WASM] = {"program_not_wasm", RUN_FAILED, "动态 Worker 程序不是有效 Wasm"},
    [ISOLET_ISOLATED_COMPILER_LIMIT] = {"compiler_limit", RUN_FAILED, "程序超过编译限额："},
    [ISOLET_ISOLATED_INPUT_NOT_JSON] = {"input_not_json", BAD_INPUT, "输入不是有效 JSON"},
    [ISOLET_ISOLATED_ARGS_INVALID] = {"args_invalid", BAD_INPUT, "args 须为字符串数组"},
    [ISOLET_ISOLATED_FILES_INVALID] = {"files_invalid", BAD_INPUT, "files 须为路径到文字的对象"},
    [ISOLET_ISOLATED_CPU_LIMIT] = {"cpu_limit", RUN_FAILED, "Worker exceeded CPU time limit"},
    [ISOLET_ISOLATED_MEMORY_LIMIT] = {"memory_limit", RUN_FAILED, "Worker exceeded memory limit"},
    [ISOLET_ISOLATED_CANCELLED] = {"cancelled", RUN_FAILED, "运行已取消"},
    [ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE] = {"output_files_too_large", RUN_FAILED "500：",
                                                "运行数据超过上限"},
    [ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8] = {"output_file_not_utf8", RUN_FAILED "500：",
                                              "输出文件不是有效 UTF-8："},
    [ISOLET_ISOLATED_HOST_FAILURE] = {"host_failure", RUN_FAILED, ""},
};

/* Replaces the contents of `out` with the message of `code`, which for some codes ends in `detail`.
 * Returns `code`. */
static isolet_isolated_code write_refusal(struct buffer *out, isolet_isolated_code code, isolet_bytes detail)
{
    buffer_truncate(out, 0);
    buffer_put_bytes(out, bytes_from(isolated_codes[code].heading));
    size_t start = out->size;
    buffer_put_bytes(out, bytes_from(isolated_codes[code].reason));
    buffer_put_lossy(out, detail);
    out->size = start + js_cut(skip_bytes(buffer_bytes(out), start), REASON_CHARACTERS).size;
    return code;
}

static void put_text_member(struct buffer *out, const char *name, isolet_bytes text)
{
    struct buffer repaired = BUFFER(3 * text.size);
    if (!utf8_is_valid(text)) {
        buffer_put_lossy(&repaired, text);
        text = buffer_bytes(&repaired);
    }
    buffer_put_bytes(out, bytes_from(name));
    js_put_json(out, text);
    if (repaired.status)
        out->status = repaired.status;
    buffer_clear(&repaired);
}

static isolet_isolated_code put_returned_files(struct buffer *out, const struct flat_files *files)
{
    size_t count = 0;
    size_t bytes = 0;
    const struct flat_file *file = NULL;
    TAILQ_FOREACH(file, &files->in_order, link)
    {
        if (!flat_is_returned(file->path))
            continue;
        bytes += file->content.size;
        if (bytes > FILE_BYTES_MAX || count == FILES_MAX)
            return write_refusal(out, ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE, LITERAL(""));
        if (!utf8_is_valid(file->content))
            return write_refusal(out, ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8, file->shown);
        buffer_put_bytes(out, count++ ? LITERAL(",") : LITERAL(""));
        js_put_json(out, file->path);
        buffer_put_bytes(out, LITERAL(":"));
        js_put_json(out, js_without_bom(file->content));
    }
    buffer_put_bytes(out, LITERAL("}}"));
    return ISOLET_ISOLATED_OK;
}

isolet_isolated_code isolated_write_result(struct buffer *out, const struct isolated_result *result)
{
    buffer_put_bytes(out, result->exit_code == 0 ? LITERAL("{\"ok\":true") : LITERAL("{\"ok\":false"));
    put_text_member(out, ",\"stdout\":", result->out);
    put_text_member(out, ",\"stderr\":", result->err);
    buffer_put_bytes(out, LITERAL(",\"exitCode\":"));
    js_put_rounded(out, result->exit_code);
    if (result->error.data)
        put_text_member(out, ",\"error\":", result->error);
    buffer_put_bytes(out, LITERAL(",\"files\":{"));
    return put_returned_files(out, result->files);
}

/* ---- A WASI command in place of a Yuyan program ---- */

/* All content, and a path with its lengths for each file that can be deleted and each that can be made. */
enum { CHANGES_MAX = FLAT_CONTENT_MAX + 2 * FS_ENTRIES_MAX * 2 * FS_PATH_MAX };

/* A C library flushes in the middle of a character, so a stream is decoded whole, at the end. */
static void write_wasi_output(struct isolate *isolate, isolet_stream stream, isolet_bytes bytes)
{
    struct yuyan *yuyan = yuyan_of(isolate);
    struct buffer *out = &yuyan->execution.run.output.streams[stream - ISOLET_STDOUT];
    if (!yuyan_admit_output(yuyan, bytes.size))
        return;
    buffer_put_bytes(out, bytes);
    yuyan_check(yuyan, out);
}

static isolet_status give_files_to_wasi(struct wasi *wasi, const struct flat_files *flat)
{
    struct buffer files = BUFFER(FLAT_PATHS_MAX);
    const struct flat_file *file = NULL;
    bool has_nul = false;
    TAILQ_FOREACH(file, &flat->in_order, link)
    {
        isolet_file given = {file->shown.data + 1, file->content};
        has_nul |= strlen(given.path) != file->shown.size - 1;
        buffer_put(&files, &given, sizeof given);
    }
    isolet_status status = files.status ? fail_nomem() : ISOLET_OK;
    if (status == ISOLET_OK && has_nul)
        status = fail(ISOLET_E_ARGUMENT, "a WASI command cannot have a NUL in a path");
    if (status == ISOLET_OK)
        status = wasi_begin_turn(wasi, FLAT_CONTENT_MAX, (const isolet_file *)files.data,
                                 files.size / sizeof(isolet_file), time_read(CLOCK_REALTIME));
    buffer_clear(&files);
    return status;
}

/* Gives the isolate a WASI with the run's arguments and files. ISOLET_E_ARGUMENT or ISOLET_E_LIMIT if those
 * cannot be a tree of files, such as both /a and /a/b. */
static isolet_status open_wasi(struct isolated *isolated)
{
    struct yuyan *yuyan = &isolated->yuyan;
    static const struct wasi_host host = EXECUTION_WASI_HOST(write_wasi_output);
    struct wasi **wasi = &yuyan->execution.isolate.wasi;
    isolated->command_args = BUFFER(DECODED_INPUT_MAX);
    buffer_put(&isolated->command_args, YUYAN_PROGRAM_NAME, sizeof YUYAN_PROGRAM_NAME);
    /* A command can see an argument only as far as a NUL in it. */
    for (struct reader args = {buffer_bytes(&yuyan->args), false}; args.rest.size;) {
        isolet_bytes arg = reader_field(&args);
        buffer_put(&isolated->command_args, arg.data, strnlen(arg.data, arg.size));
        buffer_put(&isolated->command_args, "", 1);
    }
    TRY(buffer_check(&isolated->command_args, "the list of arguments"));
    isolated->setup = (struct wasi_setup){.host = &host,
                                          .bare = true,
                                          .relative_only = true,
                                          .args = buffer_bytes(&isolated->command_args),
                                          .env = LITERAL(""),
                                          .input = LITERAL("")};
    TRY(wasi_new(&isolated->setup, wasi));
    TRY(give_files_to_wasi(*wasi, &yuyan->files));
    TRY(wasi_make_folder(*wasi, "数据"));
    return wasi_make_folder(*wasi, "响应");
}

/* `content` is NULL for a file that is gone. */
static isolet_status apply_change(struct yuyan *yuyan, const char *path, const isolet_bytes *content)
{
    flat_normalise(bytes_from(path), &yuyan->scratch);
    TRY(buffer_check(&yuyan->scratch, "a path"));
    isolet_bytes normal = buffer_bytes(&yuyan->scratch);
    if (!content)
        flat_delete(&yuyan->files, normal);
    if (!content || !flat_is_returned(normal))
        return ISOLET_OK;
    struct buffer copy = BUFFER(content->size);
    buffer_put_bytes(&copy, *content);
    enum flat_status status = flat_write(&yuyan->files, normal, &copy);
    buffer_clear(&copy);
    if (status == FLAT_NOMEM)
        return fail_nomem();
    return status == FLAT_OK ? ISOLET_OK : ISOLET_E_LIMIT;
}

/* Applies what the command did to the run's files. ISOLET_E_LIMIT if that is too much for them. */
static isolet_status collect_wasi_files(struct yuyan *yuyan)
{
    struct buffer changes = BUFFER(CHANGES_MAX);
    isolet_status status = wasi_changes(yuyan->execution.isolate.wasi, &changes);
    for (struct reader reader = {buffer_bytes(&changes), false}; reader.rest.size && status == ISOLET_OK;) {
        const char *path = reader_string(&reader);
        bool exists = reader_number(&reader);
        isolet_bytes content = exists ? reader_field(&reader) : LITERAL("");
        status = apply_change(yuyan, path, exists ? &content : NULL);
    }
    buffer_clear(&changes);
    return status;
}

/* ---- The run ---- */

static void refuse_run(struct isolated *isolated, isolet_isolated_code code, isolet_bytes detail)
{
    isolated->reply.code = write_refusal(&isolated->text, code, detail);
    isolated->answered = true;
}

static void refuse_for_verdict(struct isolated *isolated, const struct program *program)
{
    if (program->verdict == VERDICT_INVALID)
        refuse_run(isolated, ISOLET_ISOLATED_PROGRAM_NOT_WASM, LITERAL(""));
    else
        refuse_run(isolated,
                   program->verdict == VERDICT_FAILED ? ISOLET_ISOLATED_HOST_FAILURE
                                                      : ISOLET_ISOLATED_COMPILER_LIMIT,
                   buffer_bytes(&program->reason));
}

static isolet_status open_command(struct isolated *isolated)
{
    isolet_status status = open_wasi(isolated);
    if (status != ISOLET_E_ARGUMENT && status != ISOLET_E_LIMIT)
        return status;
    error_set("：%s", error_last());
    refuse_run(isolated, ISOLET_ISOLATED_FILES_INVALID, bytes_from(error_last()));
    return ISOLET_OK;
}

static isolet_status begin_program(struct isolated *isolated)
{
    struct execution *execution = &isolated->yuyan.execution;
    if (execution->program->verdict != VERDICT_COMPILED) {
        refuse_for_verdict(isolated, execution->program);
    } else if (isolated->input_code) {
        refuse_run(isolated, isolated->input_code, LITERAL(""));
    } else if (execution->run.engine->has_workers) {
        return ISOLET_OK;
    } else if (!execution->program->is_bridged) {
        /* A Yuyan program has the host check the time. A command does not, and it can sleep. */
        execution->run.limits.wall = YUYAN_WALL_SECONDS;
        TRY(open_command(isolated));
    }
    if (isolated->answered)
        return ISOLET_OK;
    isolated->yuyan.instantiated = time_now();
    execution_begin(execution);
    return ISOLET_OK;
}

/* Appends the words for a trap, or refuses the run if it stands for the memory limit. */
static void explain_trap(struct isolated *isolated, struct buffer *error)
{
    const struct execution *execution = &isolated->yuyan.execution;
    const struct isolate *isolate = &execution->isolate;
    const char *text = js_trap_message(isolate->trap, buffer_bytes(&isolated->module));
    enum heap_failure heap = execution_heap_failure(execution);
    if (heap == HEAP_OBJECT_TOO_LARGE) /* V8 refuses such an array, whatever memory it has */
        text = JS_ARRAY_TOO_LARGE;
    if (execution->arenas.refused || heap == HEAP_FULL)
        refuse_run(isolated, ISOLET_ISOLATED_MEMORY_LIMIT, LITERAL(""));
    else if (text)
        buffer_put_bytes(error, bytes_from(text));
    else
        execution_describe_failure(execution, error);
}

static void explain_end(struct isolated *isolated, enum execution_end ending)
{
    isolet_outcome stopped = isolated->yuyan.execution.stopped;
    struct buffer *error = &isolated->yuyan.error;
    if (ending == END_TRAPPED)
        explain_trap(isolated, error);
    else if (ending == END_NO_START)
        buffer_put_bytes(error, LITERAL(EXECUTION_NO_START));
    else if (ending == END_STOPPED && stopped == ISOLET_OUTCOME_WALL)
        buffer_put_bytes(error, LITERAL(YUYAN_TOO_LATE));
    else if (ending == END_STOPPED)
        refuse_run(isolated,
                   stopped == ISOLET_OUTCOME_CPU ? ISOLET_ISOLATED_CPU_LIMIT : ISOLET_ISOLATED_CANCELLED,
                   LITERAL(""));
}

static isolet_status conclude_isolated(struct isolated *isolated, enum execution_end ending)
{
    struct yuyan *yuyan = &isolated->yuyan;
    const struct execution *execution = &yuyan->execution;
    explain_end(isolated, ending);
    if (yuyan->status)
        return fail_nomem();
    TRY(buffer_check(&yuyan->error, "the program's error"));
    isolet_status status =
        execution->isolate.wasi && !isolated->answered ? collect_wasi_files(yuyan) : ISOLET_OK;
    if (status == ISOLET_E_LIMIT)
        refuse_run(isolated, ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE, LITERAL(""));
    else
        TRY(status);
    if (isolated->answered)
        return ISOLET_OK;
    struct isolated_result result = {.exit_code = ending == END_EXITED ? execution->exit_code : 1,
                                     .out = output_bytes(&execution->run.output, ISOLET_STDOUT),
                                     .err = output_bytes(&execution->run.output, ISOLET_STDERR),
                                     .error = {yuyan->error.data, yuyan->error.size},
                                     .files = &yuyan->files};
    isolated->reply.code = isolated_write_result(&isolated->text, &result);
    isolated->answered = true;
    return ISOLET_OK;
}

static isolet_status relay_isolated(struct isolated *isolated, isolet_event *event)
{
    struct execution *execution = &isolated->yuyan.execution;
    struct reader result;
    isolet_status status = relay_step(&execution->relay, &execution->run, execution->program, event, &result);
    if (status == ISOLET_OK && event->type == ISOLET_EVENT_DONE) {
        status = relay_read_reply(&execution->relay, &result, &isolated->reply.code, &isolated->text);
        isolated->answered = true;
    }
    if (status == ISOLET_OK || !relay_loss(&execution->relay))
        return status;
    refuse_run(isolated, ISOLET_ISOLATED_HOST_FAILURE, bytes_from(relay_loss(&execution->relay)));
    return ISOLET_OK;
}

static isolet_status advance_isolated(struct isolated *isolated, isolet_event *event)
{
    struct execution *execution = &isolated->yuyan.execution;
    if (!execution->program) {
        if (execution->run.cancelled)
            refuse_run(isolated, ISOLET_ISOLATED_CANCELLED, LITERAL(""));
        else if (execution_await(execution, event))
            TRY(begin_program(isolated));
        if (isolated->answered || !execution->program)
            return ISOLET_OK;
    }
    if (execution->run.engine->has_workers)
        return relay_isolated(isolated, event);
    enum execution_end ending = execution_advance(execution, event);
    return ending ? conclude_isolated(isolated, ending) : ISOLET_OK;
}

static void release_guest(struct isolated *isolated)
{
    execution_close(&isolated->yuyan.execution);
    yuyan_clear(&isolated->yuyan);
    buffer_clear(&isolated->command_args);
    buffer_clear(&isolated->module);
}

static isolet_status step_isolated(isolet_run *run, isolet_event *event)
{
    struct isolated *isolated = (struct isolated *)run;
    if (!isolated->answered)
        TRY(advance_isolated(isolated, event));
    if (!isolated->answered)
        return ISOLET_OK;
    release_guest(isolated);
    isolated->reply.text = buffer_bytes(&isolated->text);
    *event = (isolet_event){.type = ISOLET_EVENT_DONE};
    return buffer_check(&isolated->text, "the reply");
}

static void destroy_isolated(isolet_run *run)
{
    struct isolated *isolated = (struct isolated *)run;
    release_guest(isolated);
    execution_clear(&isolated->yuyan.execution);
    buffer_clear(&isolated->text);
}

const struct run_kind isolated_kind = {.step = step_isolated, .destroy = destroy_isolated};

isolet_status isolated_prepare(struct isolated *isolated, const isolet_isolated_options *options)
{
    struct execution *execution = &isolated->yuyan.execution;
    struct sha256 digest;
    yuyan_init(&isolated->yuyan);
    isolated->module = BUFFER(PROGRAM_TEXT_MAX);
    isolated->text = BUFFER(REPLY_MAX);
    isolated->reply.key = LITERAL("");
    isolet_isolated_code code = invocation_check(options, &isolated->module, &digest);
    TRY(buffer_check(&isolated->module, "the program"));
    if (code) {
        bool names_runner =
            code == ISOLET_ISOLATED_RUNNER_NOT_PERMITTED || code == ISOLET_ISOLATED_RUNNER_NOT_BOUND;
        refuse_run(isolated, code, names_runner ? options->runner : LITERAL(""));
        return ISOLET_OK;
    }
    struct invocation_input input = {.args = &isolated->yuyan.args, .files = &isolated->yuyan.files};
    TRY(invocation_read_input(options->input, &input));
    isolated->input_code = input.code;
    isolated->yuyan.arg_count = input.arg_count;
    if (!execution->run.engine->programs)
        return ISOLET_OK;
    if (execution->run.engine->has_workers)
        TRY(relay_put_isolated(&execution->relay, options, REPLY_MAX));
    TRY(programs_acquire(execution->run.engine->programs, options->scope, &digest,
                         buffer_bytes(&isolated->module), bridge_compile, &execution->entry));
    isolated->reply.key = cache_entry_key(execution->entry);
    return ISOLET_OK;
}
