"""A small program in IR text for each primitive and each kind of region, with the cases where engines part ways."""

from tflower.compiler.core.primitives import ON_STRINGS, PRIMITIVES
from tflower.compiler.ir.nodes import Trait

_SPECIAL = {
    "f32": "[nan, inf, -inf, -0.0, 0.0, 0.5, 1.0, -1.0, 2.5, -3.5, 0.75, 20.0]",
    "i32": "[0, 1, -1, 7, -7, 2, 31, 32, -2147483648, 2147483647, 100, -1]",
    "u8": "[0, 1, 255, 7, 8, 2, 128, 3, 200, 254, 100, 9]",
    "bool": "[true, false, true, true, false, false, true, false, true, true, false, false]",
}
_OF_KIND = {"f": "f32", "i": "i32", "u": "u8", "b": "bool"}
_APART = ("select", "real", "imag", "complex", "convert", "bitcast", "philox")


def _elementwise(primitive, dtype):
    """On seeded inputs, and on every pair of awkward values."""
    return f"""
        func @f(%a: {dtype}[2, 3], %b: {dtype}[2, 3]) {{
          %c = constant {_SPECIAL[dtype]} : {dtype}[12]
          %rows = broadcast %c {{axes = [0]}} : {dtype}[12, 12]
          %columns = broadcast %c {{axes = [1]}} : {dtype}[12, 12]
          %y = {primitive.name} {", ".join(["%a", "%b", "%a"][: primitive.arity])}
          %z = {primitive.name} {", ".join(["%rows", "%columns", "%rows"][: primitive.arity])}
          return %y, %z
        }}"""


ELEMENTWISE = {
    f"{name}-{_OF_KIND[kind]}": _elementwise(primitive, _OF_KIND[kind])
    for name, primitive in PRIMITIVES.items()
    if primitive.traits & Trait.ELEMENTWISE and name not in _APART and primitive not in ON_STRINGS
    for kind in primitive.kinds
}

