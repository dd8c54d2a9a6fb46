"""CEL's grammar, by recursive descent. An operator becomes a call, and a macro the loop that it stands for."""

from collections.abc import Callable
from typing import TypeVar

from apiserver.cel import ExpressionError, macros
from apiserver.cel.tokens import Token, tokens_of
from apiserver.cel.tree import Node, call, constant, variable

Item = TypeVar("Item")

# Upstream's limits.
LONGEST_EXPRESSION = 100_000
DEEPEST_EXPRESSION = 250
_TOO_DEEP = f"the expression nests more than {DEEPEST_EXPRESSION} levels deep"
_LOOSEST_FIRST = ("||", "&&", "< <= > >= == != in", "+ -", "* / %")
_PRECEDENCE = {sign: level for level, signs in enumerate(_LOOSEST_FIRST) for sign in signs.split()}
_RESERVED = "as break const continue else for function if import let loop package namespace return var void while"
_RESERVED_WORDS = frozenset(_RESERVED.split())


def parse(source: str, *, bindings: bool = False) -> Node:
    """`bindings` allows cel.bind. Raises ExpressionError."""
    if len(source) > LONGEST_EXPRESSION:
        raise ExpressionError(0, f"an expression may be at most {LONGEST_EXPRESSION} characters long")
    parser = _Parser(tokens_of(source), bindings)
    tree = parser.expression()
    parser.expect("end")
    return tree


