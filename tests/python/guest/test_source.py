"""Source as it really arrives."""

import pytest

import isolet
from support import value_of

BODY = 'text = """\n  é\\n```\n"""\nif text:\n\ttext += "\\\\"\ntext\n'
VALUE = "\n  é\n```\n\\"
WRAPPINGS = [
    "{}",
    "```python\n{}```",
    "```py\n{}```\n",
    "\n\n```Python3  \n{}\n```  \n\n",
    "```\n{}```",
    "````python title=a.py\n{}````",
    "~~~python\n{}~~~",
    "#!/usr/bin/env python3\n# -*- coding: utf-8 -*-\n{}",
    "```python\n# coding: utf-8\n{}```",
    "\f{}\n   ",
]


@pytest.mark.parametrize("form", [str, str.encode], ids=["text", "bytes"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\N{BYTE ORDER MARK}"])
@pytest.mark.parametrize("wrapping", WRAPPINGS)
def test_every_form_runs_alike(wrapping, mark, newline, form):
    def run(body):
        return isolet.run(form(mark + wrapping.format(body).replace("\n", newline)))

    assert value_of(run(BODY)) == VALUE
    line = wrapping[: wrapping.index("{}")].count("\n") + 2
    assert f"line {line}, in <module>\n    'é' + 1\n    ~~~~^~~\n" in run("pass\n'é' + 1\n").error.traceback


def test_a_coding_line_applies_to_bytes_only():
    source = "# coding: latin-1\n'é'"
    assert [isolet.run(each).value for each in (source, source.encode("latin-1"))] == ["é", "é"]


def test_a_fence_may_close_on_the_last_line():
    assert isolet.run("```python\n1 + 1```").value == 2


@pytest.mark.parametrize(
    ("source", "kind", "words"),
    [
        ("```javascript\nlet a = 1\n```", "SyntaxError", "'javascript', but only Python"),
        ("```bash\nls\n```", "SyntaxError", "'bash', but only Python"),
        ("```python\n1", "SyntaxError", "one whole block"),
        ("```python\n1\n```\nThat is all.", "SyntaxError", "one whole block"),
        ("```python\n1\n```\n```python\n2\n```", "SyntaxError", "one whole block"),
        ("Here it is:\n```python\n1\n```", "SyntaxError", "one whole block"),
        ("  x = 1\n  x", "IndentationError", "unexpected indent"),
        ("```python\n  x = 1\n```", "IndentationError", "unexpected indent"),
        ("x = 1\\nx", "SyntaxError", "line continuation"),
        ("1\0", "SyntaxError", "null bytes"),
        ("1".encode("utf-16"), "SyntaxError", "UTF-16"),
        (b"1\n'\xe9'", "SyntaxError", "not utf-8"),
        (b"'\xe9'", "SyntaxError", "not utf-8"),
        (b"# coding: klingon\n1", "SyntaxError", "klingon"),
        ("(" * 2000 + "1" + ")" * 2000, "", ""),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_what_is_not_python_is_refused(source, kind, words):
    error = isolet.run(source).error
    assert error.kind == "exception"
    assert kind in error.type
    assert words in error.message
    assert "_isolet" not in error.traceback


def test_getsource_across_turns(session):
    value_of(session.run("class A:\n    pass\ndef f():\n    return 1 / 0"))
    value_of(session.run("class B:\n    x = 2"))
    source = "import inspect\n[inspect.getsource(each) for each in (A, f, B)]"
    assert value_of(session.run(source)) == [
        "class A:\n    pass\n",
        "def f():\n    return 1 / 0\n",
        "class B:\n    x = 2\n",
    ]
    assert '"<turn 1>", line 4, in f\n    return 1 / 0\n' in session.run("f()").error.traceback
