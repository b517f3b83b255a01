"""The function that a kernel's name stands for, without the types of its arguments."""

import re

_DECORATION = re.compile(r"^void |^std::enable_if<.{0,200}?>::type |\(anonymous namespace\)::")
_ARGUMENTS = re.compile(r"(?<=\w)[<(]")
_LAUNCHER = re.compile(r"(?:cutlass\w*::(?:device_)?kernel\d?|ck_tile::kentry|ck::kernel_\w*entry)$", re.I)
"""Generic entry points, whose first template argument says what they run."""
_WRAPPER = re.compile(r"enable_\w{1,60}<")
_MANGLED = re.compile(r"_ZN?L?(?=\d)")
_LENGTH = re.compile(r"L?(\d{1,4})")
_LONGEST_READ = 2000


def function_of(name: str) -> str:
    """`at::native::add` for `void at::native::add<float>(gemm::Tile)`, mangled or not."""
    name = name[:_LONGEST_READ]
    if name.startswith("_Z"):
        function = _demangled(name)
        return function if function and not _LAUNCHER.match(function) else name
    function, *arguments = _ARGUMENTS.split(_DECORATION.sub("", name), maxsplit=1)
    if arguments and _LAUNCHER.match(function):
        return _ARGUMENTS.split(_WRAPPER.sub("", arguments[0]), maxsplit=1)[0]
    return function


def _demangled(name: str) -> str:
    """In the Itanium ABI, a function's namespaces and name come first, each after its length."""
    prefix = _MANGLED.match(name)
    parts: list[str] = []
    at = prefix.end() if prefix else len(name)
    while length := _LENGTH.match(name, at):
        at = length.end() + int(length[1])
        parts.append(name[length.end() : at])
        if not name.startswith(
            "_ZN"
        ):  # Only a nested name has several parts: the next would be an argument's.
            break
    return "::".join(parts)
