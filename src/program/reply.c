#include "program/reply.h"

#include "base/utf8.h"
#include "program/text.h"

enum { REASON_CHARACTERS = 300, FILES_MAX = 256, FILE_BYTES_MAX = 1 << 20 };

#define RUN_FAILED "隔离运行失败："
#define BAD_INPUT "隔离运行输入无效："

/* A message is its heading, and then its reason and the detail, which together are cut short. */
static const struct {
    const char *name, *heading, *reason;
} codes[] = {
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

const char *isolet_isolated_code_name(isolet_isolated_code code)
{
    return (size_t)code < COUNT_OF(codes) ? codes[code].name : NULL;
}

void reply_write_message(struct buffer *out, isolet_isolated_code code, isolet_bytes detail)
{
    buffer_truncate(out, 0);
    buffer_put_bytes(out, bytes_from(codes[code].heading));
    size_t start = out->size;
    buffer_put_bytes(out, bytes_from(codes[code].reason));
    utf8_put_lossy(out, detail);
    out->size = start + text_cut(text_from(buffer_bytes(out), start), REASON_CHARACTERS).size;
}

static void put_member(struct buffer *out, const char *name, isolet_bytes text)
{
    struct buffer repaired = BUFFER(SIZE_MAX);
    if (!utf8_is_valid(text)) {
        utf8_put_lossy(&repaired, text);
        text = buffer_bytes(&repaired);
    }
    buffer_put_bytes(out, bytes_from(name));
    text_put_json(out, text);
    if (repaired.status)
        out->status = repaired.status;
    buffer_clear(&repaired);
}

static isolet_isolated_code refuse(struct buffer *out, isolet_isolated_code code, isolet_bytes detail)
{
    reply_write_message(out, code, detail);
    return code;
}

static isolet_isolated_code put_files(struct buffer *out, const struct table *files)
{
    size_t count = 0;
    size_t bytes = 0;
    const struct table_file *file = NULL;
    TAILQ_FOREACH(file, &files->in_order, link)
    {
        if (!table_is_returned(file->path))
            continue;
        bytes += file->content.size;
        if (bytes > FILE_BYTES_MAX || count == FILES_MAX)
            return refuse(out, ISOLET_ISOLATED_OUTPUT_FILES_TOO_LARGE, LITERAL(""));
        if (!utf8_is_valid(file->content))
            return refuse(out, ISOLET_ISOLATED_OUTPUT_FILE_NOT_UTF8, file->shown);
        buffer_put_bytes(out, count++ ? LITERAL(",") : LITERAL(""));
        text_put_json(out, file->path);
        buffer_put_bytes(out, LITERAL(":"));
        text_put_json(out, text_without_bom(file->content));
    }
    buffer_put_bytes(out, LITERAL("}}"));
    return ISOLET_ISOLATED_OK;
}

isolet_isolated_code reply_write_result(struct buffer *out, const struct conclusion *conclusion)
{
    buffer_put_bytes(out, conclusion->exit_code == 0 ? LITERAL("{\"ok\":true") : LITERAL("{\"ok\":false"));
    put_member(out, ",\"stdout\":", conclusion->out);
    put_member(out, ",\"stderr\":", conclusion->err);
    buffer_put_bytes(out, LITERAL(",\"exitCode\":"));
    text_put_rounded(out, conclusion->exit_code);
    if (conclusion->error.data)
        put_member(out, ",\"error\":", conclusion->error);
    buffer_put_bytes(out, LITERAL(",\"files\":{"));
    return put_files(out, conclusion->files);
}