class _Parser:
    def __init__(self, tokens: list[Token], bindings: bool) -> None:
        # The next token is the last.
        self._tokens = tokens[::-1]
        self._bindings = bindings
        self._depth = 0

    def expression(self) -> Node:
        self._depth += 1
        if self._depth > DEEPEST_EXPRESSION:
            raise ExpressionError(self._tokens[-1].position, _TOO_DEEP)
        node = self._binary(0)
        if mark := self._take("?"):
            then = self._binary(0)
            self.expect(":")
            node = _placed(call("_?_:_", node, then, self.expression()), mark)
        self._depth -= 1
        return node

    def expect(self, kind: str) -> Token:
        token = self._take(kind)
        if not token:
            raise self._unexpected()
        return token

    def _unexpected(self) -> ExpressionError:
        token = self._tokens[-1]
        return ExpressionError(token.position, f"Syntax error: unexpected {token.text[:40]!r}")

    def _take(self, kind: str) -> Token | None:
        return self._tokens.pop() if self._tokens[-1].kind == kind else None

    def _binary(self, loosest: int) -> Node:
        left = self._unary()
        while _PRECEDENCE.get(self._tokens[-1].kind, -1) >= loosest:
            sign = self._tokens.pop()
            tighter = _PRECEDENCE[sign.kind] + 1
            operands = [left, self._binary(tighter)]
            while sign.kind in ("&&", "||") and self._take(sign.kind):
                operands.append(self._binary(tighter))
            left = _balanced(sign, operands)
        return left

    def _unary(self) -> Node:
        sign = self._tokens[-1]
        if sign.kind not in ("!", "-") or self._is_at_negative_number():
            return self._member()
        count = 0
        while self._take(sign.kind):
            count += 1
        operand = self._member()
        return _placed(call(f"{sign.kind}_", operand), sign) if count % 2 else operand

    def _is_at_negative_number(self) -> bool:
        return self._tokens[-1].kind == "-" and self._tokens[-2].kind == "number"

    def _member(self) -> Node:
        node = self._primary()
        while True:
            if mark := self._take("."):
                node = self._selection(node, mark)
            elif mark := self._take("["):
                function = "_[?_]" if self._take("?") else "_[_]"
                node = _placed(call(function, node, self.expression()), mark)
                self.expect("]")
            else:
                return node

    def _selection(self, operand: Node, dot: Token) -> Node:
        if self._take("?"):
            return _placed(call("_?._", operand, constant(self.expect("word").text)), dot)
        name = self.expect("word").text
        if opening := self._take("("):
            return self._call(Node("call", name, [operand], has_receiver=True), opening)
        return _placed(Node("select", name, [operand]), dot)

    def _call(self, node: Node, opening: Token) -> Node:
        if not self._take(")"):
            node.children.append(self.expression())
            while self._take(","):
                node.children.append(self.expression())
            self.expect(")")
        _placed(node, opening)
        expanded = macros.expand(node, bindings=self._bindings)
        expanded.position = node.position
        expanded.height = node.height
        return expanded

    def _primary(self) -> Node:
        token = self._tokens[-1]
        if token.kind == "number" or self._is_at_negative_number():
            return _placed(self._number(), token)
        if self._take("literal"):
            return _placed(constant(token.value), token)
        if self._take("("):
            inner = self.expression()
            self.expect(")")
            return inner
        if self._take("["):
            return _placed(self._list(), token)
        if self._take("{"):
            return _placed(self._map(), token)
        # A leading dot says that the name is in no container, and here none is.
        self._take(".")
        word = self.expect("word")
        if word.text in _RESERVED_WORDS:
            raise ExpressionError(word.position, f"reserved identifier: {word.text}")
        if self._is_at_struct():
            return self._struct(word)
        if opening := self._take("("):
            return self._call(call(word.text), opening)
        return _placed(variable(word.text), word)

    def _is_at_struct(self) -> bool:
        """Whether the word just taken begins a type's name, as in `Object.spec{`."""
        ahead = -1
        while self._tokens[ahead].kind == "." and self._tokens[ahead - 1].kind == "word":
            ahead -= 2
        return self._tokens[ahead].kind == "{"

    def _struct(self, first: Token) -> Node:
        name = first.text
        while self._take("."):
            name += "." + self.expect("word").text
        opening = self.expect("{")
        entries, optional = self._items(self._struct_field, "}")
        names = tuple(field for field, _ in entries)
        return _placed(Node("struct", name, [value for _, value in entries], names, optional=optional), opening)

    def _struct_field(self) -> tuple[str, Node]:
        name = self.expect("word").text
        self.expect(":")
        return name, self.expression()

    def _number(self) -> Node:
        is_negative = self._take("-")
        token = self.expect("number")
        value = -token.value if is_negative else token.value
        if type(value) is int and not -(2**63) <= value < 2**63:
            raise ExpressionError(token.position, "Syntax error: invalid int literal")
        return constant(value)

    def _list(self) -> Node:
        items, optional = self._items(self.expression, "]")
        return Node("list", children=items, optional=optional)

    def _map(self) -> Node:
        entries, optional = self._items(self._entry, "}")
        return Node("map", children=[part for entry in entries for part in entry], optional=optional)

    def _entry(self) -> tuple[Node, Node]:
        key = self.expression()
        self.expect(":")
        return key, self.expression()

    def _items(self, read: Callable[[], Item], closing: str) -> tuple[list[Item], frozenset[int]]:
        """The items up to the closing sign, and the places of those that are marked as optional."""
        items: list[Item] = []
        optional = set()
        while self._tokens[-1].kind not in (closing, ","):
            if self._take("?"):
                optional.add(len(items))
            items.append(read())
            if not self._take(","):
                break
        if not items:
            self._take(",")
        self.expect(closing)
        return items, frozenset(optional)


def _placed(node: Node, token: Token) -> Node:
    node.position = token.position
    if node.children:
        node.height = 1 + max(child.height for child in node.children)
    if node.height > DEEPEST_EXPRESSION:
        raise ExpressionError(token.position, _TOO_DEEP)
    return node


def _balanced(sign: Token, operands: list[Node]) -> Node:
    """A run of `&&` or of `||` may be grouped in any way, so however long it is, its tree is shallow."""
    if len(operands) == 1:
        return operands[0]
    middle = (len(operands) + 1) // 2
    function = "@in" if sign.kind == "in" else f"_{sign.kind}_"
    return _placed(call(function, _balanced(sign, operands[:middle]), _balanced(sign, operands[middle:])), sign)