OTHERS = {
    "philox": """
        func @f(%x: i32[9]) {
          %c = constant [0, 1, 2, 3, 4294967295, 4294967296, 18446744073709551615, 81985529216486895, 6] : u64[9]
          %low = convert %x : u64[9]
          %high = not %c
          %y = philox %c, %low, %high, %c
          return %y
        }""",
    "select": """
        func @f(%p: bool[5], %x: f32[5], %y: f32[5]) {
          %z = select %p, %x, %y
          return %z
        }""",
    "complex": """
        func @f(%x: c64[3]) {
          %a = real %x
          %b = imag %x
          %z = complex %b, %a
          %c = constant [(1.5, -2), (0, 3), (-0.25, 0)] : c64[3]
          %both = concat %z, %c {axis = 0} : c64[6]
          return %both
        }""",
    "convert": """
        func @f(%x: f32[4], %p: bool[4]) {
          %c = constant [-1, 300, 0, 7] : i32[4]
          %a = convert %x : i32[4]
          %b = convert %p : f32[4]
          %d = convert %c : u8[4]
          %e = convert %c : bool[4]
          %h = convert %x : f16[4]
          %k = constant [0.1, -2.5, inf, 3] : f16[4]
          %s = add %h, %k
          %g = convert %s : f32[4]
          %l = convert %p : i32[4]
          return %a, %b, %d, %e, %g, %l
        }""",
    "bitcast": """
        func @f(%x: f32[4]) {
          %a = bitcast %x : i32[4]
          %b = bitcast %a : u32[4]
          return %a, %b
        }""",
    "bitcast-complex": """
        func @f(%x: c64[2]) {
          %a = bitcast %x : i64[2]
          %b = bitcast %a : c64[2]
          return %a, %b
        }""",
    "views": """
        func @f(%x: f32[2, 1, 3]) {
          %i = iota {axis = 1} : i32[2, 4]
          %b = broadcast %x {axes = [0, 1, 3]} : f32[2, 4, 5, 3]
          %t = transpose %b {order = [3, 0, 2, 1]} : f32[3, 2, 5, 4]
          %r = reshape %t : f32[6, 20]
          return %i, %r
        }""",
    "slice": """
        func @f(%x: f32[6, 7], %k: i64[]) {
          %a = slice %x [1, 0, 2, 3] : f32[3, 3]
          %b = slice %x [5, 5, -1, -2] : f32[6, 3]
          %c = slice %x [%k, 1, 1, 2] : f32[2, 3]
          %d = slice %x [2, %k, -1, 1] : f32[2, 4]
          %one = constant 1 : i64[]
          %step = add %k, %one
          %e = slice %x [0, 1, 1, %step] : f32[6, 2]
          return %a, %b, %c, %d, %e
        }""",
    "empty": """
        func @f(%x: f32[3, 2], %i: i32[2]) {
          %e = slice %x [9, 0, 1, 1] : f32[0, 2]
          %s = reduce %e {combiner = "max", axes = [0]} : f32[2]
          %g = gather %e, %i {axis = 0} : f32[2, 2]
          %d = dot %e, %e {batch = 0, depth = 2} : f32[]
          %zero = constant 0 : f32[]
          %p = pad %e, %zero [1, 0] {steps = [2, 1]} : f32[2, 2]
          %c = concat %e, %x {axis = 0} : f32[3, 2]
          return %s, %g, %d, %p, %c
        }""",
    "pad": """
        func @f(%x: f32[3, 4], %fill: f32[], %k: i64[]) {
          %a = pad %x, %fill [1, 2] {steps = [1, 1]} : f32[5, 7]
          %b = pad %x, %fill [-1, 1] {steps = [2, 3]} : f32[3, 6]
          %minus = negate %k
          %c = pad %x, %fill [%k, %minus] {steps = [1, 2]} : f32[5, 4]
          %d = pad %x, %fill [-9, 9] {steps = [1, 1]} : f32[2, 2]
          return %a, %b, %c, %d
        }""",
    "update": """
        func @f(%x: f32[6, 4], %part: f32[2, 3], %k: i64[]) {
          %y = update %x, %part [%k, 1]
          return %y
        }""",
    "gather": """
        func @f(%x: f32[2, 3, 4, 2], %i: i32[5]) {
          %j = constant [-1, 0, 9, 3, 1] : i64[5]
          %a = gather %x, %i {axis = 0} : f32[5, 3, 4, 2]
          %b = gather %x, %i, %j {axis = 1} : f32[2, 5, 2]
          %k = constant 1 : u8[]
          %c = gather %x, %k {axis = 3} : f32[2, 3, 4]
          return %a, %b, %c
        }""",
    "scatter": """
        func @f(%x: f32[3, 4, 2], %rows: f32[5, 4, 2], %cells: f32[5, 2], %i: i32[5]) {
          %j = constant [-1, 0, 9, 3, 0] : i64[5]
          %a = scatter %x, %rows, %i {combiner = "sum"}
          %b = scatter %x, %cells, %i, %j {combiner = "max"}
          %c = scatter %x, %rows, %j {combiner = "replace"}
          %d = scatter %x, %rows, %i {combiner = "replace"}
          return %a, %b, %c, %d
        }""",
    "reduce": """
        func @f(%x: f32[3, 7, 2], %p: bool[4, 2], %i: i32[6]) {
          %a = reduce %x {combiner = "sum", axes = [0, 2]} : f32[7]
          %b = reduce %x {combiner = "min", axes = [1]} : f32[3, 2]
          %c = reduce %p {combiner = "max", axes = [1]} : bool[4]
          %d = reduce %p {combiner = "min", axes = [1]} : bool[4]
          %e = reduce %i {combiner = "product", axes = [0]} : i32[]
          %g = reduce %x {combiner = "sum", axes = [1, 2], block = 3} : f32[3, 3]
          return %a, %b, %c, %d, %e, %g
        }""",
    "scan": """
        func @f(%x: f32[3, 5], %i: i32[6]) {
          %a = scan %x {combiner = "sum", axis = 1}
          %b = scan %i {combiner = "max", axis = 0}
          return %a, %b
        }""",
    "argsort": """
        func @f(%keys: i64[3, 9]) {
          %order = argsort %keys
          return %order
        }""",
    "fft": """
        func @f(%x: f32[3, 2, 6], %real: f64[2, 1, 5], %even: f32[1, 8]) {
          %a = fft %x : f32[3, 2, 6]
          %b = fft %real : f64[2, 2, 3]
          %c = fft %even : f32[2, 5]
          return %a, %b, %c
        }""",
    "dot": """
        func @f(%a: f32[2, 3, 4, 5], %b: f32[2, 4, 5, 6], %i: i32[3, 2], %j: i32[2]) {
          %c = dot %a, %b {batch = 1, depth = 2} : f32[2, 3, 6]
          %k = dot %i, %j {batch = 0, depth = 1} : i32[3]
          %outer = dot %j, %j {batch = 0, depth = 0} : i32[2, 2]
          return %c, %k, %outer
        }""",
    "window": """
        func @f(%x: f32[2, 9, 8, 3]) {
          %w = window %x {axis = 1, strides = [2, 1], dilations = [1, 3]} : f32[2, 3, 4, 3, 2, 3]
          return %w
        }""",
    "convolution": """
        func @f(%x: f32[2, 8, 7, 3], %filter: f32[3, 2, 3, 4]) {
          %zero = constant 0 : f32[]
          %p = pad %x, %zero [0, 1, 1, 0] {steps = [1, 1, 1, 1]} : f32[2, 10, 9, 3]
          %w = window %p {axis = 1, strides = [2, 1], dilations = [1, 2]} : f32[2, 4, 6, 3, 2, 3]
          %y = dot %w, %filter {batch = 0, depth = 3} : f32[2, 4, 6, 4]
          return %y
        }""",
    "grouped-convolution": """
        func @f(%x: f32[2, 8, 6], %filter: f32[3, 2, 2, 4]) {
          %w = window %x {axis = 1, strides = [2], dilations = [1]} : f32[2, 3, 2, 6]
          %split = reshape %w : f32[2, 3, 2, 3, 2]
          %groups = transpose %split {order = [3, 0, 1, 2, 4]} : f32[3, 2, 3, 2, 2]
          %y = dot %groups, %filter {batch = 1, depth = 2} : f32[3, 2, 3, 4]
          return %y
        }""",
    "filter-gradient": """
        func @f(%x: f32[2, 9, 7, 3], %gradient: f32[2, 3, 5, 4]) {
          %w = window %x {axis = 1, strides = [2, 1], dilations = [1, 2]} : f32[2, 3, 5, 3, 2, 3]
          %taps = transpose %w {order = [3, 4, 5, 0, 1, 2]} : f32[3, 2, 3, 2, 3, 5]
          %y = dot %taps, %gradient {batch = 0, depth = 3} : f32[3, 2, 3, 4]
          return %y
        }""",
    "depthwise": """
        func @f(%x: f32[2, 8, 7, 3], %filter: f32[3, 2, 3]) {
          %w = window %x {axis = 1, strides = [2, 1], dilations = [1, 1]} : f32[2, 3, 6, 3, 2, 3]
          %taps = broadcast %filter {axes = [3, 4, 5]} : f32[2, 3, 6, 3, 2, 3]
          %products = multiply %w, %taps
          %y = reduce %products {combiner = "sum", axes = [3, 4]} : f32[2, 3, 6, 3]
          return %y
        }""",
    "pooling": """
        func @f(%x: f32[2, 8, 7, 3]) {
          %low = constant -inf : f32[]
          %p = pad %x, %low [0, 0, 1, 0] {steps = [1, 1, 1, 1]} : f32[2, 9, 9, 3]
          %w = window %p {axis = 1, strides = [2, 2], dilations = [1, 1]} : f32[2, 4, 3, 3, 3, 3]
          %y = reduce %w {combiner = "max", axes = [3, 4]} : f32[2, 4, 3, 3]
          %v = window %x {axis = 2, strides = [3], dilations = [2]} : f32[2, 8, 2, 2, 3]
          %z = reduce %v {combiner = "sum", axes = [3]} : f32[2, 8, 2, 3]
          return %y, %z
        }""",
    "control": """
        func @main(%x: f32[3], %count: i64[]) {
          %zero = constant 0 : i64[]
          %one = constant 1 : i64[]
          %n, %y = while %zero, %x (%i, %v) {
            %go = less %i, %count
            yield %go
          } do (%i, %v) {
            %next = add %i, %one
            %first = equal %i, %zero
            %w = if %first {
              %twice = call @"two times" %v : f32[3]
              yield %twice
            } else {
              %sum = add %v, %x
              yield %sum
            }
            yield %next, %w
          }
          %k = kernel %y, %x (%a, %b) {
            %c = multiply %a, %b
            %stored = store %c
            yield %stored
          }
          %fine = less_equal %zero, %n
          check %fine [%n] {message = "{} is negative", code = 3}
          return %n, %k
        }
        func @"two times"(%v: f32[3]) noinline {
          %w = add %v, %v
          return %w
        }""",
    "lists": """
        func @main(%x: f32[2], %k: i64[]) {
          %zero = constant 0 : i64[]
          %one = constant 1 : i64[]
          %list = list_new [4]
          %last = while %zero (%i) {
            %go = less_equal %i, %k
            yield %go
          } do (%i) {
            %scale = convert %i : f32[]
            %wide = broadcast %scale {axes = []} : f32[2]
            %row = add %x, %wide
            %odd = equal %i, %one
            if %odd { list_set %list, %x [%i] } else { list_set %list, %row [%i] }
            %next = add %i, %one
            yield %next
          }
          %copy = list_copy %list
          %minus = negate %x
          call @store %copy, %minus
          %kept = list_get %list [0] {message = "empty", code = 3} : f32[2]
          %changed = list_get %copy [0] {message = "empty", code = 3} : f32[2]
          %end = list_get %copy [%k] {message = "empty", code = 3} : f32[2]
          %size = list_size %copy
          %has = list_has %list [2]
          %beyond = list_has %list [7]
          return %kept, %changed, %end, %size, %has, %beyond
        }
        func @store(%list: variant[], %x: f32[2]) {
          list_set %list, %x [0]
        }""",
}

