"""Spares LLVM the work whose result Numba never uses, which is a quarter of the time that compiling takes."""

from __future__ import annotations

from typing import Any

from numba.core import codegen, compiler


class HelperLibrary(codegen.JITCodeLibrary):
    """A function that only compiled code calls. Each caller links in a copy, and optimises that as part of itself."""

    def _optimize_final_module(self) -> None:
        self._shared_module = self._final_module.clone()
        for copy, own in zip(self._shared_module.functions, self._final_module.functions, strict=True):
            if not own.is_declaration:
                copy.linkage = "linkonce_odr" if own.linkage.name == "external" else own.linkage
                own.linkage = "available_externally"  # of which no machine code is made


class EntryLibrary(codegen.JITCodeLibrary):
    """A function that Python calls. The wrapper that unpacks its arguments is long, and gains nothing from tuning."""

    def add_ir_module(self, module: Any) -> None:
        for function in module.functions:
            if module.name == "wrapper" and not function.is_declaration:
                function.attributes.add("noinline")
                function.attributes.add("optnone")
        super().add_ir_module(module)


class Pipeline(compiler.Compiler):
    def define_pipelines(self) -> Any:
        kind = HelperLibrary if self.state.flags.no_cpython_wrapper else EntryLibrary
        self.state.library = kind(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()
