"""Run the kernel tests, then say which inner loops of edged's kernels became NEON code.

arm-check.sh runs this on aarch64. The tests and a few frames supply the kernels' signatures. Each
kernel is compiled again with line numbers, and a loop counts as NEON if vector arithmetic stems
from its lines. A module of edged.descriptors without such a loop fails the check.
"""

import ast
import collections
import inspect
import re
import sys
from pathlib import Path

import llvmlite.binding
import numba
import pytest

from edged.demo import scene
from edged.face.pipeline import Liveness

VECTOR_INSTRUCTION = re.compile(r"\s+(?!mov|dup|ins|ld|st)\w+\s+v\d+\.(16b|8b|8h|4h|4s|2s|2d)\b")


class LineNumberCompiler(numba.core.compiler.Compiler):
    """Adds line numbers only. Numba's `debug=True` changes the code, and stops some vectorising."""

    def __init__(self, typing, target, library, arguments, returns, flags, local_types):
        flags.debuginfo = flags.dbg_directives_only = True
        super().__init__(typing, target, library, arguments, returns, flags, local_types)


def find_vector_lines(kernel, name):
    """For each line of the file `name`, the lane shapes of the instructions made from it."""
    options = {key: value for key, value in kernel.targetoptions.items() if key != "nopython"}
    recompiled = numba.njit(**options, pipeline_class=LineNumberCompiler)(kernel.py_func)
    recompiled.compile(kernel.signatures[0])
    assembly = recompiled.inspect_asm(recompiled.signatures[0])
    file_numbers = re.findall(rf'\.file\s+(\d+) .*[/"]{re.escape(name)}"', assembly)
    shapes, line = collections.defaultdict(set), None
    for text in assembly.splitlines():
        if location := re.match(r"\s+\.loc\s+(\d+) (\d+)", text):
            line = int(location[2]) if location[1] in file_numbers else None
        elif vector := VECTOR_INSTRUCTION.match(text):
            shapes[line].add(vector[1])
    return shapes


def find_inner_loops(function):
    lines, first = inspect.getsourcelines(function)
    tree = ast.increment_lineno(ast.parse("".join(lines)), first - 1)
    loops = [node for node in ast.walk(tree) if isinstance(node, ast.For)]
    inner = [loop for loop in loops if sum(isinstance(n, ast.For) for n in ast.walk(loop)) == 1]
    return sorted(inner, key=lambda loop: loop.lineno)


def report_module(module):
    """Print a line for each loop. False if the module has kernels and none of them uses NEON."""
    name, uses_neon = Path(module.__file__).name, []
    for kernel in vars(module).values():
        if not numba.extending.is_jitted(kernel) or kernel.py_func.__module__ != module.__name__:
            continue
        if not kernel.signatures:
            print(f"?       {name} {kernel.__name__}: inlined, or not reached by the tests")
            continue
        shapes = find_vector_lines(kernel, name)
        for loop in find_inner_loops(kernel.py_func):
            used = set().union(*(shapes[n] for n in range(loop.lineno + 1, loop.end_lineno + 1)))
            uses_neon.append(bool(used))
            description = " ".join(sorted(used)) or ast.unparse(loop.body[-1]).splitlines()[0][:60]
            kind = "NEON" if used else "scalar"
            print(f"{kind:7} {name}:{loop.lineno} {kernel.__name__}: {description}")
    return any(uses_neon) or not uses_neon


def main():
    processor = llvmlite.binding.get_host_cpu_name()
    if processor != "cortex-a53":
        sys.exit(f"Numba compiles for {processor}, not for a Cortex-A53")
    status = pytest.main(sys.argv[1:])
    liveness = Liveness()
    for index in range(10):
        liveness.update(scene.render_frame("live", index / 30), index / 30)
    for name, module in sorted(sys.modules.items()):
        if name.startswith("edged.") and not report_module(module):
            print(f"{name} has no NEON loop")
            status = status or int(name.startswith("edged.descriptors."))
    sys.exit(status)


if __name__ == "__main__":
    main()
