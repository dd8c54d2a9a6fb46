from apiserver.meta.source import Source


def test_text_stays_text():
    text = "'\"); raise SystemExit #\n\\ \ud800"
    source = Source("example")
    source.add(f"return {source.constant(text)}")
    assert source.build()() == text


def test_a_deferred_function_is_built_once_and_only_if_called():
    built = []

    def build():
        built.append(True)
        return abs

    source = Source("example", "number")
    with source.block("if number < 0"):
        source.add(f"return {source.deferred(build)}(number)")
    source.add("return number")
    function = source.build()

    assert (function(1), built) == (1, [])
    assert (function(-2), function(-3), built) == (2, 3, [True])