DYNAMIC = {
    "dynamic-fft": """
        func @f(%x: f32[3, 2, %n]) {
          %y = fft %x : f32[3, 2, %n]
          return %y
        }""",
    "dynamic-views": """
        func @f(%x: f32[%n, 4], %row: f32[4]) {
          %two = constant 2 : i64[]
          %twice = multiply %n, %two
          %wide = broadcast %row {axes = [1]} : f32[%n, 4]
          %sum = add %x, %wide
          %r = reshape %sum : f32[%twice, 2]
          %s = slice %x [0, 1, 1, 1] : f32[%n, 2]
          %odd = slice %x [0, 3, 1, -2] : f32[%n, 2]
          %c = concat %s, %odd {axis = 0} : f32[%twice, 2]
          %i = iota {axis = 0} : i32[%n]
          return %r, %c, %i
        }""",
    "dynamic-pad-and-scan": """
        func @f(%x: f32[%n, 2], %fill: f32[]) {
          %three = constant 3 : i64[]
          %longer = add %n, %three
          %p = pad %x, %fill [1, 1] {steps = [1, 1]} : f32[%longer, 3]
          %s = scan %x {combiner = "sum", axis = 0}
          return %p, %s
        }""",
    "dynamic-convolution": """
        func @f(%x: f32[%n, 8, 3], %filter: f32[3, 3, 4]) {
          %zero = constant 0 : f32[]
          %p = pad %x, %zero [0, 1, 0] {steps = [1, 1, 1]} : f32[%n, 10, 3]
          %w = window %p {axis = 1, strides = [2], dilations = [1]} : f32[%n, 4, 3, 3]
          %y = dot %w, %filter {batch = 0, depth = 2} : f32[%n, 4, 4]
          %m = reduce %y {combiner = "max", axes = [1]} : f32[%n, 4]
          return %m
        }""",
}

