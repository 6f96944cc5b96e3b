"""What the compiler's complaints mean: a failed assertion, something that we cannot follow, or a plain error."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sim.frontends.cpp.rewriting import CALL_FILE
from sim.support.errors import InputError

Failure = tuple[str, str]  # a rule, and a message

_LOCATED = re.compile(r"(In file included from |\s+from )?(.+?):(\d+)(?::\d+)?[:,]\s*(.*)")
_ERROR = re.compile(r"(?:fatal )?error: (.*)")
_ASSERTION = re.compile(r"static.assert(?:ion)? failed(?: due to requirement '(.*?)'(?=$|:| \"))?:? ?(.*)")
_UNFOLLOWED = {
    "Ascend C": (
        r"AscendC::\w+|LocalTensor|TQue|TBuf|TPosition|QuePosition|DataCopy\w*|SetGlobalBuffer|InitBuffer"
        r"|GET_TILING_DATA\w*|REGIST_MATMUL_OBJ"
    ),
    "register code": (
        r"__VEC_SCOPE__|__simd_\w+__|__simt_\w+__|RegTensor|MaskReg|MicroAPI|vector_(?:[fsu]\d+|bf16|bool|align)"
        r"|vld[saiu]\w*|vst[saiu]\w*|p(?:set|lt|ge)_b\d+|CreatePredicate|mem_bar"
    ),
    "the raw intrinsic": (
        r"copy_(?:gm|ubuf|cbuf|matrix)_\w+|load_(?:gm|cbuf)_to_\w+|img2col\w+|mad(?:_\w+)?|create_c\w+_matrix"
        r"|set_(?:atomic_\w+|cmpmask|deqscale|fpc|quant_pre|va_reg_sb|ctrl|mov_pad_val)|[gs]et_(?:buf|ctrl)|rls_buf"
        r"|vector_dup|scatter_v\w+|[ls][dt]_dev|v(?:c[gp]?)?(?:add|sub|mul|div|max|min)(?:s|relu\w*)?"
        r"|v(?:exp|ln|abs|rec|r?sqrt|l?relu|axpy|mla|madd|not|and|or|sh[lr]|sel|brcb|copy|dup|cvt|transpose)"
        r"|v(?:conv|cmp|gather|reduce|bitsort|mrgsort)\w*"
    ),
    "the instruction": r"[TM][A-Z0-9_]{3,}(?= ?[(<])|SET_(?:QUANT|IMG2COL)\w+|SETFMATRIX|ConvTile",
    "communication between chips": r"pto/comm/[\w/.]+",
}


class Rejected(InputError):
    """Assertions fail."""

    def __init__(self, failures: Sequence[Failure]) -> None:
        super().__init__(failures[0][1])
        self.failures = list(failures)


class _Error(NamedTuple):
    words: str
    places: list[tuple[str, int]]  # its own, then what led to it
    includes: list[tuple[str, int]]


def cannot_follow(place: str, what: str) -> InputError:
    return InputError(f"{place}: cannot follow {what}")


def missing_header(output: str) -> str:
    found = re.search(r"fatal error: (?:(\S+): No such file|'(\S+)' file not found)", output)
    return (found[1] or found[2]) if found else ""


def _errors(output: str) -> list[_Error]:
    """g++ says what led to an error before it, and only when that changes. clang++ says it in notes afterwards."""
    errors, context, includes = list[_Error](), list[tuple[str, int]](), list[tuple[str, int]]()
    for line in output.splitlines():
        if re.search(r": (In |At global scope)", line):
            context = []
        elif located := _LOCATED.match(line):
            place = located[2], int(located[3])
            if located[1]:
                includes = [place, *includes]
            elif error := _ERROR.match(located[4]):
                errors.append(_Error(error[1], [place, *context], includes))
            elif not located[4].startswith("note:"):
                context.append(place)
            elif errors and re.search("requested here|in call to|required here", located[4]):
                errors[-1].places.append(place)
    return errors


def explain(output: str, name: str, is_users: Callable[[str], bool], texts: Mapping[str, bytes]) -> Exception:
    """For a build of the file `name` that has failed."""

    def place_of(error: _Error) -> tuple[str, str]:
        """FILE:LINE, and the text there."""
        path, line = next(
            (each for each in (*error.places, *error.includes) if is_users(each[0]) or each[0] == CALL_FILE), (name, 0)
        )
        text = b"".join(texts.get(path, b"").splitlines()[line - 1 : line]).decode(errors="replace")
        return ("the call" if path == CALL_FILE else f"{Path(path).name}:{line}" if line else name), text.split("//")[0]

    if not (errors := _errors(output)):
        return _of_other_tools(output, name)
    if _ASSERTION.match(errors[0].words):
        failures: dict[Failure, None] = {}
        for error in errors:
            if found := _ASSERTION.match(error.words):
                place, text = place_of(error)
                words = found[2].removeprefix('"').removesuffix('"') or text.strip() or found[1]
                rule = "static-assert" if is_users(error.places[0][0]) else "library-assert"
                failures[rule, f"{place}: static assertion failed: {words}"] = None
        return Rejected(list(failures))
    for error in errors:
        place, text = place_of(error)
        named = " ".join(re.findall(r"'([^' ]*)'", error.words.split("did you mean")[0]))
        for kind, pattern in _UNFOLLOWED.items():
            is_name = kind.startswith("the ")
            for found in re.finditer(rf"\b(?:{pattern})\b", f"{named} {missing_header(output)} {text}"):
                if not is_name or (found[0] in named.split() and re.search("declar|not name|no template", error.words)):
                    what = f"{kind} {found[0]}" if is_name else f"{kind} ({found[0]})"
                    return cannot_follow(place, f"{what}: it is not among the tile instructions that are recorded")
    hint = ". Name its folder with -I" if missing_header(output) else ""
    if place_of(errors[0])[0] == "the call" and "'const fa::Buffer'" in output:
        hint = (
            ". A bare name is a buffer, which fits a pointer: give numbers as such, and a cast where a type is deduced"
        )
    return InputError(f"{place_of(errors[0])[0]}: error: {errors[0].words[:400]}{hint}")


def _of_other_tools(output: str, name: str) -> InputError:
    if found := re.search(r"([^/\s:]+:\d+)?(?::\(\S+\))?: undefined reference to `(.*)'", output):
        return cannot_follow(found[1] or name, f"{found[2][:200]}, which is declared but has no body in these files")
    if found := re.search(r"([^/\s:]+:\d+): Error: ", output):
        return cannot_follow(found[1], "inline assembly")
    if re.search(r"out of memory|memory exhausted|bad_alloc|annot allocate", output):
        return InputError(f"{name}: the compiler has passed its limit of memory")
    lines = [line for line in output.splitlines() if line.strip()] or ["it gives no reason"]
    return InputError(f"{name}: the compiler fails: {next((each for each in lines if 'rror' in each), lines[0])[:400]}")
