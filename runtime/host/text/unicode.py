"""Properties of characters that Python's `unicodedata` lacks."""

from functools import cache

import numpy as np

from tflower.runtime.dtypes import Array
from tflower.runtime.packages import import_package

WHITESPACE = frozenset("\t\n\v\f\r \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000").union(map(chr, range(0x2000, 0x200B)))
INVALID_SCRIPT, UNKNOWN_SCRIPT = -1, 103

_SCRIPTS = """
    Common Inherited Arabic Armenian Bengali Bopomofo Cherokee Coptic Cyrillic Deseret Devanagari Ethiopic Georgian
    Gothic Greek Gujarati Gurmukhi Han Hangul Hebrew Hiragana Kannada Katakana Khmer Lao Latin Malayalam Mongolian
    Myanmar Ogham Old_Italic Oriya Runic Sinhala Syriac Tamil Telugu Thaana Thai Tibetan Canadian_Aboriginal Yi Tagalog
    Hanunoo Buhid Tagbanwa Braille Cypriot Limbu Linear_B Osmanya Shavian Tai_Le Ugaritic - Buginese Glagolitic
    Kharoshthi Syloti_Nagri New_Tai_Lue Tifinagh Old_Persian Balinese Batak - Brahmi Cham - - - - Egyptian_Hieroglyphs -
    - - Pahawh_Hmong Old_Hungarian - Javanese Kayah_Li - - Lepcha Linear_A Mandaic - Meroitic_Hieroglyphs Nko Old_Turkic
    Old_Permic Phags_Pa Phoenician Miao - - - - - - Vai - Cuneiform - - Carian - Tai_Tham Lycian Lydian Ol_Chiki Rejang
    Saurashtra SignWriting Sundanese - Meetei_Mayek Imperial_Aramaic Avestan Chakma - Kaithi Manichaean
    Inscriptional_Pahlavi Psalter_Pahlavi - Inscriptional_Parthian Samaritan Tai_Viet - - Bamum Lisu - Old_South_Arabian
    Bassa_Vah Duployan Elbasan Grantha - - Mende_Kikakui Meroitic_Cursive Old_North_Arabian Nabataean Palmyrene
    Khudawadi Warang_Citi - - Mro Nushu Sharada Sora_Sompeng Takri Tangut - Anatolian_Hieroglyphs Khojki Tirhuta
    Caucasian_Albanian Mahajani Ahom Hatran Modi Multani Pau_Cin_Hau Siddham Adlam Bhaiksuki Marchen Newa Osage - - -
    Masaram_Gondi Soyombo Zanabazar_Square Dogra Gunjala_Gondi Makasar Medefaidrin Hanifi_Rohingya Sogdian Old_Sogdian
    Elymaic Nyiakeng_Puachue_Hmong Nandinagari Wancho Chorasmian Dives_Akuru Khitan_Small_Script Yezidi
"""
"""In the order of ICU's codes, up to Unicode 13 as in TensorFlow. A dash is a code that no character has."""
_PLANES = (range(0xD800), range(0xE000, 0x40000), range(0xE0000, 0xE1000))  # The others hold no characters.


@cache
def script_runs() -> tuple[Array, Array]:
    """The code point at which each run of one script starts, and the run's code. RE2 knows the scripts."""
    re2 = import_package("re2", "UnicodeScript", "google-re2")
    options = re2.Options()
    options.max_mem = 1 << 27
    patterns = {code: rf"\p{{{name}}}+" for code, name in enumerate(_SCRIPTS.split()) if name != "-"}
    which = re2.Set.MatchSet(options)
    for pattern in patterns.values():
        which.Add(pattern)
    which.Compile()
    runs, codes = {np.iinfo(np.int32).min: INVALID_SCRIPT, 0x110000: INVALID_SCRIPT}, list(patterns)
    for plane in _PLANES:
        for run in re2.finditer("|".join(patterns.values()), "".join(map(chr, plane)), options):
            runs[plane.start + run.start()] = codes[which.Match(run[0][0])[0]]
            runs[plane.start + run.end()] = UNKNOWN_SCRIPT
    starts = sorted(runs)
    return np.array(starts, np.int32), np.array([runs[start] for start in starts], np.int32)