LISTS_AS_VALUES = """
    func @f(%x: f32[3, 2], %p: bool[]) {
      %zero = constant 0 : i64[]
      %one = constant 1 : i64[]
      %three = constant 3 : i64[]
      %empty = list_new [3]
      %end, %full = while %zero, %empty (%i, %list) {
        %go = less %i, %three
        yield %go
      } do (%i, %list) {
        %row = slice %x [%i, 0, 1, 1] : f32[1, 2]
        %copy = list_copy %list
        list_set %copy, %row [%i]
        %next = add %i, %one
        yield %next, %copy
      }
      %either = if %p { yield %full } else { yield %empty }
      %has = list_has %either [1]
      %longer = list_copy %full
      list_resize %longer [5]
      %size = list_size %longer
      %y = list_get %longer [2] {message = "empty", code = 3} : f32[1, 2]
      return %has, %size, %y
    }"""

PORTABLE = ELEMENTWISE | OTHERS | DYNAMIC | {"lists-as-values": LISTS_AS_VALUES}
"""Those that have a StableHLO form and need nothing from outside."""

PACKED = """
    func @f(%a: f32[3, 4], %b: f32[4, 10]) {
      %panels = pack %b {batch = 0} : f32[3, 4, 4]
      %c = kernel %a, %panels (%left, %right) {
        %product = dot %left, %right {batch = 0, depth = 1, tile = [2, 4], packed = true} : f32[3, 10]
        %stored = store %product
        yield %stored
      }
      return %c
    }"""

STRINGS = """
    func @f(%s: string[3], %at: i64[3]) {
      %size = string_size %s
      %word = string_word %s, %at : u16[3]
      %part = substring %s, %at, %size
      %order = string_compare %s, %part
      %whole = to_string %part
      %bytes = from_string %whole : u8[4]
      return %word, %order, %bytes
    }"""

STATEFUL = """
    func @f(%x: f32[%n, 2]) {
      %boxed = box %x
      %p = callback %boxed {token = "log"} : f32[*]
      %q = pure_callback %x {token = "count"} : i32[%m]
      %y = unbox %p : f32[%rows, 2]
      %seed = entropy
      %v = variable {name = "v"}
      list_lock %v
      list_resize %v [%m]
      list_unlock %v
      return %y, %q, %seed
    }"""
