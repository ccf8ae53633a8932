"""The fixed parts of a C export.

$name and $NAME stand for the prefix that lets several models link into one program. The other placeholders
depend on the precision.
"""

from rasidnet.engine.network import ZERO_SUBSTITUTE
from rasidnet.tabular.encoding import SCORE_FLOOR

TYPE_PLACEHOLDERS = {
    "double": {"real": "double", "f": "", "bits": "uint64_t", "infinity": "UINT64_C(0x7ff0000000000000)"},
    "single": {"real": "float", "f": "f", "bits": "uint32_t", "infinity": "UINT32_C(0x7f800000)"},
}

HEADER = """/* A model trained by rasidnet. C99 or C++11, with no heap and no state; link with -lm.
 *
 *     $real inputs[$NAME_INPUTS], outputs[$NAME_OUTPUTS];
 *     inputs[$NAME_IN_...] = ...;        raw values, in the units of the training table; NAN if missing
 *     $name_predict(inputs, outputs);
 *
 * Include this file in one source file, or compile it by itself and copy the declarations.
 */

#include <math.h>
#include <stdint.h>
#include <string.h>

#ifdef __cplusplus
extern "C" {
#endif
"""

CATEGORY_DECLARATION = """/* The value that stands for the category `text` in an input, or -1 if it is unseen.
 * Extra spaces and a decimal number's trailing zeros are ignored, and so is ASCII case if it is not needed
 * to tell two categories apart. */
$real $name_category(int input, const char *text);
"""

END_OF_DECLARATIONS = """extern const char *const $name_input_names[];
extern const char *const $name_output_names[];
extern const char $name_origin[];

#ifdef __cplusplus
}
#endif
"""

IS_MISSING = """/* Tests the bits, because -Ofast and -ffast-math compile isnan() to 0. */
static int $name_is_missing(const $real *value)
{
    $bits bits = 0;
    memcpy(&bits, value, sizeof *value);
    if (sizeof *value < sizeof bits ? isnan(*value) : (bits << 1) > ($infinity << 1)) return 1;
    return $is_marker;
}
"""

FEATURE_HELPERS = {
    "number": """/* Clips and scales an input. A missing value counts as the training mean. */
static $real $name_number(const $real *value, $real low, $real high, $real center, $real scale)
{
    if ($name_is_missing(value)) return 0;
    return ((*value < low ? low : *value > high ? high : *value) - center) / scale;
}
""",
    "excess": """/* How far an input is beyond `bound`: above it if direction is 1, below it if it is -1. */
static $real $name_excess(const $real *value, $real bound, $real direction)
{
    return $name_is_missing(value) ? 0 : fmax$f(direction * (*value - bound), 0);
}
""",
    "level": """/* levels[count] is the value of a missing or unseen category. */
static $real $name_level(const $real *code, const $real *levels, int count)
{
    if ($name_is_missing(code)) return levels[count];
    return levels[*code >= 0 && *code < ($real)count ? (int)*code : count];
}
""",
}

LAW_HELPERS = {
    "power": f"""/* A fractional power of a negative number keeps its sign. A divisor of 0 is replaced. */
static $real $name_power($real base, $real exponent)
{{
    const $real power = pow$f(base == 0 && exponent < 0 ? {ZERO_SUBSTITUTE}$f : fabs$f(base), exponent);
    return base < 0 && fmod$f(exponent, 2) != 0 ? -power : power;
}}
""",
    "log": f"""static $real $name_log($real value)
{{
    return log$f(value == 0 ? {ZERO_SUBSTITUTE}$f : fabs$f(value));
}}
""",
    "asin": """static $real $name_asin($real value)
{
    return asin$f(value < -1 ? -1 : value > 1 ? 1 : value);
}
""",
}

CATEGORY_LOOKUP = r"""static int $name_is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static int $name_lower(char c)
{
    return c >= 'A' && c <= 'Z' ? c - 'A' + 'a' : c;
}

/* Moves *text past leading spaces. Returns its end, before trailing spaces and a decimal's trailing zeros. */
static const char *$name_trim(const char **text)
{
    const char *end, *digits, *point, *c;
    while ($name_is_space(**text)) ++*text;
    for (end = c = *text; *c; c++) {
        if (!$name_is_space(*c)) end = c + 1;
    }
    digits = *text + (**text == '-');
    for (point = digits; *point >= '0' && *point <= '9'; point++) {}
    if (point == digits || *point != '.') return end;
    for (c = point + 1; *c >= '0' && *c <= '9'; c++) {}
    if (c != end || c == point + 1) return end;
    while (end[-1] == '0') end--;
    return end == point + 1 ? point : end;
}

static int $name_is_same_category(const char *a, const char *b, int ignore_case)
{
    const char *a_end = $name_trim(&a), *b_end = $name_trim(&b);
    while (a < a_end && b < b_end) {
        if ($name_is_space(*a) && $name_is_space(*b)) {
            while ($name_is_space(*a)) a++;
            while ($name_is_space(*b)) b++;
        } else if (ignore_case ? $name_lower(*a++) != $name_lower(*b++) : *a++ != *b++) {
            return 0;
        }
    }
    return a == a_end && b == b_end;
}

$real $name_category(int input, const char *text)
{
    const char *const *names = input >= 0 && input < $NAME_INPUTS ? $name_categories[input] : 0;
    int code, match = -1, match_count = 0;
    for (code = 0; names && names[code]; code++) {
        if ($name_is_same_category(names[code], text, 0)) return ($real)code;
        if ($name_is_same_category(names[code], text, 1)) {
            match = code;
            match_count++;
        }
    }
    return ($real)(match_count == 1 ? match : -1);
}
"""

_PROBABILITIES = """    int best = 0;
    for (int i = 1; i < $NAME_OUTPUTS; i++) {{
        if (outputs[i] > {threshold}) best = i;
    }}
{declarations}    $real total = 0;
    for (int i = 0; i < $NAME_OUTPUTS; i++) {{
        outputs[i] = {weight};
        total += outputs[i];
    }}
    for (int i = 0; i < $NAME_OUTPUTS; i++) outputs[i] /= total;
    return best;
"""

PROBABILITIES = {
    "softmax": _PROBABILITIES.format(
        threshold="outputs[best]",
        declarations="    const $real largest = outputs[best];\n",
        weight="exp$f(outputs[i] - largest)",
    ),
    "clipped": _PROBABILITIES.format(
        threshold="fmax$f(outputs[best], 0)",
        declarations="",
        weight=f"fmax$f(outputs[i], 0) + {SCORE_FLOOR!r}$f",
    ),
}
