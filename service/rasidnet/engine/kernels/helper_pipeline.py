"""A Numba compiler pipeline for functions that only kernels call.

By default Numba optimises each helper and generates machine code for it, then links its IR into every caller
and does both again. Only the kernel's copy ever runs, so this pipeline stops at the IR.
"""

from collections.abc import Callable
from typing import Any

from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler


class _LinkOnlyLibrary(JITCodeLibrary):  # type: ignore[misc]
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class HelperPipeline(Compiler):  # type: ignore[misc]
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        state = self.state
        state.flags.no_compile = True
        state.library = _LinkOnlyLibrary(state.targetctx.codegen(), function.__qualname__)
        # Numba keys an implementation by its entry point, which must be a distinct built-in method object.
        result = super().compile_extra(function)._replace(entry_point=[None].copy)
        state.targetctx.insert_user_function(result.entry_point, result.fndesc, [result.library])
        return result
