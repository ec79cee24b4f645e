"""One kernel of one library, with all that is known about it. Adapters work with this."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar

from customop.errors import DeclarationError
from customop.ops.binding import KERNEL, bind
from customop.ops.nesting import Nesting
from customop.ops.schema import Declaration, Schema, parse
from customop.ops.staging import Arrays, staged
from customop.runtime import native

if TYPE_CHECKING:
    from customop.frameworks.adapter import Adapter
    from customop.ops.gradients import Plan, Wiring

_MACROS = ("PD_BUILD_OP", "PD_BUILD_GRAD_OP", "PD_BUILD_DOUBLE_GRAD_OP")


@dataclass(frozen=True, eq=False)
class Binary:
    """A loaded library. Its bytes name it, so that no cache downstream can serve another build."""

    path: str
    image: bytes = field(repr=False)
    digest: str
    # By name and order. More than one is the author's mistake.
    declarations: Mapping[tuple[str, int], Sequence[Declaration]] = field(repr=False)
    #: The dynamic linker's name for it, if it uses Python and so may have modules to import.
    opened: str = ""

    def operator(self, name: str, order: int) -> "Operator | None":
        declarations = self.declarations.get((name, order))
        if not declarations:
            return None
        if len(declarations) > 1:
            raise DeclarationError(f"{name}(): {_MACROS[order]}({name}) appears more than once")
        return Operator(self, declarations[0], parse(declarations[0]))

    @cached_property
    def home(self) -> str | None:
        """Its path, if it finds other libraries relative to that, as in a repaired wheel."""
        return self.path if b"$ORIGIN" in self.image else None

    def __reduce__(self) -> tuple[Any, ...]:
        from customop.ops.pickling import reduce_library

        return reduce_library(self)


@dataclass(frozen=True, eq=False)
class Operator:
    binary: Binary = field(repr=False)
    declaration: Declaration = field(repr=False)
    schema: Schema
    rule: Callable[..., Any] | None = None

    #: Whether it is a SpecializedOperator, whose key does not name the code that a call runs.
    specialized: ClassVar[bool] = False

    @cached_property
    def key(self) -> str:
        """An identifier that stands for this code and these writes, in any process."""
        schema = self.schema
        writes = "".join(f"_w{schema.inputs.index(port)}" for port in schema.unreturned_writes)
        name = self.declaration.name.encode("ascii", "backslashreplace").decode()
        name = "".join(c if c.isalnum() else "_" for c in name)
        return f"{name}_{self.declaration.order}{writes}_{self.binary.digest[:16]}"

    @cached_property
    def kernel(self) -> native.Kernel:
        schema, function = self.schema, self.declaration.kernel
        if function is None:
            raise DeclarationError(f"{schema.name}(): it has no kernel; add SetKernelFn")
        return native.Kernel(
            schema.name,
            function,
            self.declaration.cuda,
            [(port.name, port.is_list, port.optional, port.inplace) for port in schema.inputs],
            schema.attr_codes,
            [
                (
                    str(p.key),
                    p.is_list,
                    p.optional,
                    p.inplace,
                    -1 if p.follows is None else p.follows,
                )
                for p in schema.outputs
            ],
            bind(schema, KERNEL, function),
        )

    @cached_property
    def grad(self) -> "Operator | None":
        return self.binary.operator(self.declaration.name, self.declaration.order + 1)

    @cached_property
    def wiring(self) -> "Wiring":
        """Raises NotImplementedError if there is no grad op."""
        from customop.ops.gradients import wire

        if self.grad is not None:
            return wire(self.schema, self.grad)
        name, order = self.declaration.name, self.declaration.order + 1
        if order < len(_MACROS):
            fix = f"declare {_MACROS[order]}({name}), or detach its inputs"
        else:
            fix = "an op declares at most two"
        which = ("a gradient", "a second derivative", "a third derivative")[order - 1]
        raise NotImplementedError(f"{name}(): {which} is needed, but the op has none; {fix}")

    @cached_property
    def direct_routes(self) -> dict[tuple[type, ...], Any]:
        """The dispatcher's memo: the adapter for input types that need no checks or staging."""
        return {}

    @cached_property
    def shortcuts(self) -> dict[type, Callable[[tuple[Any, ...]], Any] | None]:
        """Adapters' quick ways to make a common call, by the type of the first argument.

        Each takes all the arguments, and gives what the op does, or else NotImplemented.
        """
        return {}

    @cached_property
    def _plans(self) -> dict[tuple[Nesting, Nesting], "Plan"]:
        return {}

    def through(self, adapter: "Adapter") -> "Adapter":
        """What the dispatcher must call, for arrays that `adapter` serves."""
        return adapter

    def plan(self, inputs: Nesting, outputs: Nesting) -> "Plan":
        plan = self._plans.get((inputs, outputs))
        if plan is None:
            from customop.ops.gradients import Plan

            plan = self._plans[inputs, outputs] = Plan(self, inputs, outputs)
        return plan

    def run(self, arrays: Arrays, inputs: Sequence[Any], attrs: Sequence[Any]) -> list[Any]:
        """Runs the kernel on concrete arrays of any layout, and gives one item per output.

        It knows nothing of gradients. The attrs must have been converted.
        """
        outputs = self.kernel.run(arrays.family, inputs, attrs)
        if outputs is None:
            return staged(self.schema, arrays, inputs, self._run_plain, arrays, attrs)
        return outputs

    def _run_plain(self, inputs: list[Any], arrays: Arrays, attrs: Sequence[Any]) -> list[Any]:
        outputs = self.kernel.run(arrays.family, inputs, attrs)
        if outputs is None:
            raise TypeError(f"{self.schema.name}(): cannot pass these arguments to the kernel")
        return outputs
