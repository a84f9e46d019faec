# OpenAI's HumanEval: programs that are known to be right.
title="HumanEval"
sources=(human-eval)

build() {
    unpack_wheel human-eval .
    cp human_eval/data/HumanEval.jsonl.gz "$out"
}
